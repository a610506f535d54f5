//! A Teardown starts destruction, so it cannot be forged, bent or inherited.

use super::steps::*;
use crate::support::*;

fn draining_namespace(prefix: &str) -> Namespace {
    let ns = shared().namespace(prefix);
    ns.finalized("widget/slow");
    ns.start_teardown();
    ns.wait_deleting("widget/slow");
    ns
}

#[test]
fn not_even_an_administrator_can_create_one() {
    let ns = shared().namespace("forged");
    ns.finalized("widget/precious");
    let spec = json!({
        "namespace": {"name": ns.name, "uid": ns.uid},
        "requester": {"username": "admin", "groups": ["system:masters"]},
        "requestedAt": "2020-01-01T00:00:00Z",
    });
    let forged = merged(ns.object(&ns.teardown()), json!({"spec": spec}));

    ns.try_create(&forged).denied(403);
    ns.try_apply(&forged).denied(403);

    ns.assert_spared(&["widget/precious"]);
}

#[test]
fn its_namespace_requester_and_status_cannot_be_edited() {
    let (ns, victim) = (draining_namespace("edited"), shared().namespace("victim"));
    let teardown = ns.get(&ns.teardown());
    assert_eq!(teardown.label("orderly.dev/namespace"), ns.name);
    assert_eq!(teardown["spec"]["requester"]["username"], "admin");

    for spec in [
        json!({"namespace": {"name": victim.name, "uid": victim.uid}}),
        json!({"requester": {"username": "somebody"}}),
        json!({"requester": null}),
        json!({"requestedAt": "2020-01-01T00:00:00Z"}),
    ] {
        ns.try_patch(&ns.teardown(), json!({"spec": spec})).invalid("spec");
    }
    let status = format!("{}/status", ns.teardown());
    ns.try_patch(&status, "status: {releasedAt: '2020-01-01T00:00:00Z'}").denied(403);

    assert_eq!(ns.get(&ns.teardown())["spec"], teardown["spec"]);
}

#[test]
fn a_decision_is_stamped_with_its_author_and_cannot_be_rewritten() {
    let ns = draining_namespace("stamped");
    let entry = json!({"reason": "test", "kind": "Gizmo", "by": "somebody"});

    let stamped = ns.patch(&ns.teardown(), json!({"spec": {"abandon": [entry]}}));

    assert_eq!(stamped["spec"]["abandon"][0]["by"], "admin");
    for entries in [json!([]), json!([{"reason": "another", "kind": "Gizmo", "by": "admin"}])] {
        ns.try_patch(&ns.teardown(), json!({"spec": {"abandon": entries}})).denied(400);
    }
    let cancelled = ns.patch(&ns.teardown(), "spec: {action: Cancel, actionBy: somebody}");
    assert_eq!(cancelled["spec"]["actionBy"], "admin");
    assert_eq!(ns.patch(&ns.teardown(), "metadata: {labels: {seen: 'yes'}}")["spec"], cancelled["spec"]);
}

#[test]
fn deleting_the_record_stops_the_drain() {
    let ns = draining_namespace("unrecorded");

    ns.delete(&ns.teardown());
    ns.clean_up("widget/slow");

    ns.wait_for(&ns.target(), |namespace| namespace.label(DRAINING).is_empty());
    ns.assert_spared(&[]);
}

#[test]
fn a_namespace_created_again_under_the_same_name_is_not_touched() {
    let old = draining_namespace("namesake");
    old.patch(&old.teardown(), "spec: {abandon: [{reason: everything}]}");
    old.wait_deleted();

    // As a restore would bring it back, with the label.
    let new = shared().namespace_named(&old.name, json!({"metadata": {"labels": {DRAINING: "true"}}}));
    new.finalized("widget/slow");
    new.finalized("widget/deleted-by-hand");
    new.delete("widget/deleted-by-hand");

    old.wait_phase("CompletedWithResidue");
    old.patch(&old.teardown(), "metadata: {labels: {nudge: 'yes'}}");
    new.assert_spared(&["widget/slow"]);
    new.start_teardown();
    new.wait_deleting("widget/slow");
    new.assert_spared(&[]);
    assert_eq!(new.names("widget"), ["deleted-by-hand", "slow"]);
    assert_eq!(new.select("teardown", &format!("orderly.dev/namespace={new}")).len(), 2);
}

#[test]
fn a_clean_record_expires_after_a_day_and_one_with_residue_stays() {
    let [residue, recent, clean, control] = ["residue", "recent", "clean", "control"].map(draining_namespace);
    residue.patch(&residue.teardown(), "spec: {abandon: [{reason: test}]}");
    for ns in [&recent, &clean, &control] {
        ns.clean_up("widget/slow");
    }
    let orderly = shared().within(SYSTEM_NAMESPACE).as_service_account("orderly");
    let backdate = |ns: &Namespace, phase: &str, hours: u64| {
        ns.wait_phase(phase);
        let then = jiff::Timestamp::now() - Duration::from_hours(hours);
        orderly.patch(&format!("{}/status", ns.teardown()), json!({"status": {"completedAt": then}}));
    };

    backdate(&residue, "CompletedWithResidue", 25);
    backdate(&recent, "Completed", 23);
    backdate(&clean, "Completed", 25);

    clean.wait_gone(&clean.teardown());
    // This one expires in a later sweep, so the sweep that saw the others has finished.
    backdate(&control, "Completed", 25);
    control.wait_gone(&control.teardown());
    assert!(residue.exists(&residue.teardown()) && recent.exists(&recent.teardown()));
}
