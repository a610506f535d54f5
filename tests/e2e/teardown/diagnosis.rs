//! What a Teardown says about what blocks it.

use super::{hook::*, steps::*};
use crate::support::*;

#[test]
fn a_blocked_object_is_listed_with_its_condition_and_what_waits_behind_it() {
    let ns = impatient_namespace("blocked");
    ns.finalized("widget/stuck");
    ns.patch(
        "widget/stuck/status",
        "
        status:
          conditions:
            - {type: Synced, status: 'True', message: all is well}
            - {type: Ready, status: 'False', reason: DeleteFailed, message: the bucket is not empty}",
    );
    ns.finalized("secret/credentials");

    ns.start_teardown();

    let blocked = ns.wait_blocked("Widget/stuck", "the bucket is not empty");
    assert_eq!(blocked["apiVersion"], "test.orderly.dev/v1");
    assert_eq!(blocked["finalizers"], json!([FINALIZER]));
    assert_eq!(blocked["since"], ns.get("widget/stuck")["metadata"]["deletionTimestamp"]);
    assert_eq!(blocked["waitingBehind"], json!(["Secret/credentials"]));
    let table = ns.kubectl(format!("get teardowns --selector=orderly.dev/namespace={ns}")).ok();
    assert_mentions(&table, &["PHASE", "REMAINING", "Blocked", "admin", "Widget/stuck"]);

    ns.clean_up("widget/stuck");
    ns.wait_for(&ns.teardown(), |teardown| !listed(teardown, "blockedResources").contains(&"Widget/stuck".into()));
    ns.clean_up("secret/credentials");
    assert_eq!(ns.wait_phase("Completed")["status"]["blockedCount"], 0);
}

#[test]
fn the_last_event_that_is_not_normal_is_the_reason_and_nothing_from_before_the_deletion() {
    let ns = impatient_namespace("warned");
    let [stuck, quiet] = ["widget/stuck", "widget/quiet"].map(|target| ns.finalized(target).reference());
    for (name, object, kind, message, time) in [
        ("a", &stuck, "Warning", "an earlier failure", "2120-01-01T00:00:00Z"),
        ("b", &stuck, "Error", "the token has expired", "2120-01-02T00:00:00Z"),
        ("c", &stuck, "Normal", "trying again", "2120-01-03T00:00:00Z"),
        ("d", &quiet, "Warning", "an old failure", "2020-01-01T00:00:00Z"),
    ] {
        let object = merged(object.clone(), json!({"namespace": ns.name}));
        let event = json!({"involvedObject": object, "type": kind, "message": message, "lastTimestamp": time});
        ns.make_with(&format!("event/{name}"), event);
    }
    let complain = |message: &str, generation: &Value| {
        let condition = json!({
            "type": "Ready", "status": "False", "message": message,
            "lastTransitionTime": "2020-01-01T00:00:00Z", "observedGeneration": generation,
        });
        ns.patch("widget/quiet/status", json!({"status": {"conditions": [condition]}}));
    };
    complain("it could not be created", &ns.get("widget/quiet")["metadata"]["generation"]);

    ns.start_teardown();

    ns.wait_blocked("Widget/stuck", "the token has expired");
    ns.wait_blocked("Widget/quiet", "reports no error");
    complain("it cannot be erased", &ns.get("widget/quiet")["metadata"]["generation"]);
    assert_eq!(reason_of(&ns, "widget/quiet"), "Ready=False: it cannot be erased");
}

pub fn reason_of(api: &Api, target: &str) -> String {
    api.orderly(format!("status {target} -o json")).json().text("/blocked/reason").to_owned()
}

#[test]
fn a_missing_secret_or_service_account_is_named_but_not_one_that_is_only_hidden() {
    let ns = impatient_namespace("missing");
    ns.make("secret/present");
    ns.finalized_with(
        "widget/stuck",
        "spec: {secretRef: {name: present}, aws: {credentialsSecretRef: {name: lost}}, serviceAccountName: nobody}",
    );
    ns.grant("tenant", "get,list", "widgets,events");

    ns.start_teardown();

    let blocked = ns.wait_blocked("Widget/stuck", "do not exist");
    let reason = blocked.text("/reason");
    assert_mentions(reason, &["Secret/lost (credentialsSecretRef)", "ServiceAccount/nobody (serviceAccountName)"]);
    assert!(!reason.contains("present"), "{reason}");
    assert_mentions(&reason_of(&ns.as_user("tenant"), "widget/stuck"), &["reports no error; is it running?"]);
}

#[test]
fn an_operator_with_no_running_pod_is_named() {
    let (ns, home) = (impatient_namespace("down"), shared().namespace("operator"));
    home.make("serviceaccount/manager");
    ns.make_with("role/manager", "rules: [{apiGroups: [ray.io], resources: [rayclusters], verbs: [update]}]");
    let account = json!({"kind": "ServiceAccount", "name": "manager", "namespace": home.name});
    ns.make_with("rolebinding/manager", json!({"roleRef": {"kind": "Role", "name": "manager"}, "subjects": [account]}));
    ns.finalized("raycluster/stuck");

    ns.start_teardown();

    ns.wait_blocked("RayCluster/stuck", &format!("no running Pod has the ServiceAccount {home}/manager"));
    home.make_with("pod/manager", "spec: {serviceAccountName: manager}");
    assert_mentions(&reason_of(&ns, "raycluster/stuck"), &["seems to be down", "Pod/manager is Pending"]);
    home.patch("pod/manager/status", "status: {phase: Running}");
    assert_mentions(&reason_of(&ns, "raycluster/stuck"), &["reports no error; is it running?"]);
}

