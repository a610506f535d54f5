//! `orderly release` undoes a rule's references, and no others.

use super::kit::*;
use crate::support::*;

#[test]
fn what_a_retired_rule_linked_outlives_its_owner_once_it_is_released() {
    let ns = shared().namespace("release");
    let [reporting, deleted, in_force] = ["reporting", "deleted", "in-force"].map(|name| {
        let rule = ns.rule(secrets(
            &[WIDGET, &TRACKED_WIDGET.replace("Widget", "Gadget")],
            &format!("match: {{name: '{name}.*'}}"),
        ));
        ns.make(&format!("widget/{name}"));
        assert_eq!(ns.make(&format!("secret/{name}")).owners().len(), 1);
        rule
    });
    ns.make("gadget/deleted-tracked");
    ns.make("secret/deleted-tracked");
    let release = |rule: &str, flags: &str| ns.orderly(format!("release --rule {rule} -n {ns} {flags}"));

    release(&in_force, "").fails(1, &in_force);

    ns.edit_rule(&reporting, "mode: Report");
    let references = json!([ns.get("widget/reporting").reference(), ns.make("gizmo/g").reference()]);
    ns.patch("secret/reporting", json!({"metadata": {"ownerReferences": references}}));
    let preview = release(&reporting, "--dry-run -o json").json();
    assert!(preview["dryRun"] == true && preview.items("/objects").len() == 1, "{preview:#}");
    assert_eq!(ns.get("secret/reporting").owners().len(), 2);
    let table = release(&reporting, "").ok();
    assert!(table.contains("Secret/reporting") && table.contains("Widget/reporting"), "{table}");
    assert_eq!(ns.get("secret/reporting").owners(), ["Gizmo/g"]);

    ns.delete(&format!("ownershiprule/{deleted}"));
    let report = release(&deleted, "-o json").json();
    let released: Vec<_> =
        report.items("/objects").iter().map(|row| (row.text("/name"), row.text("/owner/kind"))).collect();
    assert_eq!(released, [("deleted", "Widget"), ("deleted-tracked", "")]);

    for name in ["reporting", "deleted", "in-force"] {
        ns.delete(&format!("widget/{name}"));
    }
    ns.wait_gone("secret/in-force");
    assert_eq!(ns.names("secret"), ["deleted", "deleted-tracked", "reporting"]);
    assert!(!ns.list("secret").iter().any(has_bookkeeping));
}
