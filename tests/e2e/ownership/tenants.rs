//! What the standard roles show of Orderly: to a tenant their own objects, and nothing of anyone else's.

use super::kit::*;
use crate::support::*;

fn bind(place: &Api, kind: &str, role: &str, user: &str) -> Api {
    let binding =
        json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "User", "name": user}]});
    place.make_with(&format!("{kind}/{user}"), binding);
    let api = place.as_user(user);
    eventually("the role is in force", || api.try_select("event", "").is_ok());
    api
}

#[test]
fn a_tenant_learns_why_a_secret_is_due_or_gone_and_why_the_namespace_waits() {
    let (ns, other) = (shared().namespace("tenant"), shared().namespace("neighbour"));
    let rule = ns.rule(secrets(&[TRACKED_WIDGET], "collect: {ownerGoneFor: 1s, neverOwnedFor: 1d}"));
    let admin = bind(&ns, "rolebinding", "admin", &unique("admin"));
    let viewer = bind(&ns, "rolebinding", "view", &unique("viewer"));
    for target in ["widget/gone", "secret/gone", "secret/due"] {
        ns.make(target);
    }
    ns.delete("widget/gone");
    ns.wait_gone("secret/gone");
    eventually("both have their Events", || {
        ns.events("CollectionScheduled").len() == 2 && ns.events("Collected").len() == 1
    });

    let due = admin.orderly("explain secret/due").ok();
    assert!(
        due.contains(&format!("rule {rule} has found no owner since")) && due.contains("will delete it after"),
        "{due}"
    );
    // `view` may not read Secrets, but may read their Events.
    viewer.orderly("explain secret/due").fails(4, "will delete it after");
    admin.orderly("explain secret/gone").fails(1, &format!("Deleted under OwnershipRule {rule}"));

    for ns in [&ns, &other] {
        ns.finalized("configmap/stuck");
        ns.start_teardown();
        ns.wait_for("configmap/stuck", Object::is_deleting);
    }
    assert!(viewer.orderly(format!("status {ns}")).ok().contains("ConfigMap/stuck"));
    for tenant in [&admin, &viewer] {
        for target in ["teardown", "releaseteardown", "ownershiprule", "teardownpolicy"] {
            assert!(tenant.try_select(target, "").is_err(), "{target}");
        }
        assert_eq!(tenant.try_get(&other.teardown()).code, 403);
        for command in ["status -A".to_owned(), "audit".to_owned(), "restore".to_owned(), format!("status {other}")] {
            let said = tenant.orderly(&command).output();
            assert!(!said.stdout.contains(&other.name) && !said.says("ConfigMap/stuck"), "{command}: {}", said.stdout);
        }
    }

    let auditor = bind(&shared().within(""), "clusterrolebinding", "view", &unique("auditor"));
    eventually("view covers the records", || auditor.try_get(&other.teardown()).is_ok());
    assert_eq!(auditor.try_patch(&other.teardown(), "spec: {action: Cancel}").code, 403);
    for ns in [&ns, &other] {
        ns.patch("configmap/stuck", "metadata: {finalizers: null}");
    }
}
