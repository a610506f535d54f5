use std::time::Duration;

use serde_json::{Value, json};

use super::needs::{self, Needs};
use super::record::{self, Holder, Record};
use super::verdict::{Hold, Sighting, hold, still_needed};
use crate::api::fixtures::{at, parse};
use crate::api::{GroupKind, Meta, Propagation, User, keys};
use crate::teardown::decide::TeardownMode;

const COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";
const ACCOUNT: &str = "system:serviceaccount:flux:controller";
const TENANT: &str = "system:serviceaccount:team:tenant";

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

fn holder(name: &str, second: i64) -> Holder {
    let fields = "apiVersion: apps.example.com/v1, kind: App, namespace: team, managers: [operator]";
    Holder { at: at(second), ..parse(&format!("{{{fields}, name: {name}, uid: u-{name}, accounts: ['{TENANT}']}}")) }
}

fn app(name: &str, deleted: Option<i64>) -> Meta {
    let meta = parse(&format!("{{name: {name}, namespace: team, uid: u-{name}, finalizers: [example.com/cleanup]}}"));
    Meta { deletion_timestamp: deleted.map(at), ..meta }
}

fn secret(fields: &str, holders: &[Holder]) -> Meta {
    let mut secret: Meta = parse(&format!("{{name: s, namespace: team, uid: s1, {fields}}}"));
    for holder in holders {
        let record = Record::of(&secret).with_holder(holder.clone());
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
        ("its DELETE is slow", one(app("a", None)), 5, false, true),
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
        assert_eq!(hold(&secret, &user("ann"), &sightings, None, at(second)).is_some(), is_held, "{what}");
        assert_eq!(still_needed(&secret, &sightings, at(second)).is_some(), keeps_label, "{what}");
    }
}

#[test]
fn cleanups_rotations_upgrades_and_hooks_are_not_held() {
    const HELM: &str = "annotations: {meta.helm.sh/release-name: r, meta.helm.sh/release-namespace: team}";
    const OWNED: &str = "ownerReferences: [{uid: any}]";
    for (fields, requester, status, is_held) in [
        ("", "ann", None, true),
        ("managedFields: [{manager: pruner}]", ACCOUNT, None, true),
        ("managedFields: [{manager: operator}]", ACCOUNT, None, false),
        ("managedFields: [{manager: operator}]", "ann", None, true),
        (OWNED, ACCOUNT, None, false),
        (OWNED, COLLECTOR, None, true),
        (OWNED, "ann", None, true),
        ("", TENANT, None, false),
        ("labels: {example.com/app: a}", ACCOUNT, None, false),
        ("labels: {apps.example.com/name: a}", ACCOUNT, None, false),
        ("labels: {example.com/tenant: a}", ACCOUNT, None, true),
        ("labels: {example.com/app: b}", ACCOUNT, None, true),
        ("labels: {other.example.com/app: a}", ACCOUNT, None, true),
        ("labels: {orderly.dev/teardown: skip}", "ann", None, false),
        ("annotations: {helm.sh/hook: pre-upgrade}", "ann", None, false),
        ("annotations: {kubernetes.io/service-account.name: x}", "system:kube-controller-manager", None, false),
        (HELM, "ann", Some("deployed"), true),
        (HELM, "ann", Some("uninstalling"), true),
        (HELM, "ann", Some("pending-upgrade"), false),
        (HELM, "ann", Some("pending-rollback"), false),
        (HELM, "ann", Some("failed"), false),
        (HELM, "ann", None, false),
    ] {
        let sightings = seen(holder("a", 0), Some(vec![app("a", Some(0))]));
        let found = hold(&secret(fields, &[holder("a", 0)]), &user(requester), &sightings, status, at(1));
        assert_eq!(found.is_some(), is_held, "{fields} by {requester} in {status:?}");
    }

    let secret = secret(HELM, &[holder("a", 0)]);
    let fellow = Meta { annotations: secret.annotations.clone(), ..app("a", Some(0)) };
    assert_eq!(
        hold(&secret, &user("ann"), &seen(holder("a", 0), Some(vec![fellow])), Some("uninstalling"), at(1)),
        None
    );
}

#[test]
fn new_holders_do_not_keep_a_refused_delete_waiting_past_hold_for() {
    let mut secret = secret("", &[holder("b", 90)]);
    let record = Record::of(&secret).with_refusal(&user("ann"), at(10));
    store(&mut secret, record.as_ref());
    let sightings = seen(holder("b", 90), Some(vec![app("b", Some(90))]));
    assert_eq!(hold(&secret, &user("ann"), &sightings, None, at(109)).unwrap().until, at(110));
    assert_eq!(hold(&secret, &user("ann"), &sightings, None, at(110)), None);
    // Were the record removed now, the next holder would start a new period.
    assert!(still_needed(&secret, &sightings, at(110)).is_some_and(|record| record.refused.is_some()));
}

