use std::time::Duration;

use serde_json::{Value, json};

use super::needs::{self, Deleted, Need, Needs};
use super::record::{self, Holder, Record};
use super::verdict::{Attempt, Fate, Hold, Sighting, Verdict, fate, next_deadline, still_needed};
use crate::api::fixtures::{at, mapper, parse};
use crate::api::{GroupKind, HeldDeletionSpec, Meta, Propagation, Resource, User, keys};
use crate::drain::decide::TeardownMode;
use crate::relations::helm::Status;
use crate::relations::names::objects::Place;
use crate::util::text::digest;

pub const COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";

pub fn verified(object: &Meta) -> Record {
    Record::of(object).verified(|text, signature| digest(text) == signature)
}

pub fn secrets() -> Resource {
    Resource::new("v1", "Secret", "secrets", true)
}

pub fn user(name: &str) -> User {
    User { username: name.to_owned(), ..User::default() }
}

/// Applies the merge patch that Orderly would send.
pub fn store(object: &mut Meta, record: Option<&Record>) {
    let mut metadata = json!({"metadata": {"labels": object.labels, "annotations": object.annotations}});
    json_patch::merge(&mut metadata, &record::patch(record));
    let Meta { labels, annotations, .. } = Meta::of(&metadata).unwrap();
    (object.labels, object.annotations) = (labels, annotations);
}

/// Deleted by `ann`.
fn holder(name: &str, second: i64) -> Holder {
    let fields = "apiVersion: apps.example.com/v1, kind: App, namespace: team, by: ann";
    Holder { at: at(second), ..parse(&format!("{{{fields}, name: {name}, uid: u-{name}}}")) }
}

fn verdict(held: &Meta, name: &str, sightings: &[Sighting], earlier: &[HeldDeletionSpec], second: i64) -> Verdict {
    Attempt { held, user: &user(name), earlier, release_status: None, now: at(second) }.verdict(sightings)
}

/// The record of ann's DELETE at this second.
fn asked(held: &Meta, sightings: &[Sighting], second: i64) -> HeldDeletionSpec {
    let attempt = Attempt { held, user: &user("ann"), earlier: &[], release_status: None, now: at(second) };
    let Verdict::Hold(hold) = attempt.verdict(sightings) else { panic!("it is not held") };
    attempt.record(&secrets(), &hold, None, at(second))
}

fn app(name: &str, deleted: Option<i64>) -> Meta {
    let meta = parse(&format!("{{name: {name}, namespace: team, uid: u-{name}, finalizers: [example.com/cleanup]}}"));
    Meta { deletion_timestamp: deleted.map(at), ..meta }
}

fn secret(fields: &str, holders: &[Holder]) -> Meta {
    let mut secret: Meta = parse(&format!("{{name: s, namespace: team, uid: s1, {fields}}}"));
    for holder in holders {
        let record = Record::of(&secret).with_holder(holder.clone(), digest);
        store(&mut secret, record.as_ref());
    }
    secret
}

fn seen(holder: Holder, objects: Option<Vec<Meta>>) -> [Sighting; 1] {
    [Sighting { holder, is_recorded: true, objects, hold_for: Duration::from_secs(100) }]
}

#[test]
fn a_hold_lasts_while_the_finalizer_does_and_the_label_until_nothing_can_follow() {
    let one = |app: Meta| Some(vec![app]);
    let with = |finalizer: &str| one(Meta { finalizers: vec![finalizer.to_owned()], ..app("a", Some(0)) });
    let skipped = Meta { labels: parse("{orderly.dev/teardown: skip}"), ..app("a", Some(0)) };
    for (what, objects, second, is_held, keeps_label) in [
        ("terminating", one(app("a", Some(0))), 99, true, true),
        ("past holdFor", one(app("a", Some(0))), 100, false, false),
        ("its DELETE is in admission", one(app("a", None)), 4, true, true),
        ("its DELETE is slow", one(app("a", None)), 10, false, true),
        ("its DELETE was refused", one(app("a", None)), 40, false, false),
        ("gone", Some(Vec::new()), 1, false, false),
        ("a namesake", one(Meta { uid: "other".into(), ..app("a", Some(0)) }), 1, false, false),
        ("only Kubernetes waits", with("foregroundDeletion"), 1, false, false),
        ("skipped", one(skipped), 1, false, false),
        ("unreadable", None, 99, true, true),
        ("unreadable past holdFor", None, 100, false, false),
        ("unreadable, and dated ahead", None, -60, false, false),
    ] {
        let (secret, sightings) = (secret("", &[holder("a", 0)]), seen(holder("a", 0), objects));
        assert_eq!(verdict(&secret, "ann", &sightings, &[], second).into_hold().is_some(), is_held, "{what}");
        assert_eq!(still_needed(&secret, &sightings, at(second)).is_some(), keeps_label, "{what}");
    }
}

