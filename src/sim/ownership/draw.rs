//! The rules and the mix of events of one history.

use fastrand::Rng;
use serde_json::{Value, json};

use super::intent::Meaning;

/// The owners of each rule, and what they mean together.
pub fn draw_rules(rng: &mut Rng) -> (Vec<Value>, Meaning) {
    let owner = |kind: &str, more: Value| {
        let mut owner = json!({"apiVersion": "x.io/v1", "kind": kind, "name": "$(label:of)"});
        json_patch::merge(&mut owner, &more);
        json!({"object": owner})
    };
    let (widget, tracked, gadget) =
        (owner("Widget", json!({})), owner("Widget", json!({"track": true})), owner("Gadget", json!({"track": true})));
    let of_widget = Meaning { owner_kinds: &["Widget"], collects_never_owned: rng.bool(), ..Meaning::default() };
    let of_both = Meaning { owner_kinds: &["Widget", "Gadget"], ..of_widget };
    let confirming = owner("Widget", json!({"where": {"spec.secretName": "$(name)"}}));
    let elsewhere = owner("Widget", json!({"namespace": "x"}));
    match rng.u8(..9) {
        0 => (vec![json!([widget])], of_widget),
        1 => (vec![json!([tracked])], of_widget),
        2 => (vec![json!([elsewhere])], Meaning { owner_namespace: Some("x"), ..of_widget }),
        3 => (vec![json!([gadget, widget])], of_both),
        4 => (vec![json!([tracked]), json!([gadget])], of_both),
        5..=7 => (vec![json!([confirming])], Meaning { confirms: true, ..of_widget }),
        _ => (vec![json!([{"usedBy": {}}])], Meaning { owner_kinds: &[], by_use: true, ..of_widget }),
    }
}

#[derive(Clone, Copy)]
pub enum Event {
    Owner,
    Create,
    Edit,
    Use,
    Garbage,
    LastCheck,
    Time,
    Uninstall,
    Pause,
    Crash,
    Recover,
    Reconcile,
}

/// Each history leaves some kinds of event out, so that the rest meet far more often than in an even mix.
pub fn draw_events(rng: &mut Rng) -> Vec<Event> {
    use Event::{Crash, Create, Edit, Garbage, LastCheck, Owner, Pause, Reconcile, Recover, Time, Uninstall, Use};
    let optional = [(Edit, 8), (Use, 4), (Time, 6), (Uninstall, 1), (Pause, 2), (Crash, 2), (Reconcile, 20)];
    let weights = optional.into_iter().filter(|_| rng.bool()).chain([
        (Owner, 14),
        (Create, 8),
        (Garbage, 14),
        (LastCheck, 14),
        (Time, 5),
        (Recover, 5),
    ]);
    weights.flat_map(|(event, weight)| std::iter::repeat_n(event, weight)).collect()
}
