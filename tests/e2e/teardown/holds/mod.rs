//! What a terminating object needs is held. Most tests take the same steps in a namespace that Orderly never sees.

mod cases;
mod ends;
mod karpenter;
mod named;
mod never;
mod operators;
mod others;
mod outages;
mod waves;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use super::steps::{Steps, beside_plain};
use crate::support::cases::clickhouse;
use crate::support::*;

const HELD: &str = "orderly.dev/held";
const HELD_FOR: &str = "orderly.dev/held-for";
const SKIP: &str = "metadata: {labels: {orderly.dev/teardown: skip}}";
const FOREGROUND: &str = "propagationPolicy: Foreground";

/// Keeps a cleanup from finishing until the test opens it.
#[derive(Clone, Default)]
struct Gate(Arc<AtomicBool>);

impl Gate {
    fn open(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn check(&self) -> Result<(), String> {
        self.0.load(Ordering::Relaxed).then_some(()).ok_or_else(|| "not yet".to_owned())
    }
}

/// Creates the object, and adds its finalizer under the field manager `operator`.
fn operated(api: &Api, target: &str, fields: impl Manifest) -> Value {
    api.make_with(target, fields);
    api.try_apply_as("operator", merged(api.object(target), json!({"metadata": {"finalizers": [FINALIZER]}}))).ok()
}

/// Creates `widget/NAME`, which names this Secret.
fn widget_naming(api: &Api, name: &str, secret: &str) -> Value {
    operated(api, &format!("widget/{name}"), json!({"spec": {"secretRef": {"name": secret}}}))
}

/// Creates `secret/NAME`, and deletes a finalized Widget of that name that needs it.
pub fn needed_secret(api: &Api, name: &str) {
    api.make(&format!("secret/{name}"));
    widget_naming(api, name, name);
    api.delete(&format!("widget/{name}"));
}

fn owned_by(owner: &Value) -> Value {
    let reference = merged(owner.reference(), "{controller: true, blockOwnerDeletion: true}");
    json!({"metadata": {"ownerReferences": [reference]}})
}

/// A ServiceAccount of this namespace that may do anything in it.
fn controller(ns: &Namespace, name: &str) -> Api {
    ns.make(&format!("serviceaccount/{name}"));
    ns.grant(&format!("system:serviceaccount:{ns}:{name}"), "*", "*");
    ns.as_service_account(name)
}

/// Whether this client's DELETE is held. It asks by a dry run, which is answered at once.
#[track_caller]
fn is_held(api: &Api, target: &str) -> bool {
    let reply = api.try_delete_with(target, "dryRun: [All]");
    reply.ok();
    reply.warnings().iter().any(|warning| warning.contains("is held until"))
}

#[track_caller]
fn wait_refused(api: &Api, target: &str) {
    api.wait_for(&held_deletion(api, target), |_| true);
}

#[track_caller]
fn held_deletion(api: &Api, target: &str) -> String {
    format!("helddeletion/{}", api.get(target).uid())
}

#[track_caller]
fn wait_unlabelled(api: &Api, target: &str) {
    api.wait_for(target, |object| object.label(HELD).is_empty() && object.annotation(HELD_FOR).is_empty());
}

fn finish(api: &Api, target: &str) {
    api.patch(target, "metadata: {finalizers: []}");
}

/// Somebody who may do anything. Nobody else's DELETEs are held for them, nor theirs for anybody else.
fn administrator(api: &Api) -> Api {
    api.as_member(&unique("administrator"), &["system:masters"])
}

const OPERATOR: [&str; 6] = [
    "deployment/operator",
    "serviceaccount/operator",
    "role/operator",
    "rolebinding/operator",
    "secret/operator",
    "service/operator",
];

/// Makes the objects of `OPERATOR` in `home`. Its account may update the test kinds in `scope`.
fn install_operator(home: &Namespace, scope: &Namespace) {
    for object in clickhouse::operator_objects(home) {
        let object = merged(
            object.clone(),
            match object.text("/kind") {
                "Deployment" => "spec: {template: {spec: {imagePullSecrets: [{name: operator}]}}}",
                "Service" => "spec: {selector: {app: operator}}",
                _ => "{}",
            },
        );
        if object.text("/kind").starts_with("Role") && home.name != scope.name {
            let subjects = json!([{"kind": "ServiceAccount", "name": "operator", "namespace": home.name}]);
            scope.create(merged(object.clone(), json!({"subjects": object.get("subjects").map(|_| subjects)})));
        }
        home.create(object);
    }
    let account = home.as_service_account("operator").within(&scope.name);
    eventually("its rights are in force", || account.try_select("widget", ""));
}

/// Whether all of these exist, and none is being deleted.
fn are_alive(api: &Api, targets: &[&str]) -> Result<(), String> {
    targets.iter().try_for_each(|target| super::steps::alive(api, target))
}