#[test]
fn a_thousand_holders_cost_nine_writes_and_one_entry() {
    let (mut secret, mut writes) = (secret("", &[]), 0);
    for index in 0..1000 {
        if let Some(record) = Record::of(&secret).with_holder(holder(&format!("a{index}"), 0)) {
            store(&mut secret, Some(&record));
            writes += 1;
        }
    }
    let [entry] = &Record::of(&secret).holders[..] else { panic!("not one entry") };
    assert!(writes == 9 && entry.covers(&app("a0", None)), "{writes} {entry:?}");

    let sightings = seen(entry.clone(), Some(vec![app("a0", Some(0))]));
    let words =
        |held: &Meta| hold(held, &user("ann"), &sightings, None, at(20)).map(|it| (it.needed_by, it.finalizers.len()));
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
    let hold = Hold { needed_by: String::new(), finalizers: Vec::new(), since: at(0), until: at(1800) };
    let end = |start: i64| (0..10).fold(start, |now, _| now + i64::from(hold.retry_seconds(at(now))));
    assert!(end(10) >= 120, "{}", end(10));
    assert_eq!(end(600), 610);
    assert_eq!([0, 4, 10].map(|second| hold.wait(at(second)).as_secs()), [10, 6, 0]);
}

fn needs_of(metadata: &str, propagation: Option<Propagation>, requester: &str) -> Option<Needs> {
    let spec = "{serviceAccountName: tenant, secretRef: {name: near}, adminSecretRef: {name: far, namespace: other}}";
    let object: Value =
        parse(&format!("{{apiVersion: example.com/v1, metadata: {{name: a, {metadata}}}, spec: {spec}}}"));
    Needs::of(&GroupKind::new("example.com", "App"), &object, propagation, &user(requester), at(0))
}

#[test]
fn an_object_needs_what_it_names_in_its_own_namespace() {
    let name = |namespace: &str, name: &str| (namespace.to_owned(), name.to_owned());
    let managed = r#"managedFields: [{manager: operator, fieldsV1: {f:metadata: {f:finalizers: {'v:"x"': {}}}}},
        {manager: collector, fieldsV1: {f:metadata: {f:finalizers: {'v:"orphan"': {}}}}}, {manager: pruner}]"#;
    let needs = needs_of(&format!("namespace: team, finalizers: [x, orphan], {managed}"), None, "ann").unwrap();
    assert_eq!((needs.secrets, needs.accounts), ([name("team", "near")].into(), [name("team", "tenant")].into()));
    assert_eq!((needs.holder.managers, needs.holder.accounts), (vec!["operator".to_owned()], vec![TENANT.to_owned()]));
    assert!(needs_of("namespace: team, finalizers: [x]", None, TENANT).unwrap().holder.accounts.is_empty());
    assert_eq!(needs_of("finalizers: [x]", None, "ann").unwrap().secrets, [name("other", "far")].into());
    assert!(needs_of("namespace: team, finalizers: [orphan]", None, "ann").is_none());

    for (finalizers, propagation, expected) in [
        ("x", Some(Propagation::Foreground), true),
        ("x, foregroundDeletion", None, true),
        ("x, foregroundDeletion", Some(Propagation::Background), false),
        ("x", None, false),
    ] {
        let needs = needs_of(&format!("namespace: team, finalizers: [{finalizers}]"), propagation, "ann");
        assert_eq!(needs.unwrap().owned_secrets, expected, "{finalizers} {propagation:?}");
    }
}

#[test]
fn a_binding_is_an_accounts_own_by_name_or_by_its_namespaces_group() {
    for (namespace, subject, expected) in [
        ("team", "{kind: ServiceAccount, name: tenant}", true),
        ("other", "{kind: ServiceAccount, name: tenant}", false),
        ("other", "{kind: ServiceAccount, name: tenant, namespace: team}", true),
        ("team", "{kind: User, name: 'system:serviceaccount:team:tenant'}", true),
        ("team", "{kind: User, name: tenant}", false),
        ("team", "{kind: Group, name: 'system:serviceaccounts:team'}", true),
        ("team", "{kind: Group, name: 'system:serviceaccounts'}", false),
    ] {
        let binding = parse(&format!("{{metadata: {{namespace: {namespace}}}, subjects: [{subject}]}}"));
        assert_eq!(needs::binds(&binding, &("team".into(), "tenant".into())), expected, "{subject} in {namespace}");
    }
}

#[test]
fn holds_reach_the_namespaces_that_are_chosen_and_not_going() {
    for (fields, expected) in [
        ("name: default", [true, false, false, false]),
        ("name: a, labels: {orderly.dev/teardown: enabled}", [true, true, false, false]),
        ("name: a, labels: {orderly.dev/teardown: skip}", [false; 4]),
        ("name: a, labels: {orderly.dev/draining: 'true'}", [false; 4]),
        ("name: a, deletionTimestamp: '2026-01-01T00:00:00Z'", [false; 4]),
        ("name: kube-system", [false; 4]),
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
