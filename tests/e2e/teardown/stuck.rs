//! `status` leads to the first cause of a deletion that does not end.

use super::steps::*;
use crate::support::*;

#[test]
fn a_crd_names_the_instances_that_hold_it() {
    let (ns, group) = (plain_namespace(shared(), "stuck"), format!("{}.example.com", unique("crd")));
    let definition = crd(&format!("{group}/v1"), "Database");
    shared().install_crds(std::slice::from_ref(&definition));
    ns.finalized(&format!("database.{group}/main"));
    let target = format!("customresourcedefinition/{}", definition.name());
    ns.patch(&target, "metadata: {labels: {orderly.dev/teardown: skip}}");
    ns.delete(&target);
    ns.wait_deleting(&format!("database.{group}/main"));

    for words in ["crd/", "crd "] {
        let said = ns.orderly(format!("status {words}{}", definition.name())).ok();
        assert_mentions(&said, &[&format!("its instance Database/main in {ns}"), "has not removed the finalizer"]);
    }
    ns.clean_up(&format!("database.{group}/main"));
}

#[test]
fn a_parent_leads_to_its_child_and_that_to_the_store_that_is_gone() {
    let ns = shared().namespace("stuck");
    let reference = merged(ns.make("widget/parent").reference(), "{blockOwnerDeletion: true}");
    let child =
        json!({"metadata": {"ownerReferences": [reference]}, "spec": {"storeRef": {"kind": "Gizmo", "name": "vault"}}});
    ns.finalized_with("gadget/child", child);
    ns.flush_garbage();
    ns.try_delete_with("widget/parent", "propagationPolicy: Foreground").ok();
    ns.wait_deleting("gadget/child");

    let said = ns.orderly("status widget parent").ok();

    assert_mentions(&said, &["its dependent Gadget/child", "Gizmo/vault", "does not exist"]);
}

#[test]
fn forty_objects_of_one_missing_operator_are_one_finding_in_an_active_namespace() {
    let ns = shared().namespace("stuck");
    for object in cases::clickhouse::operator_objects(&ns).into_iter().filter(|it| it.text("/kind").starts_with("Role"))
    {
        ns.create(object);
    }
    for number in 0..40 {
        ns.finalized(&format!("widget/w{number}"));
        ns.delete(&format!("widget/w{number}"));
    }

    let said = ns.orderly(format!("status {ns}")).ok();

    assert_eq!(said.matches("its operator seems to be down").count(), 1, "{said}");
    assert_mentions(&said, &["Active", "37 more", "orderly abandon"]);
    let all = ns.orderly("status -A --stuck-after 0s").ok();
    assert_eq!(
        all.lines().filter(|line| line.starts_with(&ns.name) && line.contains("40 objects")).count(),
        1,
        "{all}"
    );
    assert_eq!(ns.orderly(format!("status {ns} -o json")).json().items("/stuck").len(), 40);
}
