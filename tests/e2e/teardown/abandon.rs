//! Giving up on cleanup, on the record.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{hook::*, steps::*};
use crate::support::*;

const OTHER: &str = "other.example.com/cleanup";

#[test]
fn the_command_shows_what_will_be_left_and_needs_a_yes() {
    let ns = impatient_namespace("abandon");
    ns.finalized("widget/stuck");
    ns.start_teardown();
    ns.wait_blocked("Widget/stuck", "");
    ns.within("").grant(&format!("{ns}-oncall"), "get,list", "*");
    ns.within("").grant(&format!("{ns}-oncall"), "patch", "teardowns");
    let oncall = ns.as_user(&format!("{ns}-oncall"));

    oncall.orderly(format!("abandon {ns} --yes")).fails(2, "--reason");
    let unconfirmed = oncall.orderly(format!("abandon {ns} --reason 'ticket 7'")).output();
    assert!(
        unconfirmed.code != Some(0) && unconfirmed.says("Widget/stuck") && unconfirmed.says("--yes"),
        "{unconfirmed}"
    );
    assert!(ns.get(&ns.teardown())["spec"]["abandon"].is_null());

    oncall.orderly(format!("abandon {ns} --reason 'ticket 7' --yes")).ok();

    let teardown = ns.wait_phase("CompletedWithResidue");
    let expected = json!({
        "apiVersion": "test.orderly.dev/v1",
        "kind": "Widget",
        "name": "stuck",
        "finalizers": [FINALIZER],
        "by": format!("{ns}-oncall"),
        "reason": "ticket 7",
        "removed": true,
    });
    assert_eq!(teardown["status"]["abandoned"], json!([merged(teardown["status"]["abandoned"][0].clone(), expected)]));
    assert_mentions(&ns.orderly(format!("status {ns}")).ok(), &["CompletedWithResidue", "Widget/stuck", "ticket 7"]);
}

#[test]
fn an_entry_covers_only_what_it_names() {
    let ns = impatient_namespace("narrow");
    for target in ["widget/a", "widget/b", "gadget/a"] {
        ns.make_with(target, with_finalizers(&[FINALIZER, OTHER]));
    }
    ns.start_teardown();
    ns.wait_blocked("Gadget/a", "");

    ns.orderly(format!("abandon {ns} --object widget/typo --reason test --yes")).fails(1, &ns.name);
    ns.orderly(format!("abandon {ns} --object widget/a --finalizer {OTHER} --reason test --yes")).ok();

    ns.wait_for("widget/a", |widget| widget.finalizers() == [FINALIZER]);
    ns.wait_reconciled();
    assert_eq!(ns.get("widget/a").finalizers(), [FINALIZER]);
    for target in ["widget/b", "gadget/a"] {
        assert_eq!(ns.get(target).finalizers(), [FINALIZER, OTHER], "{target}");
    }
    assert_eq!(listed(&ns.get(&ns.teardown()), "abandoned"), ["Widget/a"]);
}

#[test]
fn later_objects_get_their_time_to_clean_up() {
    let ns = shared().namespace("later");
    let skip_ahead = ns.slow_clock(&["blockedAfter"]);
    let subjects = "subjects: [{kind: ServiceAccount, name: operator}]";
    ns.make_with(
        "rolebinding/operator",
        format!("{{roleRef: {{kind: ClusterRole, name: cluster-admin}}, {subjects}}}"),
    );
    ns.finalized("widget/stuck");
    ns.finalized_with("gadget/healthy", in_wave("1"));
    ns.finalized_with("gizmo/stuck", in_wave("2"));
    ns.start_teardown();
    ns.wait_deleting("widget/stuck");

    ns.patch(&ns.teardown(), "spec: {abandon: [{reason: the operator is gone}]}");

    ns.wait_deleting("gadget/healthy");
    ns.wait_reconciled();
    assert_eq!(ns.get("gadget/healthy").finalizers(), [FINALIZER]);
    ns.clean_up("gadget/healthy");
    skip_ahead();
    ns.wait_released();
    assert_eq!(listed(&ns.get(&ns.teardown()), "abandoned"), ["Widget/stuck", "Gizmo/stuck"]);
}

#[test]
fn later_stages_are_not_waited_for_if_their_operator_is_gone() {
    let cluster = private();
    for has_left_its_role in [true, false] {
        let ns = cluster.namespace("gone");
        ns.policy("blockedAfter: 1h");
        let roles =
            cases::clickhouse::operator_objects(&ns).into_iter().filter(|it| it.text("/kind").starts_with("Role"));
        roles.filter(|_| has_left_its_role).for_each(|object| drop(ns.create(object)));
        for (wave, target) in [("0", "widget/a"), ("1", "gadget/b"), ("2", "gizmo/c")] {
            ns.finalized_with(target, in_wave(wave));
        }
        ns.start_teardown();
        ns.wait_deleting("widget/a");

        ns.orderly(format!("abandon {ns} --reason gone --yes")).ok();

        ns.wait_released();
        assert_eq!(listed(&ns.get(&ns.teardown()), "abandoned"), ["Widget/a", "Gadget/b", "Gizmo/c"]);
    }
}