#[test]
fn a_hold_binds_only_the_requester_and_the_garbage_collector_acting_for_them() {
    const HELM: &str = "annotations: {meta.helm.sh/release-name: r, meta.helm.sh/release-namespace: team}";
    for (fields, deleter, requester, release_status, expected) in [
        ("", "ann", "ann", None, "hold"),
        ("", "ann", "admin", None, "warn"),
        ("", "ann", "system:serviceaccount:apps:operator", None, "warn"),
        ("", "", "", None, "warn"),
        ("ownerReferences: [{uid: u-a}]", "ann", COLLECTOR, None, "hold"),
        ("ownerReferences: [{uid: other}]", "ann", COLLECTOR, None, "warn"),
        ("ownerReferences: [{uid: other}]", COLLECTOR, COLLECTOR, None, "warn"),
        ("ownerReferences: [{uid: parent}]", COLLECTOR, COLLECTOR, None, "hold"),
        ("ownerReferences: [{uid: parent}]", "ann", COLLECTOR, None, "warn"),
        ("", COLLECTOR, "system:kube-controller-manager", None, "warn"),
        ("labels: {orderly.dev/teardown: skip}", "ann", "ann", None, "pass"),
        ("annotations: {helm.sh/hook: pre-upgrade}", "ann", "ann", None, "pass"),
        (HELM, "ann", "ann", Some(Status::Deployed), "hold"),
        (HELM, "ann", "ann", Some(Status::Uninstalling), "hold"),
        (HELM, "ann", "admin", Some(Status::Uninstalling), "warn"),
        (HELM, "ann", "ann", Some(Status::Other), "pass"),
        (HELM, "ann", "ann", Some(Status::Failed), "pass"),
        (HELM, "ann", "ann", None, "pass"),
    ] {
        let holder = Holder { by: deleter.to_owned(), ..holder("a", 0) };
        let app = Meta { owner_references: parse("[{uid: parent}]"), ..app("a", Some(0)) };
        let attempt =
            Attempt { held: &secret(fields, &[]), user: &user(requester), earlier: &[], release_status, now: at(1) };
        let found = match attempt.verdict(&seen(holder, Some(vec![app]))) {
            Verdict::Pass => "pass",
            Verdict::Warn(_) => "warn",
            Verdict::Hold(_) => "hold",
        };
        assert_eq!(found, expected, "{fields} by {requester} after {deleter}, in {release_status:?}");
    }

    let held = &secret(HELM, &[holder("a", 0)]);
    let fellow = Meta { annotations: held.annotations.clone(), ..app("a", Some(0)) };
    let attempt =
        Attempt { held, user: &user("ann"), earlier: &[], release_status: Some(Status::Uninstalling), now: at(1) };
    assert_eq!(attempt.verdict(&seen(holder("a", 0), Some(vec![fellow]))), Verdict::Pass);
}

#[test]
fn a_hold_binds_only_within_one_operation() {
    let (held, sightings) = (secret("", &[]), seen(holder("a", 0), Some(vec![app("a", Some(0))])));
    let repeated = asked(&held, &sightings, 1);
    let other = Meta { uid: "s2".into(), ..held.clone() };
    let before = HeldDeletionSpec { refused_at: at(35), ..asked(&other, &sightings, 1) };
    for (what, earlier, second, is_held) in [
        ("in the first minute", None, 59, true),
        ("after it", None, 60, false),
        ("a repeat", Some(repeated.clone()), 95, true),
        ("after a write", Some(HeldDeletionSpec { resource_version: "old".into(), ..repeated }), 95, false),
        ("the next in the file", Some(before.clone()), 94, true),
        ("a minute after that", Some(before.clone()), 95, false),
        ("after a hold of another operation", Some(HeldDeletionSpec { needed_since: at(70), ..before }), 90, false),
    ] {
        let found = verdict(&held, "ann", &sightings, earlier.as_slice(), second);
        assert_eq!(matches!(found, Verdict::Hold(_)), is_held, "{what}");
    }
}

#[test]
fn a_held_delete_is_carried_out_once_neither_the_cleanup_nor_the_client_is_awaited() {
    let (held, waiting) = (secret("", &[]), seen(holder("a", 0), Some(vec![app("a", Some(0))])));
    let (asked, ended) = (asked(&held, &waiting, 10), seen(holder("a", 0), Some(Vec::new())));
    let written = Meta { resource_version: "2".into(), ..held.clone() };
    let upgrade = Meta { creation_timestamp: Some(at(11)), ..Meta::default() };
    for (object, sightings, release, second, expected) in [
        (&held, &waiting, None, 99, Fate::Wait),
        (&held, &waiting, None, 100, Fate::CarryOut),
        (&held, &ended, None, 17, Fate::Wait),
        (&held, &ended, None, 18, Fate::CarryOut),
        (&written, &ended, None, 18, Fate::CallOff),
        (&held, &ended, Some(&upgrade), 18, Fate::CallOff),
    ] {
        assert_eq!(fate(&asked, object, sightings, release, at(second)), expected, "at {second}");
    }
}

