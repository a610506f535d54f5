//! Requests that look like a namespace deletion, and must start none.

use crate::support::*;

fn drainable_namespace() -> Namespace {
    let ns = shared().namespace("intact");
    ns.finalized("widget/precious");
    ns
}

#[track_caller]
fn assert_untouched(ns: &Namespace) {
    ns.wait_reconciled();
    let namespace = ns.get(&ns.target());
    assert!(!namespace.is_deleting() && namespace.label("orderly.dev/draining").is_empty(), "{namespace:#}");
    assert!(!ns.get("widget/precious").is_deleting());
    assert!(!ns.exists(&ns.teardown()));
}

#[test]
fn a_delete_that_a_later_webhook_refuses() {
    let ns = drainable_namespace();
    // Refusing one user only shows that the rehearsal is made as the requester.
    let guard = Server::https(|request| {
        let allowed = request.json()["request"]["userInfo"]["username"] != "intern";
        request.admit(json!({"allowed": allowed, "status": {"code": 403, "message": "interns may not delete this"}}))
    });
    let configuration = format!("validatingwebhookconfiguration/{ns}");
    let webhook = json!({
        "name": "guard.test.orderly.dev",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": guard.client_config(),
        "objectSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
        "rules": [{"operations": ["DELETE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"]}],
    });
    ns.make_with(&configuration, json!({"webhooks": [webhook]}));
    ns.wait_webhooks();
    ns.grant("intern", "*", "*");

    ns.as_user("intern").kubectl(format!("delete namespace {ns}")).fails(1, "interns may not delete this");

    assert_untouched(&ns);
    ns.delete(&configuration);
}

#[test]
fn a_delete_whose_precondition_fails() {
    let ns = drainable_namespace();
    for precondition in ["uid: 00000000-0000-0000-0000-000000000000", "resourceVersion: '1'"] {
        let reply = eventually("Orderly is not too busy to answer", || {
            Some(ns.try_delete_with(&ns.target(), format!("preconditions: {{{precondition}}}")))
                .filter(|reply| reply.code != 429)
        });
        reply.refused(409, "recondition");
    }
    assert_untouched(&ns);
}

#[test]
fn a_dry_run() {
    let ns = drainable_namespace();

    let output = ns.kubectl(format!("delete namespace {ns} --dry-run=server")).output();

    assert!(output.stderr.to_lowercase().contains("widget"), "the plan comes as warnings: {output}");
    output.ok();
    assert_untouched(&ns);
}

fn forged_delete(ns: &Namespace) -> String {
    review(json!({
        "kind": {"kind": "Namespace"},
        "resource": {"resource": "namespaces"},
        "operation": "DELETE",
        "name": ns.name,
        "namespace": ns.name,
        "oldObject": ns.get(&ns.target()),
        "options": {"apiVersion": "meta.k8s.io/v1", "kind": "DeleteOptions"},
    }))
    .to_string()
}

#[test]
fn a_review_from_someone_who_has_read_the_webhook_configurations() {
    let (ns, replica) = (drainable_namespace(), shared().replica());
    let configuration = ns.get("validatingwebhookconfiguration/orderly");
    let path = |name: &str| {
        let entry =
            configuration.items("/webhooks").iter().find(|entry| entry["name"] == format!("{name}.orderly.dev"));
        entry.unwrap().text("/clientConfig/service/path").to_owned()
    };
    let post = |name: &str, body: &str| replica.dialer()(9).post(&path(name), body).unwrap();
    let nonce = format!("{} {}", jiff::Timestamp::now(), "0".repeat(64));
    let probe = review(json!({"dryRun": true, "object": {"metadata": {"annotations": {"orderly.dev/probe": nonce}}}}));
    assert_eq!(post("probe", &probe.to_string()), 200);

    for name in ["start", "release", "needs", "hold", "finalizers"] {
        assert_eq!(post(name, &forged_delete(&ns)), 403, "{name}");
    }

    assert_untouched(&ns);
}

#[test]
fn a_review_without_the_secret_path() {
    let ns = drainable_namespace();
    let forged = forged_delete(&ns);
    let (replica, secret) = (shared().replica(), shared().secret_path());

    let truncated = &secret[..secret.len() - 1];
    for path in ["/namespaces/delete", "/namespaces/delete/", "/namespaces/delete/guess", truncated] {
        assert_eq!(replica.post(path, forged.as_str()).code, 404, "{path}");
    }
    // This route has no secret, so it must be unable to start anything.
    replica.post("/namespaces/latch", forged).ok();

    assert_untouched(&ns);
}