#[test]
fn the_record_is_written_before_the_finalizer_goes() {
    let ns = shared().namespace("ahead");
    ns.finalized("widget/stuck");
    ns.start_teardown();
    ns.wait_deleting("widget/stuck");
    let seen = Arc::<Mutex<Vec<Vec<String>>>>::default();
    let (api, teardown, log) = (Api::clone(&ns), ns.teardown(), seen.clone());
    let _witness = Hook::judging(&ns, "UPDATE widgets", move |request| {
        if !is_dry_run(request) {
            log.lock().push(listed(&api.get(&teardown), "abandoned"));
        }
        None
    });

    ns.patch(&ns.teardown(), "spec: {abandon: [{reason: test}]}");

    ns.wait_gone("widget/stuck");
    assert_eq!(seen.lock()[0], ["Widget/stuck"]);
}

#[test]
fn the_namespaces_own_finalizer_can_be_abandoned_but_none_of_kubernetes() {
    const KUBERNETES: &str = "service.kubernetes.io/load-balancer-cleanup";
    let fields = json!({"metadata": {"finalizers": [OTHER]}, "spec": {"finalizers": ["example.com/in-spec"]}});
    let ns = shared().namespace_named(&unique("own"), fields);
    ns.policy("blockedAfter: 1s");
    ns.make_with("service/web", with_finalizers(&[KUBERNETES, FINALIZER]));
    ns.start_teardown();
    ns.wait_deleting("service/web");
    ns.patch("service/web", with_finalizers(&[KUBERNETES]));
    let namespace = format!("Namespace/{ns}");
    assert_mentions(&ns.wait_blocked(&namespace, "")["finalizers"].to_string(), &[OTHER]);

    ns.orderly(format!("abandon {ns} --reason test --yes")).ok();

    ns.wait_for(&ns.target(), |namespace| namespace.finalizers().is_empty());
    assert_eq!(ns.wait_blocked("Service/web", "")["finalizers"], json!([KUBERNETES]));
    ns.clean_up("service/web");
    ns.wait_for(&ns.target(), |namespace| namespace["spec"]["finalizers"] == json!(["example.com/in-spec"]));
    assert_eq!(ns.wait_blocked(&namespace, "spec.finalizers")["finalizers"], json!(["example.com/in-spec"]));
    assert_eq!(listed(&ns.get(&ns.teardown()), "abandoned"), [namespace]);
}

#[test]
fn one_stuck_object_is_abandoned_with_the_callers_own_rights() {
    let ns = shared().namespace("single");
    ns.make_with("widget/stuck", with_finalizers(&[FINALIZER, OTHER]));
    ns.finalized("widget/living");
    ns.delete("widget/stuck");
    ns.grant("reader", "get,list", "*");
    let abandon = |target: &str| format!("abandon {target} --finalizer {FINALIZER} --reason 'ticket 8' --yes");

    ns.as_user("reader").orderly(abandon("widget/stuck")).fails(4, "reader");
    ns.orderly(abandon("widget/living")).fails(1, "Widget/living");
    assert_eq!([ns.get("widget/stuck").finalizers().len(), ns.get("widget/living").finalizers().len()], [2, 1]);

    let receipt = ns.orderly(abandon("widget/stuck")).ok();

    assert_mentions(&receipt, &["Widget/stuck", FINALIZER, "ticket 8", "admin"]);
    assert_eq!(ns.get("widget/stuck").finalizers(), [OTHER]);
    let events = ns.list("event");
    let [event] = events.as_slice() else { panic!("{events:?}") };
    assert_mentions(event.text("/message"), &[FINALIZER, "ticket 8", "admin"]);
}

#[test]
fn one_object_that_is_abandoned_in_mid_drain_is_on_the_record() {
    let ns = shared().namespace("recorded");
    ns.finalized("widget/by-admin");
    ns.finalized("widget/by-tenant");
    ns.finalized("secret/later");
    ns.delete("secret/later");
    let tenant = format!("{ns}-tenant");
    ns.grant(&tenant, "get,patch", "widgets,namespaces");
    ns.start_teardown();
    ns.wait_deleting("widget/by-admin");
    ns.wait_deleting("widget/by-tenant");

    ns.orderly("abandon secret/later --reason third --yes").ok();
    ns.orderly("abandon widget/by-admin --reason first --yes").ok();
    assert_eq!(ns.names("widget"), ["by-tenant"]);
    ns.as_user(&tenant).orderly("abandon widget/by-tenant --reason second --yes").ok();

    let teardown = ns.wait_phase("CompletedWithResidue");
    let entries = teardown.items("/status/abandoned").iter();
    assert_eq!(
        entries.map(|entry| ["/name", "/by", "/reason"].map(|field| entry.text(field))).collect::<Vec<_>>(),
        [
            ["later", "admin", "third"],
            ["by-admin", "admin", "first"],
            ["by-tenant", &format!("{tenant} (unverified)"), "second"]
        ]
    );
}
