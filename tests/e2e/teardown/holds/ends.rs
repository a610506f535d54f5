//! Every way in which a hold ends.

use super::*;

#[test]
fn a_finalizer_that_waits_for_the_secret_to_go_finishes_after_hold_for_or_a_label() {
    for lifts in [false, true] {
        beside_plain(|ns, has_orderly| {
            if !lifts {
                ns.policy("holdFor: 4s");
            }
            ns.make_with("secret/key", owned_by(&operated(ns, "widget/a", json!({}))));
            let operator =
                ns.operator("widget", |api, _| (!api.exists("secret/key")).then_some(()).ok_or_else(String::new));
            ns.try_delete_with("widget/a", FOREGROUND).ok();
            if has_orderly && lifts {
                wait_refused(ns, "secret/key");
                let status = ns.orderly("status secret/key").ok();
                ns.kubectl(status.split_once("a new DELETE passes: kubectl ").unwrap().1.trim()).ok();
            }
            ns.wait_gone("widget/a");
            assert_eq!(operator.cleaned(), ["Widget/a"]);
        });
    }
}

#[test]
fn a_pruner_that_does_not_retry_succeeds_after_a_short_cleanup_and_is_carried_out_after_a_long_one() {
    beside_plain(|ns, has_orderly| {
        needed_secret(ns, "short");
        let deleted = Instant::now();
        let operator = ns.operator("widget", move |api, widget| {
            let is_due = widget.name() == "short" && deleted.elapsed() > secs(1);
            if is_due { api.try_get("secret/short").check() } else { Err("not yet".into()) }
        });
        ns.delete("secret/short");
        assert_eq!(operator.cleaned().len(), usize::from(has_orderly));

        needed_secret(ns, "long");
        assert_eq!(ns.try_delete("secret/long").code, if has_orderly { 429 } else { 200 });
        assert_eq!(ns.exists("secret/long"), has_orderly);
        finish(ns, "widget/long");
        ns.wait_gone("secret/long");
        if has_orderly {
            let is_reported = |event: &Value| {
                event.text("/message").contains("Secret/long by admin")
                    && event.text("/message").contains("is carried out")
            };
            eventually("the end leaves an Event", || ns.events("HoldEnded").iter().any(is_reported));
        }
    });
}

#[test]
fn a_hold_does_not_block_a_drain() {
    beside_plain(|ns, has_orderly| {
        // The drain rehearses the DELETE of this Secret, since it has a finalizer too.
        needed_secret(ns, "key");
        ns.patch("secret/key", json!({"metadata": {"finalizers": [FINALIZER]}}));
        assert_eq!(is_held(ns, "secret/key"), has_orderly);
        let kubectl = ns.kubectl(format!("delete namespace {ns}")).spawn();
        ns.wait_for(&ns.target(), |it| it.is_deleting() || it.label("orderly.dev/draining") == "true");

        let _secrets = ns.operator("secret", |_, _| Ok(()));
        let _widgets = administrator(ns).operator("widget", |api, _| {
            let reply = api.try_delete("secret/key");
            if reply.code == 404 { Ok(()) } else { Err(reply.to_string()) }
        });
        kubectl.wait().ok();
    });
}

#[test]
fn a_held_secret_still_outlasts_the_cleanup_when_its_namespace_is_deleted() {
    beside_plain(|ns, has_orderly| {
        needed_secret(ns, "key");
        assert_eq!(ns.try_delete("secret/key").code, if has_orderly { 429 } else { 200 });
        let kubectl = ns.kubectl(format!("delete namespace {ns}")).spawn();
        ns.wait_for(&ns.target(), |it| it.is_deleting() || it.label("orderly.dev/draining") == "true");

        // The client comes back, as client-go does after a 429.
        assert_eq!(ns.try_delete("secret/key").code, if has_orderly { 429 } else { 404 });
        assert_eq!(ns.exists("secret/key"), has_orderly);

        finish(ns, "widget/key");
        kubectl.wait().ok();
    });
}

#[test]
fn a_delete_that_another_webhook_refuses_leaves_no_hold() {
    let ns = shared().namespace("holds");
    ns.make("secret/key");
    widget_naming(&ns, "a", "key");
    let server = Server::https(|request| request.admit(json!({"allowed": false})));
    let webhook = json!({
        "name": "refuse.test.orderly.dev",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": server.client_config(),
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
        "rules": [{"operations": ["DELETE"], "apiGroups": ["test.orderly.dev"], "apiVersions": ["*"], "resources": ["widgets"]}],
    });
    let configuration = format!("validatingwebhookconfiguration/{ns}");
    ns.make_with(&configuration, json!({"webhooks": [webhook]}));
    ns.wait_webhooks();
    ns.try_delete("widget/a").refused(400, "refuse.test.orderly.dev");
    ns.delete(&configuration);

    assert_eq!(ns.get("secret/key").label(HELD), "true");
    ns.kubectl("delete secret/key").ok();
}
