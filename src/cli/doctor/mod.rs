//! `orderly doctor`.

mod contents;
mod installation;
mod rights;
mod server;

use anyhow::{bail, ensure};
use serde::Serialize;

use self::installation::Installation;
use crate::api::keys;
use crate::commands::common::output::{Output, Page, Report};
use crate::inventory::Discovery;
use crate::k8s::{Cluster, Error, Result};
use crate::util::text::counted;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Diagnosis {
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
struct Finding {
    status: Status,
    message: String,
    /// What to do about it.
    advice: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Status {
    Ok,
    Warning,
    Failed,
    /// A read that the check needs has failed.
    Unknown,
}

fn ok(message: impl Into<String>) -> Finding {
    Finding { status: Status::Ok, message: message.into(), advice: None }
}

fn warning(message: impl Into<String>, advice: impl Into<String>) -> Finding {
    Finding { status: Status::Warning, message: message.into(), advice: Some(advice.into()) }
}

fn failed(message: impl Into<String>, advice: impl Into<String>) -> Finding {
    Finding { status: Status::Failed, ..warning(message, advice) }
}

pub async fn run(cluster: &Cluster, namespace: Option<&str>, args: Args) -> anyhow::Result<()> {
    let mapper = Discovery::start(cluster).await?.cached();
    let orderly = Installation::read(cluster, namespace.unwrap_or(keys::DEFAULT_NAMESPACE)).await;
    let (round_trip, leader) = tokio::join!(server::round_trip(&orderly), server::leader(&orderly));
    let results: [(&str, Result<Finding>); 10] = [
        ("version", orderly.version()),
        ("crds", server::crds(cluster).await),
        ("webhooks", server::webhooks(&orderly).await),
        ("round-trip", round_trip),
        ("certificates", server::certificates(&orderly).await),
        ("leader", leader),
        ("rights", rights::check(&orderly, &mapper).await),
        ("latches", contents::latches(cluster).await),
        ("other-webhooks", contents::other_webhooks(&orderly).await),
        ("rules", contents::rules(cluster).await),
    ];
    let unread: Option<Error> = results.iter().find_map(|(_, result)| result.as_ref().err().cloned());
    let unknown = |error: Error| Finding { status: Status::Unknown, message: error.to_string(), advice: None };
    let checks = results.into_iter().map(|(name, result)| Check { name, finding: result.unwrap_or_else(unknown) });
    let diagnosis = Diagnosis { checks: checks.collect() };
    args.output.show(&diagnosis)?;
    let failures = diagnosis.checks.iter().filter(|check| check.finding.status == Status::Failed).count();
    ensure!(failures == 0, "{} failed", counted(failures, "check"));
    if let Some(error) = unread {
        bail!(anyhow::Error::from(error).context("not everything could be checked"));
    }
    Ok(())
}

impl Report for Diagnosis {
    fn write(&self, page: &mut Page) {
        let row = |Check { name, finding }: &Check| {
            [(*name).to_owned(), format!("{:?}", finding.status), finding.message.clone()]
        };
        page.table(["CHECK", "STATUS", "DETAIL"], self.checks.iter().map(row));
        page.gap();
        for Check { name, finding } in &self.checks {
            finding.advice.iter().for_each(|advice| page.line(format!("{name}: {advice}")));
        }
        if self.checks.iter().all(|check| matches!(check.finding.status, Status::Ok | Status::Warning)) {
            page.section("Orderly works.");
        }
    }
}
