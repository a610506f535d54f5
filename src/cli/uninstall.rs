//! `orderly uninstall`.

use serde::Serialize;

use crate::api::{Propagation, keys};
use crate::cmdutil::located::ObjectId;
use crate::cmdutil::output::{Output, Page, Report};
use crate::k8s::kinds::{MUTATING, NAMESPACES, VALIDATING};
use crate::k8s::write::retry_on_conflict;
use crate::k8s::{Cluster, Deletion, Result, Scope};
use crate::runtime::leader_election::has_leader;
use crate::teardown;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Removal {
    webhook_configurations: Vec<String>,
    unlatched_namespaces: Vec<String>,
    lifted_holds: Vec<ObjectId>,
    server_is_running: bool,
}

pub async fn run(cluster: &Cluster, own_namespace: Option<&str>, args: Args) -> anyhow::Result<()> {
    let server_is_running = has_leader(cluster, own_namespace.unwrap_or(keys::DEFAULT_NAMESPACE)).await;
    let mut removal = Removal { server_is_running, ..Removal::default() };
    // The configurations go first, since one of their webhooks puts the draining label back.
    for resource in [&MUTATING, &VALIDATING] {
        if let Some(configuration) = cluster.meta(resource.named(keys::ORDERLY)).await? {
            cluster.delete(Deletion::of(resource, &configuration, Propagation::Background)).await?;
            removal.webhook_configurations.push(format!("{}/{}", resource.kind.kind, keys::ORDERLY));
        }
    }
    for namespace in cluster.metas(&NAMESPACES, &Scope::all().labelled(keys::DRAINING)).await? {
        unlatch(cluster, &namespace.name).await?;
        removal.unlatched_namespaces.push(namespace.name);
    }
    let lifted = teardown::lift_holds(cluster).await?;
    removal.lifted_holds = lifted.iter().map(|item| ObjectId::new(&item.resource, &item.meta)).collect();
    args.output.show(&removal)
}

async fn unlatch(cluster: &Cluster, name: &str) -> Result<()> {
    retry_on_conflict(async |_| match cluster.meta(NAMESPACES.named(name)).await? {
        Some(namespace) => cluster.set_latch(&namespace, false).await,
        None => Ok(()),
    })
    .await
}

impl Report for Removal {
    fn write(&self, page: &mut Page) {
        for name in &self.webhook_configurations {
            page.line(format!("{name} deleted"));
        }
        for name in &self.unlatched_namespaces {
            page.line(format!("namespace/{name} unlatched; its drain did not finish"));
        }
        for object in &self.lifted_holds {
            let place =
                if object.namespace.is_empty() { String::new() } else { format!(" in namespace {}", object.namespace) };
            page.line(format!("{}{place} is no longer held", object.label()));
        }
        page.line("The API server no longer calls Orderly. Rules, records and the references already set all stay.");
        if self.server_is_running {
            page.section("Warning: a server seems to be running, and may put these back. Stop it, and run this again.");
        }
    }
}
