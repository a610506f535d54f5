//! Objects that users have stored must parse without loss, and mean the same, in every later version.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::documents;
use crate::api::fixtures::mapper;
use crate::api::policy::TeardownPolicy;
use crate::api::release_teardown::ReleaseTeardown;
use crate::api::rule::OwnershipRule;
use crate::api::{GroupKind, HeldDeletion, Meta, Teardown};
use crate::drain::decide::uninstall::waiting::ClientCheck;
use crate::holds::decide::Record;
use crate::ownership::decide::evaluate;
use crate::ownership::decide::fixtures::rule_set;
use crate::ownership::decide::saved::{self, Saved};
use crate::ownership::decide::{Action, Decision, Environment, OwnerState, OwnershipAnnotations, RuleSet};
use crate::relations::helm::Uninstaller;
use crate::server::check::check;

const RULES: &str = include_str!("../../tests/stored/rules.yaml");

fn objects(file: &str) -> Vec<Value> {
    documents::read(file.as_bytes()).unwrap().into_iter().map(|document| document.object).collect()
}

/// Later versions may add fields, but may neither lose nor change one.
fn opens_whole<T: DeserializeOwned + Serialize>(file: &str) -> T {
    let stored = objects(file).remove(0);
    let typed: T = serde_json::from_value(stored.clone()).unwrap();
    let changes = json_patch::diff(&stored, &json!(typed)).0;
    assert!(changes.iter().all(|change| matches!(change, json_patch::PatchOperation::Add(_))), "{changes:?}");
    typed
}

#[test]
fn rules_and_policies_open_whole_and_are_valid() {
    let policy: TeardownPolicy = opens_whole(include_str!("../../tests/stored/policy.yaml"));
    assert_eq!(check(&json!(opens_whole::<OwnershipRule>(RULES))).err(), None);
    assert_eq!(check(&json!(policy)).err(), None);
}

#[test]
fn a_teardown_opens_whole_and_is_found_under_its_name() {
    let teardown: Teardown = opens_whole(include_str!("../../tests/stored/teardown.yaml"));
    let namespace = Meta { name: "shop".into(), uid: teardown.spec.namespace.uid.clone(), ..Meta::default() };
    assert_eq!(Teardown::name_for(&namespace), teardown.name());
}

#[test]
fn a_reference_is_still_ours_and_a_clock_still_runs() {
    let stored: Vec<Meta> =
        serde_json::from_value(json!(objects(include_str!("../../tests/stored/annotations.yaml")))).unwrap();
    assert_eq!(OwnershipAnnotations::of(&stored[0]).attached(&stored[0]).unwrap().owner.uid, "j1");

    let (kind, namespace) =
        (GroupKind::new("", "Secret"), Meta { labels: [("tier".into(), "tenant".into())].into(), ..Meta::default() });
    let (rules, mapper) = (RuleSet::new(objects(RULES).iter().map(RuleSet::entry).collect()), mapper());
    let env = Environment { namespace: Some(&namespace), ..Environment::new("own", &rules, &mapper) };
    let mut dependent = env.dependent(&kind, &stored[1]);
    let decision = loop {
        match evaluate(&dependent, "2026-12-01T10:00:30Z".parse().unwrap()) {
            Ok(evaluation) => break evaluation.decision,
            Err(query) => dependent.answers.push((*query, OwnerState::Absent)),
        }
    };
    assert_eq!(decision.due.unwrap().to_string(), "2026-12-01T10:01:30Z");
}

#[test]
fn the_fields_of_the_second_schema_revision_open_whole() {
    let rule: OwnershipRule = opens_whole(include_str!("../../tests/stored/rules-where.yaml"));
    assert_eq!(check(&json!(rule)).err(), None);
    opens_whole::<Teardown>(include_str!("../../tests/stored/teardown-propagation.yaml"));

    let stored: Vec<Meta> =
        serde_json::from_value(json!(objects(include_str!("../../tests/stored/annotations-custom-owner.yaml"))))
            .unwrap();
    let [annotated, stripped, tracked] = [0, 1, 2].map(|index| OwnershipAnnotations::of(&stored[index]));
    assert!(annotated.attached(&stored[0]).is_some_and(|record| record.created.is_some() && record.named));
    assert_eq!(stripped.attached(&stored[1]).unwrap().owner.uid, "c1");
    assert_eq!(tracked.tracking.unwrap().owner.unwrap().kind, "Certificate");
}

