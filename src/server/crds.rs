//! Checks at start that Orderly's CRDs are there, and recent enough.

use anyhow::{Context, bail};

use crate::api::crds;
use crate::k8s::Cluster;
use crate::k8s::kinds::CRDS;

/// An older schema would silently prune fields of the record, so the server does not run on one.
pub async fn ensure(cluster: &Cluster, may_upgrade: bool) -> anyhow::Result<()> {
    for crd in crds::all() {
        let name = crd.name;
        let installed = cluster.meta(CRDS.named(name)).await?;
        if installed.as_ref().is_some_and(crds::is_current) {
            continue;
        }
        if !may_upgrade {
            let state = if installed.is_some() { "is older than this server" } else { "is not installed" };
            bail!("the CRD {name} {state}; run: orderly crds | kubectl apply --server-side -f -");
        }
        let applied = cluster.apply(CRDS.named(name), &crd.manifest).await;
        applied.with_context(|| format!("cannot upgrade the CRD {name}"))?;
        tracing::info!(name, revision = crds::REVISION, "upgraded a CRD");
    }
    Ok(())
}
