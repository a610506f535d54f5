//! The deletions that are never held, and the requests that start no hold.

use std::fs;

use super::*;

const TEMPLATES: &str = "
{{- range .Values.secrets }}
---
{apiVersion: v1, kind: Secret, metadata: {name: '{{ . }}'}}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: {name: hook, annotations: {helm.sh/hook: 'pre-install,pre-upgrade,pre-rollback'}}
";

#[test]
fn an_upgrade_and_a_rollback_delete_what_a_terminating_object_names() {
    let chart = scratch_dir();
    fs::create_dir(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}").unwrap();
    fs::write(chart.join("templates/secrets.yaml"), TEMPLATES).unwrap();
    beside_plain(|ns, has_orderly| {
        let need = |name: &str| {
            widget_naming(ns, name, name);
            ns.delete(&format!("widget/{name}"));
        };
        ns.helm("install app --set secrets={old}").arg(&chart).ok();
        ["old", "hook"].into_iter().for_each(need);
        assert_eq!(is_held(ns, "secret/old"), has_orderly);
        let hook = ns.get("secret/hook");

        ns.helm("upgrade app --set secrets={new}").arg(&chart).ok();
        assert!(!ns.exists("secret/old") && ns.get("secret/hook").uid() != hook.uid());
        need("new");
        assert_eq!(is_held(ns, "secret/new"), has_orderly);
        ns.helm("rollback app 1").ok();
        assert!(!ns.exists("secret/new") && ns.exists("secret/old"));
    });
}

#[test]
fn a_secret_can_be_rotated() {
    beside_plain(|ns, has_orderly| {
        ns.make("secret/of-live");
        widget_naming(ns, "live", "of-live");
        ns.kubectl("replace --force -f -").stdin(ns.object("secret/of-live").to_string()).ok();

        needed_secret(ns, "edited");
        ns.patch("secret/edited", "stringData: {key: new}");
        assert_eq!(is_held(ns, "secret/edited"), has_orderly);
        ns.try_replace(merged(ns.object("secret/edited"), "stringData: {key: newer}")).ok();

        let (source, issuer) = (ns.make("certificate/issued"), controller(ns, "issuer"));
        ns.make_with("secret/issued", owned_by(&source));
        widget_naming(ns, "issued", "issued");
        ns.delete("widget/issued");
        assert_eq!(is_held(ns, "secret/issued"), has_orderly);
        issuer.delete("secret/issued");
    });
}

#[test]
fn two_objects_that_need_each_others_secrets_both_finish() {
    for options in [FOREGROUND, "propagationPolicy: Background"] {
        beside_plain(|ns, _| {
            for (name, other) in [("a", "b"), ("b", "a")] {
                ns.make_with(&format!("secret/{name}"), owned_by(&widget_naming(ns, name, other)));
            }
            for widget in &["widget/a", "widget/b"] {
                ns.try_delete_with(widget, options).ok();
            }
            // Each cleanup deletes its own Secret, and ends only once that is gone.
            let _operator = controller(ns, "operator").operator("widget", |api, widget| {
                let reply = api.try_delete(&format!("secret/{}", widget.name()));
                if reply.code == 404 { Ok(()) } else { Err(reply.to_string()) }
            });
            eventually("all is gone", || ns.list("widget").is_empty() && ns.list("secret").is_empty());
        });
    }
}

#[test]
fn a_dry_run_and_a_forged_review_start_nothing() {
    let ns = shared().namespace("holds");
    let secret = ns.make("secret/key");
    let widget = widget_naming(&ns, "a", "key");
    ns.try_delete_with("widget/a", "{dryRun: [All], propagationPolicy: Foreground}").ok();

    let kind = json!({"group": "test.orderly.dev", "kind": "Widget"});
    let forged = review(json!({"operation": "DELETE", "kind": kind, "namespace": ns.name, "oldObject": widget}));
    for path in ["/holds/needs", "/holds/needs/", "/holds/needs/wrong", "/holds/hold", "/holds/hold/wrong"] {
        assert_eq!(shared().replica().post(path, forged.to_string()).code, 404, "{path}");
    }
    assert_eq!(ns.get("secret/key"), secret);

    ns.delete("widget/a");
    assert!(is_held(&ns, "secret/key"));
    assert!(!ns.exists(&held_deletion(&ns, "secret/key")));
}

#[test]
fn a_label_that_is_copied_or_written_by_hand_holds_nothing_and_is_removed() {
    let ns = shared().namespace("holds");
    needed_secret(&ns, "key");
    let original = ns.get("secret/key")["metadata"].take();
    for (name, annotation) in [("copy", original["annotations"][HELD_FOR].clone()), ("broken", json!("{"))] {
        let target = format!("secret/{name}");
        ns.make_with(
            &target,
            json!({"metadata": {"labels": original["labels"], "annotations": {HELD_FOR: annotation}}}),
        );
        assert!(!is_held(&ns, &target));
        wait_unlabelled(&ns, &target);
    }
}