#[test]
fn the_fields_of_uninstalls_and_controls_open_whole() {
    opens_whole::<TeardownPolicy>(include_str!("../../tests/stored/policy-controls.yaml"));
    let file = include_str!("../../tests/stored/release-teardown.yaml");
    opens_whole::<ReleaseTeardown>(file);
    let teardown = serde_json::from_value::<Teardown>(objects(file).remove(0)).unwrap();
    let (labels, uid) = ([("name".to_owned(), "db".to_owned())].into(), teardown.spec.release.clone().unwrap().uid);
    let record = Meta { namespace: "shop".to_owned(), labels, uid, ..Meta::default() };
    assert_eq!(Teardown::name_for_release(&record), teardown.name());
}

#[test]
fn the_fields_of_widening_open_whole() {
    let policy: TeardownPolicy = opens_whole(include_str!("../../tests/stored/policy-widen.yaml"));
    assert_eq!(check(&json!(policy)).err(), None);
    opens_whole::<Teardown>(include_str!("../../tests/stored/teardown-widened.yaml"));
}

#[test]
fn a_saved_copy_can_still_be_restored() {
    let file = include_str!("../../tests/stored/saved-copy.yaml");
    assert_eq!(check(&json!(opens_whole::<OwnershipRule>(file))).err(), None);
    let copy = objects(file).remove(1);
    let record = Saved::of(&Meta::of(&copy).unwrap()).unwrap();
    let restored = saved::unpack(&record, &serde_json::from_value(copy).unwrap()).unwrap();
    assert_eq!(
        (&restored["metadata"]["name"], &restored["data"]),
        (&json!("web-tls"), &json!({"key": "bm90IGEgcmVhbCBvbmU="}))
    );
}

/// What a rule that collects all ownerless Secrets makes of each, at this time and with nothing else in the cluster.
fn decisions(file: &str, now: &str) -> Vec<Decision> {
    let owner = "{object: {apiVersion: batch/v1, kind: Job, name: $(name)}}";
    let spec = format!("{{match: {{kinds: [SECRET]}}, owners: [{owner}], collect: {{neverOwnedFor: 1h}}}}");
    let (rules, mapper, kind) = (rule_set(&[&spec]), mapper(), GroupKind::new("", "Secret"));
    let decide = |object: &Meta| {
        let env = Environment::new("own", &rules, &mapper);
        let mut dependent = env.dependent(&kind, object);
        loop {
            match evaluate(&dependent, now.parse().unwrap()) {
                Ok(evaluation) => break evaluation.decision,
                Err(query) => dependent.answers.push((*query, OwnerState::Absent)),
            }
        }
    };
    serde_json::from_value::<Vec<Meta>>(json!(objects(file))).unwrap().iter().map(decide).collect()
}

#[test]
fn orphans_and_copies_are_still_kept() {
    let found = decisions(include_str!("../../tests/stored/annotations-given-up.yaml"), "2027-12-01T10:00:00Z");
    assert_eq!(found.into_iter().map(|it| (it.action, it.due)).collect::<Vec<_>>(), vec![(Action::Nothing, None); 3]);
}

#[test]
fn an_object_that_outlived_its_owner_keeps_its_clock() {
    let found = decisions(include_str!("../../tests/stored/annotations-outlived.yaml"), "2026-12-01T10:00:30Z");
    let due: Vec<_> = found.iter().map(|decision| decision.due.unwrap().to_string()).collect();
    assert_eq!(due, ["2026-12-01T10:01:00Z", "2026-12-01T10:01:30Z"]);
}

#[test]
fn what_the_released_server_wrote_opens_whole() {
    opens_whole::<Teardown>(include_str!("../../tests/stored/aef21ea-teardown.yaml"));
    opens_whole::<ReleaseTeardown>(include_str!("../../tests/stored/aef21ea-release-teardown.yaml"));

    let secrets = objects(include_str!("../../tests/stored/aef21ea-secrets.yaml"));
    let [held, linked] = [0, 1].map(|index| Meta::of(&secrets[index]).unwrap());
    let record = Record::of(&held);
    assert_eq!((&*record.holders[0].name, &*record.refused.unwrap().by), ("app", "admin"));
    assert_eq!(OwnershipAnnotations::of(&linked).attached(&linked).unwrap().owner.name, "owner");
}

#[test]
fn a_held_delete_and_a_paused_uninstall_open_whole() {
    opens_whole::<HeldDeletion>(include_str!("../../tests/stored/held-deletion.yaml"));
    opens_whole::<HeldDeletion>(include_str!("../../tests/stored/held-deletion-generation.yaml"));
    let file = include_str!("../../tests/stored/release-teardown-paused.yaml");
    opens_whole::<ReleaseTeardown>(file);

    let stored = objects(file);
    let teardown: Teardown = serde_json::from_value(stored[0].clone()).unwrap();
    assert!(matches!(ClientCheck::of(&teardown), Some(ClientCheck::Asked(_))));
    assert_eq!(Uninstaller::of(&Meta::of(&stored[1]).unwrap()).unwrap().by, "ann");
}