#[test]
fn events_in_the_namespace_show_progress_to_those_who_cannot_read_teardowns() {
    let ns = impatient_namespace("events");
    ns.finalized("widget/stuck");
    ns.grant("tenant", "list", "events");
    let tenant = ns.as_user("tenant");

    ns.start_teardown();

    tenant.try_get(&ns.teardown()).refused(403, "forbidden");
    for kind in ["Normal", "Warning"] {
        eventually(&format!("a {kind} Event names the object"), || {
            let events = tenant.list("event");
            events.iter().any(|event| event["type"] == kind && event.text("/message").contains("Widget/stuck"))
        });
    }
}

#[test]
fn a_refused_delete_is_named_and_retried_ever_more_slowly() {
    let ns = impatient_namespace("refused");
    ns.finalized("widget/guarded");
    ns.finalized("secret/credentials");
    let guard = Hook::judging(&ns, "DELETE widgets", |request| (!is_dry_run(request)).then_some("change freeze"));

    ns.start_teardown();

    ns.wait_blocked("Widget/guarded", "change freeze");
    let mut last_try = (0, Instant::now());
    eventually("the pause between tries has grown", || {
        if guard.calls() != last_try.0 {
            last_try = (guard.calls(), Instant::now());
        }
        last_try.0 >= 3 && last_try.1.elapsed() > Duration::from_millis(1500)
    });
    assert!(ns.get(&ns.teardown()).items("/status/deleted").is_empty());
    ns.assert_spared(&["secret/credentials"]);
    drop(guard);
    ns.clean_up("widget/guarded");
    ns.wait_deleting("secret/credentials");
}

#[test]
fn a_dead_webhook_met_in_the_rehearsal_is_named_and_starts_nothing() {
    let ns = shared().namespace("kserve");
    ns.finalized("inferenceservice/model");
    ns.finalized("widget/other");
    let _dead = Hook::dead(&ns, "inferenceservice.kserve-webhook-server.validator", "DELETE inferenceservices");

    ns.delete_once().refused(429, "inferenceservice.kserve-webhook-server.validator");

    ns.assert_spared(&["inferenceservice/model", "widget/other"]);
    assert!(!ns.exists(&ns.teardown()));
}

#[test]
fn webhooks_that_die_in_mid_drain_are_named() {
    let ns = impatient_namespace("kserve");
    ns.finalized_with("widget/first", in_wave("-1"));
    ns.finalized("inferenceservice/model");
    ns.finalized("gadget/frozen");
    ns.start_teardown();
    let _on_delete = Hook::dead(&ns, "inferenceservice.kserve-webhook-server.validator", "DELETE inferenceservices");
    // This one lets the delete pass, and then keeps the operator from removing its finalizer.
    let _on_update = Hook::dead(&ns, "gadgets.test.orderly.dev", "UPDATE gadgets");

    ns.clean_up("widget/first");

    ns.wait_blocked("InferenceService/model", "inferenceservice.kserve-webhook-server.validator");
    ns.wait_blocked("Gadget/frozen", "gadgets.test.orderly.dev");
}

#[test]
fn a_refusal_of_the_final_delete_is_reported_as_blocked() {
    let ns = impatient_namespace("final");
    ns.finalized("widget/a");
    ns.start_teardown();
    let guard = Hook::judging(&ns, "DELETE namespaces", |_| Some("protected since a minute ago"));

    ns.clean_up("widget/a");

    ns.wait_blocked(&format!("Namespace/{ns}"), "protected since a minute ago");
    assert!(ns.is_active());
    drop(guard);
    ns.wait_released();
}

#[test]
fn long_lists_are_capped_with_a_true_count() {
    let ns = impatient_namespace("many");
    for index in 0..60 {
        ns.finalized(&format!("widget/w{index}"));
    }
    for index in 0..7 {
        ns.finalized(&format!("secret/s{index}"));
    }

    let message = ns.kubectl(format!("delete namespace {ns}")).fails(1, "Widget/w0").stderr;

    assert!(message.len() < 600, "{message}");
    let status = ns.wait_for(&ns.teardown(), |teardown| teardown["status"]["blockedCount"] == 60)["status"].take();
    assert_eq!((status.items("/blockedResources").len(), &status["remaining"]), (50, &json!(67)));
    let first = &status["blockedResources"][0];
    assert_eq!((first.items("/waitingBehind").len(), &first["waitingBehindCount"]), (5, &json!(7)));
    assert_mentions(&ns.preview(), &["Widget/w0", " 59 "]);
    assert_eq!(ns.orderly(format!("status {ns} -o json")).json()["blockedCount"], 60);
    assert_mentions(&ns.orderly(format!("status {ns}")).ok(), &["60 in all"]);
}
