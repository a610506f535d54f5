//! `orderly explain`: which rule, which owner, and when the object goes. Other tests ask it why one stays.

use jiff::{SignedDuration, Timestamp};

use super::kit::*;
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
    let explain = |target: &str| ns.orderly(format!("explain {target} -o json")).json();

    for (target, state, words) in [
        ("secret/owned", "owned", "owned by Widget/owned"),
        ("secrets/stray", "ownerless", "due for deletion in"),
        ("Secret/kept", "leftAlone", "orderly.dev/keep"),
    ] {
        let said = explain(target);
        assert!(said["rule"] == rule && said["state"] == state && said.text("/why").contains(words), "{said:#}");
    }
    assert_eq!(explain("cm/unmatched")["why"], "no rule applies");

    let due = since + SignedDuration::from_hours(2);
    let stray = explain("secret/stray");
    assert_eq!(stray.text("/due").parse::<Timestamp>().unwrap(), due);
    assert_eq!(stray["lookups"][0]["answer"], "absent");
    let text = shared().orderly(format!("explain secret/stray -n {ns}")).ok();
    for words in [&rule, "Widget/stray", &due.strftime("%F %T").to_string()] {
        assert!(text.contains(words), "{words:?} in\n{text}");
    }

    ns.orderly("explain secret/none").fails(1, "not found");
    ns.orderly("explain stray").fails(2, "TYPE/NAME");
}
