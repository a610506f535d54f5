//! Nothing is drained for a DELETE that is refused, with the right to impersonate or without it.

use super::{hook::*, steps::*};
use crate::support::*;

fn drains(ns: &Namespace, client: &Api) {
    let operator = ns.operator("widget", |api, _| api.try_token("default").check());
    client.kubectl(format!("delete namespace {ns} --wait=false")).ok();
    assert_eq!(operator.cleaned(), ["Widget/a"]);
}

/// Only `owner` may delete the namespace.
fn admission_policy(ns: &Namespace) {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["namespaces"], "resourceNames": [ns.name]});
    let validation = json!({"expression": "request.userInfo.username in ['owner', 'system:serviceaccount:kube-system:namespace-controller']", "message": "only its owner may"});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
    ns.make_with(&format!("validatingadmissionpolicy/{ns}"), json!({"spec": spec}));
    let binding = json!({"spec": {"policyName": ns.name, "validationActions": ["Deny"]}});
    ns.make_with(&format!("validatingadmissionpolicybinding/{ns}"), binding);
    eventually("the policy is in force", || !ns.try_delete_with(&ns.target(), "dryRun: [All]").is_ok());
}

#[test]
fn without_the_right_to_impersonate_a_namespace_is_drained_unless_another_webhook_may_refuse() {
    let cluster = Setup::default().helm("--set impersonate=false").start();
    assert!(!cluster.get("clusterrole/orderly").to_string().contains("impersonate"));
    let [ordinary, guarded, judged] = ["ordinary", "guarded", "judged"].map(|name| cluster.namespace(name));
    for ns in [&ordinary, &guarded, &judged] {
        ns.finalized("widget/a");
    }
    admission_policy(&guarded);
    let _other = Hook::judging(&judged, "DELETE namespaces", |_| None);

    drains(&ordinary, &ordinary);

    assert_mentions(&guarded.try_delete_namespace().message(), &["only its owner may"]);
    guarded.assert_spared(&["widget/a"]);
    let reply = judged.delete_once();
    reply.ok();
    assert_mentions(&reply.warnings().concat(), &["does not drain", "guard.test.orderly.dev", "--impersonate"]);
    assert!(!judged.exists(&judged.teardown()));
}

#[test]
fn a_policy_that_lets_only_the_requester_delete_does_not_block_the_final_delete() {
    let ns = shared().namespace("owned");
    ns.finalized("widget/a");
    ns.grant("owner", "delete", "namespaces");
    admission_policy(&ns);

    ns.start_teardown_as(&ns.as_user("owner"), "{}");
    ns.clean_up("widget/a");

    ns.wait_phase("Completed");
}

#[test]
fn a_rehearsal_that_fails_for_another_reason_than_the_real_delete_leaves_the_namespace_to_kubernetes() {
    let ns = shared().namespace("no-rehearsals");
    ns.finalized("widget/a");
    let _other = Hook::judging(&ns, "DELETE namespaces", |request| {
        request["userInfo"]["extra"]["orderly.dev/rehearsal"].is_array().then_some("no impersonation")
    });

    let reply = ns.delete_once();

    reply.ok();
    assert_mentions(&reply.warnings().concat(), &["does not drain", "no impersonation"]);
}

#[test]
fn the_record_holds_no_credential_of_the_requesters() {
    let ns = shared().namespace("extras");
    ns.finalized("widget/a");
    ns.grant("cloud-user", "delete", "namespaces");
    let config = std::fs::read_to_string(ns.kubeconfig()).unwrap();
    let mut config = yaml(&config);
    let extras = json!({"iam.gke.io/user-assertion": ["AK5xou8"], "team": ["payments"]});
    config["users"][0]["user"] =
        merged(config["users"][0]["user"].take(), json!({"as": "cloud-user", "as-user-extra": extras}));
    let _operator = ns.operator("widget", |_, _| Ok(()));

    ns.kubectl(format!("delete namespace {ns} --wait=false --kubeconfig"))
        .arg(scratch_file("config", config.to_string()))
        .ok();

    assert_eq!(ns.get(&ns.teardown())["spec"]["requester"]["extra"], json!({"team": ["payments"]}));
}
