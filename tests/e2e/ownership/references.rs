//! A reference follows the object: it moves or goes when the object, the owner or the rule changes.
//!
//! The reconciler leaves a new object alone for 5 s. So a test that deletes the owner at once is one of the last check.

use super::kit::*;
use crate::support::*;

fn declaring(owner: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {"orderly.dev/owner": owner}}})
}

fn declared_owner(ns: &Namespace) {
    ns.preset("declared-owner");
}

#[test]
fn a_chart_that_renames_its_deployment_keeps_the_secret_and_it_goes_with_the_new_one() {
    let chart = repository("tests/e2e/ownership/renaming-chart");
    let ns = assert_as_plain("renamed", declared_owner, |ns| {
        ns.helm("install app --set name=web").arg(&chart).ok();
        if ns.has_rules() {
            ns.wait_owned("secret/db", "Deployment/web");
        }
        ns.helm("upgrade app --set name=frontend").arg(&chart).ok();
        ns.wait_gone("deployment/web");
    });

    ns.wait_owned("secret/db", "Deployment/frontend");
    ns.delete("deployment/frontend");
    ns.wait_gone("secret/db");
}

#[test]
fn an_object_that_names_another_owner_or_none_outlives_the_old_one() {
    let ns = assert_as_plain("renaming", declared_owner, |ns| {
        ns.make("widget/new");
        for (name, owner, strips) in [
            ("moved", Some("widget/new"), false),
            ("moved-stripped", Some("widget/new"), true),
            ("to-come", Some("widget/later"), false),
            ("none", None, false),
            ("none-stripped", None, true),
        ] {
            let (widget, secret) = (format!("widget/{name}"), format!("secret/{name}"));
            ns.make(&widget);
            ns.make_with(&secret, declaring(Some(&widget)));
            let mut patch = yaml(if strips { STRIP } else { "{}" });
            patch["metadata"]["annotations"]["orderly.dev/owner"] = json!(owner);
            ns.patch(&secret, patch);
            ns.delete(&widget);
        }
    });

    ns.make("widget/later");
    ns.wait_owned("secret/to-come", "Widget/later");
    ns.wait_owned("secret/moved", "Widget/new");
    ns.wait_owned("secret/moved-stripped", "Widget/new");
}

#[test]
fn the_reconciler_moves_and_removes_references_while_the_old_owner_lives() {
    let ns = shared().namespace("following");
    let rule = ns.preset("declared-owner").remove(0);
    ns.make("widget/old");
    ns.make("widget/new");
    for name in ["moved", "replaced", "none", "respelt", "unmatched"] {
        ns.make_with(&format!("secret/{name}"), declaring(Some("widget/old")));
    }
    ns.patch("secret/moved", declaring(Some("widget/new")));
    let mut replaced = declaring(Some("widget/new"));
    replaced["metadata"]["ownerReferences"] = Value::Null;
    ns.patch("secret/replaced", replaced);
    ns.patch("secret/none", declaring(None));
    ns.patch("secret/respelt", declaring(Some("widgets.test.orderly.dev/old")));
    ns.edit_rule(&rule, "match: {name: '[mrn].*'}");

    ns.wait_owned("secret/moved", "Widget/new");
    ns.wait_owned("secret/replaced", "Widget/new");
    for target in ["secret/none", "secret/unmatched"] {
        ns.wait_for(target, |secret| secret.owners().is_empty());
    }

    ns.delete(&format!("ownershiprule/{rule}"));
    ns.delete("widget/old");
    ns.wait_gone("secret/respelt");
}

#[test]
fn a_key_that_another_certificate_took_over_outlives_the_first() {
    let ns = assert_as_plain("takeover", cert_manager, |ns| {
        ns.make_with("certificate/old", "spec: {secretName: key}");
        ns.make_with("secret/key", issued_for("old"));
        ns.make_with("certificate/new", "spec: {secretName: key}");
        ns.patch("secret/key", issued_for("new"));
        ns.delete("certificate/old");
    });
    ns.wait_owned("secret/key", "Certificate/new");
}

#[test]
fn a_backup_of_a_key_is_not_adopted() {
    let ns = shared().namespace("backup");
    cert_manager(&ns);
    ns.make_with("certificate/web", "spec: {secretName: key}");
    let key = ns.make_with("secret/key", issued_for("web"));
    assert_eq!(key.owners(), ["Certificate/web"]);
    ns.create(merged(copy_of(&key), "metadata: {name: key-backup}"));
    // No webhook sees a copy that is made by an update.
    ns.make("secret/key-synced");
    ns.try_replace(merged(copy_of(&key), "metadata: {name: key-synced}")).ok();

    ns.delete("certificate/web");

    ns.wait_no_dangling();
    assert_eq!(ns.names("secret"), ["key-backup", "key-synced"]);
}

