//! What `status` says of one object.

use super::held::HoldReport;
use serde::Serialize;

use super::text::write_entry;
use super::{Args, POLL};
use crate::api::{Blocked, Item, RestMapper};
use crate::cmdutil::located::ObjectId;
use crate::cmdutil::output::{Page, Report};
use crate::cmdutil::target::{ObjectName, spelled};
use crate::drain::decide::finalizers::has_third_party;
use crate::drain::decide::{Evidence, diagnosis, reasons};
use crate::drain::evidence::evidence;
use crate::k8s::Cluster;

#[derive(Serialize, PartialEq)]
struct ObjectReport {
    #[serde(flatten)]
    object: ObjectId,
    /// `Active`, `Terminating` or `Gone`.
    phase: &'static str,
    blocked: Option<Blocked>,
    #[serde(flatten)]
    holds: HoldReport,
    #[serde(skip)]
    can_be_abandoned: bool,
}

pub async fn run(
    cluster: &Cluster,
    mapper: &RestMapper,
    namespace: Option<&str>,
    name: &ObjectName,
    args: &Args,
) -> anyhow::Result<()> {
    let first = name.require(cluster, mapper, namespace).await?;
    let mut shown = describe(cluster, mapper, &first).await;
    args.output.show(&shown)?;
    while args.watch && shown.phase != "Gone" {
        tokio::time::sleep(POLL * 4).await;
        let report = match name.read(cluster, mapper, namespace).await?.filter(|item| item.meta.uid == first.meta.uid) {
            Some(item) => describe(cluster, mapper, &item).await,
            None => ObjectReport {
                object: shown.object.clone(),
                phase: "Gone",
                blocked: None,
                holds: HoldReport::default(),
                can_be_abandoned: false,
            },
        };
        if report != shown {
            args.output.show(&report)?;
        }
        shown = report;
    }
    Ok(())
}

async fn describe(cluster: &Cluster, mapper: &RestMapper, item: &Item) -> ObjectReport {
    let object = ObjectId::new(&item.resource, &item.meta);
    let holds = HoldReport::read(cluster, mapper, item).await;
    let Some(since) = item.meta.deletion_timestamp else {
        return ObjectReport { object, phase: "Active", blocked: None, holds, can_be_abandoned: false };
    };
    let evidence = evidence(cluster, &item.meta.namespace, &[item], &Evidence::default()).await;
    let blocked = Some(diagnosis::entry(item, since, &reasons::reason(item, None, &evidence, None)));
    ObjectReport { object, phase: "Terminating", blocked, holds, can_be_abandoned: has_third_party(&item.meta) }
}

impl Report for ObjectReport {
    fn write(&self, page: &mut Page) {
        let ObjectId { namespace, kind, name, api_version } = &self.object;
        let aside = if self.phase == "Active" { ": it is not being deleted" } else { "" };
        page.line(format!("{} is {}{aside}", self.object.label(), self.phase));
        self.blocked.iter().for_each(|entry| write_entry(entry, page));
        self.holds.write(page);
        if self.can_be_abandoned {
            let place = if namespace.is_empty() { String::new() } else { format!(" -n {namespace}") };
            let target = spelled(api_version, kind, name);
            page.section(format!("To give up on its cleanup: orderly abandon {target}{place} --reason '...'"));
        }
    }
}
