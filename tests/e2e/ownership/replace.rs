//! A PUT knows nothing of Orderly's reference, and the test cluster lets only those who may delete an object drop one.

use super::kit::*;
use crate::support::*;

fn writer(ns: &Namespace) -> Api {
    ns.grant("ci", "update,get,patch", "secrets");
    ns.as_user("ci")
}

/// Waits until the reconciler has nothing more to write.
fn settled(ns: &Namespace, target: &str) -> Value {
    ns.wait_for(target, |key| !ns.has_rules() || key.annotation("orderly.dev/reference").contains(key.uid()))
}

#[test]
fn a_user_who_may_not_delete_a_secret_can_replace_it() {
    let [plain, ns] = ["replace"; 2].map(|prefix| shared().namespace(prefix));
    cert_manager(&ns);
    for ns in [&plain, &ns] {
        issue(ns, "key");
        let (ci, before) = (writer(ns), settled(ns, "secret/key"));
        let file = merged(merged(ns.object("secret/key"), issued_for("key")), "data: {a: Yg==}");
        ci.kubectl("replace -f -").stdin(file.to_string()).ok();

        let after = ns.get("secret/key");
        assert_eq!(after["data"], file["data"]);
        for field in ["ownerReferences", "annotations"] {
            assert_eq!(after["metadata"][field], before["metadata"][field]);
        }
    }

    let key = ns.get("secret/key");
    let is_credited = |entry: &Value| entry["manager"] == "orderly" && entry.to_string().contains("f:ownerReferences");
    assert!(key.items("/metadata/managedFields").iter().any(is_credited), "{key:#}");
    ns.delete("certificate/key");
    ns.wait_gone("secret/key");
}

#[test]
fn a_reference_that_was_carried_over_is_still_checked() {
    let ns = assert_as_plain("replace-unnamed", cert_manager, |ns| {
        let ci = writer(ns);
        issue(ns, "key");
        ci.try_replace(ns.object("secret/key")).ok();
        ns.delete("certificate/key");
    });
    assert_eq!(ns.get("secret/key").owners(), NONE);
}

#[test]
fn no_removal_that_is_meant_is_undone() {
    let ns = shared().namespace("replace-meant");
    let (rule, ci) = (ns.preset("cert-manager").remove(0), writer(&ns));
    let other = ns.make("widget/other").reference();
    issue(&ns, "key");
    settled(&ns, "secret/key");
    let file = merged(ns.object("secret/key"), issued_for("key"));

    // Kubernetes refuses these, which shows that the reference was not put back.
    let owned = merged(file.clone(), json!({"metadata": {"ownerReferences": [other]}}));
    for reply in [
        ci.try_patch("secret/key", "metadata: {ownerReferences: null}"),
        ci.try_replace(merged(file.clone(), KEEP)),
        ci.try_replace(owned),
    ] {
        assert!(reply.code == 403 && reply.text.contains("ownerRef"), "{reply}");
    }
    assert_eq!(ns.try_replace(file.clone()).ok().owners(), NONE);

    ns.wait_owned("secret/key", "Certificate/key");
    ns.edit_rule(&rule, "mode: Report");
    // Another rule keeps the webhook registered for Secrets.
    ns.rule(secrets(&[WIDGET], "match: {name: none}"));
    assert_eq!(ci.try_replace(file).code, 403);
}
