//! A drain that stalls takes away people's access, as the deletion of the namespace does at once.

use super::steps::*;
use crate::support::*;

fn bind(ns: &Namespace, name: &str, role: &str, subjects: &Value) {
    ns.make_with(
        &format!("rolebinding/{name}"),
        json!({"roleRef": {"kind": "Role", "name": role}, "subjects": subjects}),
    );
}

#[test]
fn a_tenant_loses_access_and_the_requester_and_the_cleanup_keep_theirs() {
    beside_plain(|ns, has_orderly| {
        ns.policy("widenAfter: 2s");
        ns.finalized("widget/stuck");
        ns.make("secret/key");
        ns.make_with("role/reader", "rules: [{apiGroups: [''], resources: [secrets], verbs: [get]}]");
        ns.make_with(
            "role/operator",
            "rules: [{apiGroups: [test.orderly.dev], resources: [widgets], verbs: [get, patch]}]",
        );
        let user = |name: &str| json!({"kind": "User", "name": name});
        bind(ns, "people", "reader", &json!([user("tenant"), {"kind": "Group", "name": "team"}]));
        bind(ns, "mixed", "reader", &json!([user("guest"), {"kind": "ServiceAccount", "name": "default"}]));
        bind(ns, "operator", "operator", &json!([user("outside-operator")]));
        ns.grant("owner", "*", "namespaces,secrets");
        let people = [ns.as_user("tenant"), ns.as_member("member", &["team"]), ns.as_user("guest")];
        let (cleanup, owner) = (ns.as_service_account("default"), ns.as_user("owner"));
        for person in &people {
            person.get("secret/key");
        }

        if has_orderly {
            ns.start_teardown_as(&owner, "{}");
        } else {
            owner.delete(&ns.target());
        }

        eventually("nobody can read the Secret", || {
            people.iter().all(|person| person.try_get("secret/key").code == 403)
        });
        if has_orderly {
            cleanup.get("secret/key");
            owner.get("secret/key");
            ns.as_user("outside-operator").get("widget/stuck");
            assert_mentions(
                &ns.get(&ns.teardown())["status"]["widened"].to_string(),
                &["RoleBinding/people", "RoleBinding/mixed"],
            );
        }
        ns.clean_up("widget/stuck");
    });
}

#[test]
#[ignore = "takes a minute"]
fn with_default_timers_a_tenant_loses_access() {
    let ns = shared().namespace("stalled");
    ns.finalized("widget/stuck");
    ns.make("secret/key");
    ns.grant("tenant", "get", "secrets");
    ns.start_teardown();
    eventually_within(secs(150), "the tenant is locked out", || ns.as_user("tenant").try_get("secret/key").code == 403);
}
