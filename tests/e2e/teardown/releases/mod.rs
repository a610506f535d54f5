//! `helm uninstall`, with real Helm. Most tests take the same steps in a namespace that Orderly never sees.

mod blocked;
mod cascade;
mod cases;
mod ends;
mod large;
mod never;
mod outages;

pub use crate::support::cases::clickhouse::{self, chart, finalized, operator_objects};

use super::steps::*;
use crate::support::*;

/// Long enough for plain Helm to have deleted the operator.
const CLEANUP: Duration = secs(3);

/// The operator, `widget/db` with a finalizer, and these.
fn objects(ns: &Namespace, more: &[Value]) -> Vec<Value> {
    [&operator_objects(ns), &[finalized(ns.object("widget/db"), "{}")][..], more].concat()
}

fn install(ns: &Namespace, more: &[Value]) {
    ns.helm("install db").arg(chart(&objects(ns, more))).ok();
}

fn records(ns: &Namespace) -> Vec<Value> {
    ns.within("").select("releaseteardown", &format!("orderly.dev/namespace={ns}"))
}

#[track_caller]
pub fn wait_phase(ns: &Namespace, phase: &str) -> Value {
    eventually(&format!("the record is {phase}"), || records(ns).into_iter().find(|it| it["status"]["phase"] == phase))
}

/// An uninstall whose cleanup cannot finish, after Helm has given up.
pub fn blocked(ns: &Namespace) -> Output {
    ns.policy("blockedAfter: 1s");
    install(ns, &[]);
    let output = ns.helm("uninstall db").output();
    assert!(output.says("failed to delete release"), "{output}");
    output
}

/// Sets Helm's record to `uninstalling`, as Helm does before its first DELETE.
fn mark_uninstalling(ns: &Api) {
    ns.patch("secret/sh.helm.release.v1.db.v1", "metadata: {labels: {status: uninstalling}}");
}
