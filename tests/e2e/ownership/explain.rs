//! `orderly explain`: which rule, which owner, and when the object goes. Other tests ask it why one stays.

use jiff::{SignedDuration, Timestamp};

use super::{kit::*, webhook::Webhook};
use crate::support::*;

#[test]
fn it_names_the_rule_the_owner_and_the_time() {
    let ns = shared().namespace("explain");
    let rule = ns.rule(secrets(&[WIDGET], "collect: {neverOwnedFor: 2h}"));
    for target in ["widget/owned", "secret/owned", "secret/stray", "configmap/unmatched"] {
        ns.make(target);
    }
    ns.make_with("secret/kept", KEEP);
    let since = ns.wait_clock("secret/stray");

    for (target, state, words) in [
        ("secret/owned", "owned", "Widget/owned"),
        ("secrets/stray", "ownerless", "Widget/stray"),
        ("Secret/kept", "leftAlone", "orderly.dev/keep"),
    ] {
        let said = ns.explain(target);
        assert!(said["rule"] == rule && said["state"] == state && said.text("/why").contains(words), "{said:#}");
    }
    ns.wait_verdict("cm/unmatched", "{state: notJudged, rule: null, matchingRules: []}");

    let due = since + SignedDuration::from_hours(2);
    let stray = ns.explain("secret/stray");
    assert_eq!(stray.text("/due").parse::<Timestamp>().unwrap(), due);
    assert_eq!([&stray["action"], &stray["lookups"][0]["answer"]], ["schedule", "absent"]);
    let text = shared().orderly(format!("explain secret/stray -n {ns}")).ok();
    for words in [&rule, "Widget/stray", &due.strftime("%F %T").to_string()] {
        assert!(text.contains(words), "{words:?} in\n{text}");
    }

    ns.orderly("explain secret/none").fails(1, "none");
    ns.orderly("explain stray").fails(2, "TYPE/NAME");
}

#[test]
fn a_dangling_reference_is_not_called_owned() {
    let (ns, other) = (shared().namespace("dangling"), shared().namespace("elsewhere"));
    // The garbage collector would delete these at once.
    let _guard = Webhook::start(&ns, "DELETE", "secrets", |_| Err("protected".into()));
    let afar = other.make("widget/afar").reference();
    let gone = merged(afar.clone(), "{name: gone, uid: gone}");
    let unserved = merged(afar.clone(), "{apiVersion: none.test.orderly.dev/v1, uid: unserved}");

    for (name, owner, state, words) in [
        ("gone", gone, "ownerless", "Widget/gone"),
        ("afar", afar, "ownerless", other.name.as_str()),
        ("unserved", unserved, "unknown", "Widget/afar"),
    ] {
        ns.make_with(&format!("secret/{name}"), json!({"metadata": {"ownerReferences": [owner]}}));
        let said = ns.orderly(format!("explain secret/{name} -o json")).json();
        assert!(said["state"] == state && said.text("/why").contains(words), "{said:#}");
    }
}

#[test]
fn an_owner_of_that_name_in_another_namespace_is_pointed_out() {
    let (ns, other) = (shared().namespace("misplaced"), shared().namespace("elsewhere"));
    ns.rule(secrets(&[WIDGET], "{}"));
    other.make(&format!("widget/{ns}"));
    ns.make(&format!("secret/{ns}"));

    let said = ns.orderly(format!("explain secret/{ns} -o json")).json();

    assert!(said.text("/lookups/0/detail").contains(&other.name), "{said:#}");
}

#[test]
fn nothing_is_due_in_report() {
    let ns = shared().namespace("reporting");
    let rule = ns.rule(secrets(&[WIDGET], "collect: {neverOwnedFor: 1h}"));
    ns.make("secret/a");
    ns.wait_clock("secret/a");
    ns.edit_rule(&rule, "{mode: Report, collect: {neverOwnedFor: 1s}}");

    let preview = ns.orderly("explain secret/a -o json").json()["previews"][0].take();
    let text = ns.orderly("explain secret/a").ok();

    assert_eq!((&preview["state"], &preview["due"]), (&json!("ownerless"), &Value::Null));
    assert_eq!([&preview["mode"], &preview["action"]], ["Report", "schedule"]);
    let (verdict, _past_events) = text.split_once("LOOKED FOR").unwrap();
    assert!(!verdict.to_lowercase().contains("due") && verdict.contains(&rule), "{text}");
}
