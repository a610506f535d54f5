//! Copies and restores bring Orderly's bookkeeping along, and none of it may count.

use super::kit::*;
use crate::support::*;

/// What Velero creates: the annotations, no references, and a label of its own.
fn restored(object: &Value) -> Value {
    merged(copy_of(object), "metadata: {ownerReferences: null, labels: {velero.io/restore-name: nightly}}")
}

#[test]
fn a_copy_in_another_namespace_loses_the_reference_that_would_destroy_it() {
    let [source, with_owner, without, unselected] =
        ["source", "owning", "bare", "unselected"].map(|name| shared().namespace(name));
    for ns in [&source, &with_owner, &without] {
        ns.rule(secrets(&[WIDGET], PROMPT));
    }
    source.make("widget/a");
    let local = with_owner.make("widget/a");
    let copy = copy_of(&source.make("secret/a"));
    assert_eq!(copy.owners(), ["Widget/a"]);

    assert_eq!(with_owner.create(&copy)["metadata"]["ownerReferences"], json!([local.reference()]));
    for ns in [&without, &unselected] {
        let stored = ns.create(&copy);
        assert!(stored.owners().is_empty() && !has_bookkeeping(&stored), "{stored}");
    }

    source.delete("widget/a");
    source.wait_gone("secret/a");
    source.flush_garbage();
    assert!([with_owner, without, unselected].iter().all(|ns| ns.exists("secret/a")));
}

#[test]
fn a_copy_does_not_inherit_the_clock() {
    let ns = shared().namespace("clock");
    let owner = "{object: {apiVersion: test.orderly.dev/v1, kind: Widget, name: shared, track: true}}";
    let rule = ns.rule(secrets(&[owner], "collect: {ownerGoneFor: 1h}"));
    ns.make("widget/shared");
    ns.make("secret/original");
    ns.make_with("secret/overwritten", KEEP);
    ns.delete("widget/shared");
    ns.wait_clock("secret/original");

    let copy = copy_of(&ns.get("secret/original"));
    assert!(!has_bookkeeping(&ns.create(merged(copy.clone(), "metadata: {name: created}"))));
    // No webhook sees a replicator that copies by updating.
    ns.try_replace(merged(copy, "metadata: {name: overwritten}")).ok();
    ns.wait_counts(&rule, "ownerless: 3");

    ns.edit_rule(&rule, PROMPT);
    ns.wait_counts(&rule, "{ownerless: 2, collected: 1}");
    for target in ["secret/created", "secret/overwritten"] {
        ns.wait_verdict(target, KEPT_FOR_GOOD);
    }
}

#[test]
fn a_restore_is_relinked_in_either_order_and_nothing_is_deleted_meanwhile() {
    let ns = shared().namespace("restore");
    ns.rule(merged(secrets(&[WIDGET], EAGER), "match: {name: 'linked-.*|control'}"));
    ns.rule(merged(secrets(&[TRACKED_WIDGET], EAGER), "match: {name: 'tracked-.*'}"));
    let names = ["linked-early", "tracked-early", "linked-late", "tracked-late"];
    let backup = names.map(|name| {
        let pair = [format!("widget/{name}"), format!("secret/{name}")].map(|target| restored(&ns.make(&target)));
        ns.delete(&pair[1].id());
        ns.delete(&pair[0].id());
        pair
    });
    let (owner_first, owner_last) = backup.split_at(2);

    for [widget, secret] in owner_first {
        ns.create(widget);
        ns.create(secret);
    }
    assert_eq!(
        ns.get("secret/linked-early").text("/metadata/ownerReferences/0/uid"),
        ns.get("widget/linked-early").uid()
    );
    for [_, secret] in owner_last {
        ns.create(secret);
    }
    ns.collect_control("secret/control");
    for [widget, secret] in owner_last {
        ns.wait_verdict(&secret.id(), KEPT_FOR_GOOD);
        ns.create(widget);
    }
    ns.wait_owned("secret/linked-late", "Widget/linked-late");
    ns.wait_tracked("secret/tracked-early");
    ns.wait_tracked("secret/tracked-late");

    // Once its owner has been seen, a restored object is like any other.
    for [widget, _] in &backup {
        ns.delete(&widget.id());
    }
    eventually("all go with their owners", || ns.names("secret").is_empty());
}
