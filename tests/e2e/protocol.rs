//! The admission protocol, and the server's start and stop.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::support::*;

const BODY_LIMIT: usize = 7 << 20;

fn secret_review(namespace: &str) -> Value {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a", "namespace": namespace}});
    review(json!({"name": "a", "namespace": namespace, "object": secret}))
}

fn namespace_with_an_owner() -> Namespace {
    let ns = shared().namespace("protocol");
    ns.rule(
        "match: {kinds: [{apiVersion: v1, kind: Secret}]}
         owners: [{object: {apiVersion: test.orderly.dev/v1, kind: Widget, name: $(name)}}]",
    );
    ns.make("widget/a");
    ns
}

#[test]
fn the_answer_is_a_review_with_the_uid_of_the_request() {
    let request = secret_review("default");
    for route in ["/own", "/enforce"] {
        let answer = shared().replica().post(route, request.to_string()).ok();
        assert_eq!(answer["apiVersion"], "admission.k8s.io/v1");
        assert_eq!(answer["kind"], "AdmissionReview");
        assert_eq!(answer["response"]["uid"], request["request"]["uid"]);
        assert_eq!(answer["response"]["allowed"], true);
        assert_eq!(answer["response"]["patch"], Value::Null);
    }
}

#[test]
fn a_patch_is_json_patch_in_base64() {
    let ns = namespace_with_an_owner();
    let request = secret_review(&ns.name);

    let answer = shared().replica().post("/own", request.to_string()).ok();

    assert_eq!(answer["response"]["patchType"], "JSONPatch");
    let patch = BASE64_STANDARD.decode(answer.text("/response/patch")).unwrap();
    let mut secret = request["request"]["object"].clone();
    json_patch::patch(&mut secret, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap()).unwrap();
    assert_eq!(secret["metadata"]["ownerReferences"], json!([ns.get("widget/a").reference()]));
}

#[test]
fn a_dry_run_shows_the_reference_and_stores_nothing() {
    let ns = namespace_with_an_owner();

    assert_eq!(ns.dry_create(ns.object("secret/a")).ok().owners(), ["Widget/a"]);

    assert!(!ns.exists("secret/a"));
    assert_eq!(ns.names("event"), [""; 0]);
}

#[test]
fn a_malformed_review_gets_400_with_a_reason() {
    let whole = secret_review("default").to_string();
    let without = |field: &str| merged(secret_review("default"), field).to_string();
    for body in
        ["", "not json", "[]", &whole[..whole.len() / 2], &without("request: null"), &without("request: {uid: null}")]
    {
        let reply = shared().replica().post("/own", body);
        assert_eq!(reply.code, 400, "{body}");
        assert!(!reply.text.is_empty(), "{body}");
    }
}

#[test]
fn a_review_may_have_seven_mebibytes_and_no_more() {
    let replica = shared().replica();
    let mut body = secret_review("default").to_string().into_bytes();

    body.resize(BODY_LIMIT, b' ');
    assert_eq!(replica.post("/own", body.clone()).ok()["response"]["allowed"], true);

    body.push(b' ');
    // A server that refuses before it has read everything may reset the connection over its answer.
    let reply =
        eventually("an answer arrives", || Some(replica.post("/own", body.clone())).filter(|reply| reply.code != 0));
    assert_eq!(reply.code, 413);
}

#[test]
fn logs_are_json_lines() {
    let log = shared().log();
    let (complete, _being_written) = log.rsplit_once('\n').unwrap();
    for line in complete.lines() {
        assert!(serde_json::from_str::<Value>(line).is_ok_and(|entry| entry["level"].is_string()), "{line}");
    }
}

#[test]
fn it_is_ready_only_once_the_api_server_can_call_it() {
    let cluster = Setup::default().replicas(0).start();
    cluster.delete("mutatingwebhookconfiguration/orderly");
    let replica = cluster.spawn_replica("");
    replica.wait_until("it is alive", || replica.admin_get("/livez").check());
    replica.wait_until("it has tried twice to register", || replica.failed_registrations() >= 2);
    assert!(replica.admin_get("/readyz").code >= 500);

    cluster.chart("upgrade").ok();

    replica.wait_ready();
    replica.post("/own", secret_review("default").to_string()).ok();
}

#[test]
fn after_sigterm_it_is_not_ready_but_serves_until_it_exits_cleanly() {
    let cluster = private();
    let replica = cluster.leader();

    replica.signal(Signal::TERM);

    eventually("it is not ready", || replica.admin_get("/readyz").code >= 500);
    replica.post("/own", secret_review("default").to_string()).ok();
    replica.wait().ok();
    let lease = cluster.within(SYSTEM_NAMESPACE).get("lease/orderly");
    assert_eq!(lease.text("/spec/holderIdentity"), "", "the Lease is released");
}
