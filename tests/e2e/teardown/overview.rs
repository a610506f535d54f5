//! `orderly status -A`.

use super::steps::*;
use crate::support::cases::clickhouse::{chart, finalized, operator_objects};
use crate::support::*;

#[test]
fn one_table_has_all_that_is_draining_held_or_stuck() {
    let cluster = private();
    assert_mentions(&cluster.orderly("status -A").ok(), &["Nothing is draining, held or stuck"]);
    let [draining, release, holding] = ["draining", "release", "holding"].map(|name| cluster.namespace(name));
    let skipped = cluster.namespace_named("skipped", "metadata: {labels: {orderly.dev/teardown: skip}}");
    for ns in [&draining, &skipped] {
        ns.finalized("widget/a");
    }
    draining.start_teardown();
    skipped.try_delete_namespace().ok();
    release.policy("blockedAfter: 1s");
    let objects = [operator_objects(&release), vec![finalized(release.object("widget/db"), "{}")]].concat();
    release.helm("install db").arg(chart(&objects)).ok();
    release.helm("uninstall db").fails(1, "failed to delete release");
    holding.make("secret/key");
    holding.finalized_with("widget/a", "spec: {secretRef: {name: key}}");
    holding.delete("widget/a");
    skipped.wait_for("widget/a", Object::is_deleting);

    let rows = |flags: &str| {
        let report = cluster.orderly(format!("status -A -o json {flags}")).json();
        let row = |row: &Value| {
            format!("{}/{} {} {}", row.text("/kind"), row.text("/name"), row.text("/state"), row["stuck"])
        };
        report.items("/items").iter().map(row).collect::<Vec<_>>()
    };
    let going = [&format!("Namespace/{draining} Draining"), "Namespace/skipped Terminating", "Release/db Blocked"];
    let fresh = going.map(|row| format!("{row} false")).into_iter().chain(["Secret/key Held false".to_owned()]);
    assert_eq!(rows("--stuck-after 1h"), fresh.collect::<Vec<_>>());
    let stuck = rows("--stuck-after 0s");
    assert_eq!(stuck[..3], going.map(|row| format!("{row} true")));
    assert_eq!(stuck.iter().filter(|row| row.starts_with("Widget/") && row.ends_with("Terminating true")).count(), 4);

    let table = cluster.orderly("status -A --stuck-after 0s").ok();
    assert_eq!(table.matches("NAMESPACE").count(), 1);
    assert_mentions(&table, &["waits for Widget/db", "until the cleanup of Widget/a", FINALIZER, "Stuck: 7 deletions"]);
    cluster.orderly("status -A shop").fails(2, "cannot be used with");
}