#[test]
fn the_reference_follows_the_owners_field() {
    let ns = shared().namespace("where");
    cert_manager(&ns);
    ns.make_with("certificate/web", "spec: {secretName: first}");
    ns.make_with("secret/first", issued_for("web"));
    assert_eq!(ns.make_with("secret/second", issued_for("web")).owners(), NONE);
    ns.wait_for("secret/first", |secret| secret.annotation("orderly.dev/reference").contains(secret.uid()));

    ns.patch("certificate/web", "spec: {secretName: second}");

    ns.wait_owned("secret/second", "Certificate/web");
    ns.wait_for("secret/first", |secret| secret.owners().is_empty());
    ns.wait_explained("secret/first", "spec.secretName=first");
}

#[test]
fn keep_and_release_know_a_reference_whose_annotations_were_stripped() {
    let ns = shared().namespace("stripped");
    let rule = ns.rule(secrets(&[WIDGET], "{}"));
    let names = ["kept", "kept-unmanaged", "released", "released-unmanaged", "untouched"];
    for name in names {
        ns.make(&format!("widget/{name}"));
        ns.make(&format!("secret/{name}"));
        ns.patch(&format!("secret/{name}"), STRIP);
        if name.ends_with("unmanaged") {
            ns.patch(&format!("secret/{name}"), "metadata: {managedFields: [{}]}");
        }
    }
    ns.delete("widget/untouched");
    ns.wait_gone("secret/untouched");
    for target in ["secret/kept", "secret/kept-unmanaged"] {
        ns.patch(target, KEEP);
        ns.wait_for(target, |secret| secret.owners().is_empty());
    }

    ns.edit_rule(&rule, "mode: Report");
    let report = ns.orderly(format!("release --rule {rule} -n {ns} -o json")).json();

    assert_eq!(report.items("/objects").iter().map(|row| row.text("/owner/name")).collect::<Vec<_>>(), names[2..4]);
    assert!(ns.list("secret").iter().all(|secret| secret.owners().is_empty()));
}

#[test]
fn an_object_that_comes_to_name_an_earlier_owner_goes_with_that_one() {
    let install = |ns: &Namespace| drop(ns.rule(secrets(&["{declared: {}}", WIDGET], "{}")));
    let ns = assert_as_plain("earlier-owner", install, |ns| {
        for target in ["configmap/web", "widget/a", "secret/a"] {
            ns.make(target);
        }
        ns.patch("secret/a", declaring(Some("configmap/web")));
        ns.delete("widget/a");
    });
    ns.wait_owned("secret/a", "ConfigMap/web");
}

#[test]
fn an_object_goes_with_the_owner_that_another_client_adds() {
    let [plain, ns] = ["second-owner"; 2].map(|prefix| shared().namespace(prefix));
    ns.rule(secrets(&[WIDGET], "{}"));
    for ns in [plain, ns] {
        ns.make("widget/a");
        let mut owners = ns.make("secret/a").items("/metadata/ownerReferences").to_vec();
        owners.push(ns.make("gadget/b").reference());
        ns.patch("secret/a", json!({"metadata": {"ownerReferences": owners}}));
        ns.wait_owned("secret/a", "Gadget/b");
        ns.delete("gadget/b");
        ns.wait_gone("secret/a");
    }
}

#[test]
fn a_reporting_rule_does_not_make_keep_hold_against_another_clients_reference() {
    let ns = shared().namespace("kept-in-report");
    ns.rule(secrets(&[WIDGET], "mode: Report"));
    let owner = ns.make("widget/a").reference();
    ns.make_with("secret/a", merged(yaml(KEEP), json!({"metadata": {"ownerReferences": [owner]}})));
    ns.delete("widget/a");
    ns.wait_gone("secret/a");
}

#[test]
fn nothing_goes_by_the_reference_of_an_invalid_rule_until_it_is_mended() {
    let cluster = private();
    let ns = cluster.namespace("invalid-rule");
    let rule = ns.rule(secrets(&[WIDGET], "{}"));
    ns.make("widget/a");
    ns.make("secret/a");
    cluster.replica().terminate();
    ns.patch(&format!("ownershiprule/{rule}"), "spec: {collect: {ownerGoneFor: 0s}}");
    let replica = cluster.add_replica("");
    ns.wait_not_ready(&rule, "Invalid");
    ns.wait_webhooks();

    ns.delete("widget/a");
    eventually("the garbage collector is refused twice", || {
        replica.count("orderly_reviews_total", "route=last-check") > 1
    });
    assert!(ns.find("secret/a").is_some());

    ns.edit_rule(&rule, "collect: {ownerGoneFor: 1s}");
    ns.wait_gone("secret/a");
}
