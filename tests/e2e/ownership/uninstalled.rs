//! Uninstalling an operator deletes all its objects. That is no wish to lose what they owned.

use super::kit::*;
use crate::support::*;

/// The garbage collector must know the kind from its start, so the cluster is the test's own.
#[test]
fn what_an_uninstalled_kind_owned_stays_even_after_a_reinstall() {
    let cluster = private();
    let [plain, ns] = ["plain", "uninstalled"].map(|prefix| cluster.namespace(prefix));
    let linking = ns.rule(merged(secrets(&[WIDGET], PROMPT), "match: {name: linked}"));
    let tracking = ns.rule(merged(secrets(&[TRACKED_WIDGET], PROMPT), "match: {name: 'tracked|control'}"));
    for ns in [&plain, &ns] {
        for target in ["widget/linked", "secret/linked", "widget/tracked", "secret/tracked"] {
            ns.make(target);
        }
    }
    ns.wait_tracked("secret/tracked");
    plain.finalized("widget/slow");

    cluster.delete("crd/widgets.test.orderly.dev");

    ns.wait_gone("widget/linked");
    ns.wait_no_dangling();
    ns.wait_kept_for("secret/tracked", "CRD");
    plain.patch("widget/slow", "metadata: {finalizers: null}");
    cluster.wait_gone("crd/widgets.test.orderly.dev");
    ns.wait_not_ready(&tracking, "KindNotServed");

    cluster.install_crds(&[crd("test.orderly.dev/v1", "Widget")]);
    ns.wait_ready(&format!("ownershiprule/{tracking}"));
    for target in ["widget/control", "secret/control"] {
        ns.make(target);
    }
    ns.wait_tracked("secret/control");
    ns.delete("widget/control");
    ns.wait_gone("secret/control");
    ns.wait_kept_for("secret/tracked", "CRD");
    assert_eq!(ns.names("secret"), plain.names("secret"));
    assert_eq!(cluster.replica().count("orderly_last_checks_total", &format!("rule={linking},outcome=uninstalled")), 1);
}
