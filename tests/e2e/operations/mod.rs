//! Installing, running and looking after Orderly, and what it does with bad input.

mod broken_rule;
mod certificates;
mod command_line;
mod doctor;
mod generated;
mod helm;
mod hostile_text;
mod kubeconfigs;
mod kustomize;
mod leadership;
mod least_privilege;
mod limits;
mod manifests;
mod many_rules;
mod monitoring;
mod rights;
mod rollover;
mod secrets;
mod traffic;

use crate::support::*;

const CONFIGURATIONS: [&str; 2] = ["mutatingwebhookconfiguration/orderly", "validatingwebhookconfiguration/orderly"];

/// The spec of a rule by which each Secret belongs to the Widget of its name.
fn widget_rule() -> Value {
    yaml(
        "match: {kinds: [{apiVersion: v1, kind: Secret}]}
         owners: [{object: {apiVersion: test.orderly.dev/v1, kind: Widget, name: $(name)}}]",
    )
}

/// Asserts that the API server calls Orderly, in a namespace that has [`widget_rule`] and `widget/a`.
#[track_caller]
fn wait_called(ns: &Namespace) {
    eventually("a new Secret gets its owner", || ns.dry_create(ns.object("secret/a")).json().owners() == ["Widget/a"]);
}

/// A namespace whose drain has begun, and waits for an operator that does not exist.
fn draining_namespace(cluster: &Api) -> Namespace {
    let ns = cluster.namespace("draining");
    ns.finalized("widget/stuck");
    let _client = ns.kubectl(format!("delete namespace {ns}")).spawn();
    ns.wait_for("widget/stuck", Object::is_deleting);
    assert_eq!(ns.get(&ns.target()).label("orderly.dev/draining"), "true");
    ns
}

/// A review that every route can answer.
fn harmless_review() -> String {
    review(json!({})).to_string()
}