#[test]
fn new_holders_do_not_keep_a_delete_waiting_past_hold_for() {
    let held = secret("", &[]);
    let earlier = [asked(&held, &seen(holder("a", 0), Some(vec![app("a", Some(0))])), 10)];
    let sightings = seen(holder("b", 90), Some(vec![app("b", Some(90))]));
    assert_eq!(verdict(&held, "ann", &sightings, &earlier, 109).into_hold().unwrap().until, at(110));
    assert_eq!(verdict(&held, "ann", &sightings, &earlier, 110), Verdict::Pass);
}

#[test]
fn an_edited_entry_names_no_requester() {
    let mut held = secret("", &[holder("a", 0)]);
    assert_eq!(verified(&held).holders[0].by, "ann");
    let edited = held.annotations[keys::HELD_FOR].replace("ann", "admin");
    held.annotations.insert(keys::HELD_FOR.to_owned(), edited);
    assert_eq!(verified(&held).holders[0].by, "");
}

#[test]
fn stored_annotations_open() {
    let unsigned = Record::of(&parse(include_str!("../../../tests/stored/annotations-held.yaml")));
    let holders: Vec<_> = unsigned.holders.iter().map(|it| (&*it.kind, &*it.name, &*it.by)).collect();
    assert_eq!(holders, [("HelmRelease", "app", ""), ("Bucket", "", "")]);
    assert_eq!(unsigned.refused.unwrap().by, "ann");

    let stored: Meta = parse(include_str!("../../../tests/stored/annotations-held-signed.yaml"));
    let written = Record::of(&stored);
    assert_eq!(json!(written), stored.annotations[keys::HELD_FOR].parse::<Value>().unwrap());
    assert!(verified(&stored).holders.iter().all(|holder| holder.by == "ann"), "{written:?}");
}

#[test]
fn a_thousand_holders_cost_nine_writes_and_one_entry() {
    let (mut secret, mut writes) = (secret("", &[]), 0);
    for index in 0..1000 {
        if let Some(record) = Record::of(&secret).with_holder(holder(&format!("a{index}"), 0), digest) {
            store(&mut secret, Some(&record));
            writes += 1;
        }
    }
    let [entry] = &Record::of(&secret).holders[..] else { panic!("not one entry") };
    assert!(writes == 9 && entry.covers(&app("a0", None)), "{writes} {entry:?}");
    assert!(!entry.covers(&app("stuck", Some(-1))) && !entry.covers(&app("later", Some(60))));

    let sightings = seen(entry.clone(), Some(vec![app("a0", Some(0))]));
    let words = |held: &Meta| {
        verdict(held, "ann", &sightings, &[], 20).into_hold().map(|it| (it.needed_by, it.finalizers.len()))
    };
    assert_eq!(words(&secret), Some(("App/a0 or another App".to_owned(), 1)));
    assert_eq!(
        words(&Meta { namespace: "other".into(), ..secret }),
        Some(("some App in namespace team".to_owned(), 0))
    );
}

#[test]
fn a_copied_unlabelled_or_broken_record_is_empty() {
    let secret = secret("", &[holder("a", 0)]);
    let broken = [(keys::HELD_FOR.to_owned(), "{".to_owned())].into();
    assert_eq!(Record::of(&secret).holders.len(), 1);
    for changed in [
        Meta { uid: "copy".into(), ..secret.clone() },
        Meta { labels: [].into(), ..secret.clone() },
        Meta { annotations: broken, ..secret.clone() },
    ] {
        assert_eq!(Record::of(&changed).holders, []);
    }
}

#[test]
fn the_retries_of_client_go_last_two_minutes_and_are_quick_after_that() {
    let (needed_by, finalizers, requester) = Default::default();
    let hold = Hold { needed_by, finalizers, requester, asked_at: at(0), since: at(0), until: at(1800) };
    let end = |start: i64| (0..10).fold(start, |now, _| now + i64::from(hold.retry_seconds(at(now))));
    assert!(end(10) >= 120, "{}", end(10));
    assert_eq!(end(600), 610);
    assert_eq!([0, 4, 10].map(|second| hold.wait(at(second)).as_secs()), [10, 6, 0]);
}

