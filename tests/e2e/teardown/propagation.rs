//! The final DELETE of a drained namespace has the propagation policy that the requester gave.

use super::steps::*;
use crate::support::*;

/// Deletes a Namespace that owns a ClusterWidget, and says whether that outlives it.
fn outlives(labels: &str, options: &str) -> bool {
    let ns = shared().namespace_named(&unique("owning"), format!("metadata: {{labels: {{{labels}}}}}"));
    let owned = format!("clusterwidget/{ns}");
    ns.make_with(&owned, json!({"metadata": {"ownerReferences": [ns.get(&ns.target()).reference()]}}));
    ns.finalized("widget/slow");
    eventually("the deletion begins", || {
        ns.try_delete_with(&ns.target(), options).is_ok() || ns.exists(&ns.teardown())
    });
    ns.clean_up("widget/slow");
    ns.wait_deleted();
    eventually("the garbage collector has had its turn", || {
        ns.find(&owned).is_none_or(|found| found.owners().is_empty())
    });
    ns.exists(&owned)
}

#[test]
fn what_a_namespace_owned_stays_or_goes_as_it_does_without_a_drain() {
    std::thread::scope(|scope| {
        for (options, expected) in
            [("propagationPolicy: Orphan", true), ("orphanDependents: true", true), ("{}", false)]
        {
            for labels in ["", "orderly.dev/teardown: skip"] {
                scope.spawn(move || assert_eq!(outlives(labels, options), expected, "{labels} {options}"));
            }
        }
    });
}

#[test]
fn the_stored_policy_cannot_be_edited() {
    let ns = shared().namespace("pinned-policy");
    ns.finalized("widget/stuck");
    assert_eq!(ns.start_teardown()["spec"]["propagationPolicy"], "Background");
    ns.try_patch(&ns.teardown(), "spec: {propagationPolicy: Orphan}").invalid("spec");
}
