//! The DELETE of a CRD is held together with the operator, which would otherwise clean up every instance.
//!
//! The CRD gets the label only now, since an operator can have hundreds. The API server then runs admission again.

use serde_json::Value;

use super::Context;
use super::labeller::label;
use crate::api::{Item, Meta, User};
use crate::holds::decide::Record;
use crate::holds::labels;
use crate::k8s::Result;
use crate::k8s::kinds::{CRDS, workloads};
use crate::relations::operators::can_finalize;

pub async fn hold_with_its_operator(context: &Context, crd: Meta, user: &User) -> Result<()> {
    let (cluster, mapper) = (&context.background.cluster, context.discovery.cached());
    let Ok(resource) = mapper.spelled(&crd.name) else { return Ok(()) };
    let mut holders = Vec::new();
    for kind in workloads() {
        for workload in cluster.list::<Value>(kind, &labels::labelled("")).await? {
            let record = Record::of(&Meta::of(&workload).unwrap_or_default());
            let mut own = record.verified(|text, signature| context.signer.has_signed(text, signature)).holders;
            own.retain(|holder| holder.by == user.username);
            if !own.is_empty() && can_finalize(&kind.kind, &workload, resource, &context.listed.rbac(cluster).await?) {
                holders.extend(own);
            }
        }
    }
    label(context, &Item::new(CRDS.clone(), crd, Value::Null), &holders).await.map(drop)
}