#[test]
fn nothing_changes_before_the_next_deadline() {
    let held = secret("", &[holder("a", 0)]);
    let asked = asked(&held, &seen(holder("a", 0), Some(vec![app("a", Some(0))])), 3);
    let written = Meta { resource_version: "later".to_owned(), ..held.clone() };
    for objects in [Some(vec![app("a", Some(7))]), Some(vec![app("a", None)]), Some(Vec::new()), None] {
        let (sightings, earlier) = (seen(holder("a", 0), objects), std::slice::from_ref(&asked));
        let outcome = |second| {
            let fates = [&held, &written].map(|held| fate(&asked, held, &sightings, None, at(second)));
            (fates, still_needed(&held, &sightings, at(second)), verdict(&held, "ann", &sightings, &[], second))
        };
        for second in 3..200 {
            let is_deadline = next_deadline(&sightings, earlier, at(second)) == Some(at(second + 1));
            assert!(is_deadline || outcome(second) == outcome(second + 1), "{sightings:?} at {second}");
        }
    }
}

fn needs_of(metadata: &str, propagation: Option<Propagation>, requester: &str) -> Option<Needs> {
    let spec = "{secretRef: {name: near}, adminSecretRef: {name: far, namespace: other}}";
    let object: Value =
        parse(&format!("{{apiVersion: example.com/v1, metadata: {{name: a, {metadata}}}, spec: {spec}}}"));
    let deleted = Deleted { requester: &user(requester), propagation, at: at(0) };
    Needs::of(&GroupKind::new("example.com", "App"), &object, deleted, &needs::nameable(&mapper()))
}

#[test]
fn an_installer_needs_its_project_but_neither_its_controller_nor_what_it_removes() {
    let object = parse(
        "{apiVersion: argoproj.io/v1alpha1, metadata: {name: a, namespace: cd, finalizers: [resources-finalizer.argocd.argoproj.io]},
          spec: {project: shop}, status: {resources: [{kind: Secret, namespace: cd, name: own}]}}",
    );
    let deleted = Deleted { requester: &user("ann"), propagation: None, at: at(0) };
    let needs = Needs::of(&GroupKind::new("argoproj.io", "Application"), &object, deleted, &[]).unwrap();
    assert_eq!(needs.all, [Need::Object(Place::new(&GroupKind::new("argoproj.io", "AppProject"), "cd", "shop"))]);
    let waits_for = |name| needs.waits_for(&secrets().kind, &parse(&format!("{{name: {name}, namespace: cd}}")));
    assert_eq!(["own", "other"].map(waits_for), [true, false]);
}

#[test]
fn no_pod_node_or_claim_can_be_held() {
    for (group, kind) in
        [("", "Pod"), ("", "Node"), ("", "PersistentVolumeClaim"), ("apps", "ReplicaSet"), ("batch", "Job")]
    {
        assert!(!needs::is_holdable(&GroupKind::new(group, kind)), "{kind}");
    }
}

#[test]
fn an_object_needs_what_it_names_and_its_operator() {
    let secret = |namespace, name| Need::Object(Place::new(&secrets().kind, namespace, name));
    let needs = needs_of("namespace: team, finalizers: [x, orphan]", None, "ann").unwrap();
    assert_eq!(needs.all, [secret("other", "far"), secret("team", "near"), Need::Operator]);
    assert_eq!(needs.holder.by, "ann");
    assert_eq!(needs_of("finalizers: [x]", None, COLLECTOR).unwrap().all, [secret("other", "far")]);
    assert!(needs_of("namespace: team, finalizers: [orphan]", None, "ann").is_none());

    for (finalizers, propagation, expected) in [
        ("x", Some(Propagation::Foreground), true),
        ("x, foregroundDeletion", None, true),
        ("x, foregroundDeletion", Some(Propagation::Background), false),
        ("x", None, false),
    ] {
        let needs = needs_of(&format!("namespace: team, finalizers: [{finalizers}]"), propagation, "ann");
        assert_eq!(needs.unwrap().all.contains(&Need::OwnedSecrets), expected, "{finalizers} {propagation:?}");
    }
}

#[test]
fn holds_reach_the_namespaces_that_are_chosen_and_not_terminating() {
    for (fields, expected) in [
        ("name: default", [true, false, false, false]),
        ("name: a, labels: {orderly.dev/teardown: enabled}", [true, true, false, false]),
        ("name: a, labels: {orderly.dev/teardown: skip}", [false; 4]),
        ("name: a, labels: {orderly.dev/draining: 'true'}", [true, false, false, false]),
        ("name: a, deletionTimestamp: '2026-01-01T00:00:00Z'", [false; 4]),
        ("name: kube-system", [true, false, false, false]),
        ("name: own", [false; 4]),
    ] {
        let modes = [TeardownMode::All, TeardownMode::OptIn, TeardownMode::Observe, TeardownMode::Off];
        assert_eq!(
            modes.map(|mode| needs::is_in_reach(&parse(&format!("{{{fields}}}")), mode, "own")),
            expected,
            "{fields}"
        );
    }
}
