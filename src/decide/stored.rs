//! What users have stored must open whole, and mean the same, in every later version.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::documents;
use super::ownership::case::{Case, Setting};
use super::ownership::marks::Marks;
use super::ownership::question::Answer;
use super::ownership::rulebook::Rulebook;
use super::ownership::ruling::rule_on;
use crate::api::meta::{GroupKind, Meta};
use crate::api::policy::TeardownPolicy;
use crate::api::rule::OwnershipRule;
use crate::api::teardown::Teardown;

const RULES: &str = include_str!("../../tests/stored/rules.yaml");

fn objects(file: &str) -> Vec<Value> {
    documents::read(file.as_bytes()).unwrap()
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
    for object in [
        json!(opens_whole::<OwnershipRule>(RULES)),
        json!(opens_whole::<TeardownPolicy>(include_str!("../../tests/stored/policy.yaml"))),
    ] {
        assert_eq!(documents::check(&object).err(), None);
    }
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
    assert_eq!(Marks::of(&stored[0]).attached(&stored[0]).unwrap().uid, "j1");

    let (kind, namespace) =
        (GroupKind::new("", "Secret"), Meta { labels: [("tier".into(), "tenant".into())].into(), ..Meta::default() });
    let matched = Rulebook::new(objects(RULES).iter().map(Rulebook::entry).collect()).matching(&kind, &stored[1]);
    let mut case = Case::new(
        &kind,
        &stored[1],
        &matched,
        Setting { own_namespace: "own", namespace: Some(&namespace), requester: None },
    );
    let verdict = loop {
        match rule_on(&case, "2026-12-01T10:00:30Z".parse().unwrap()) {
            Ok(ruling) => break ruling.verdict,
            Err(question) => case.answers.push((*question, Answer::Absent)),
        }
    };
    assert_eq!(verdict.due.unwrap().to_string(), "2026-12-01T10:01:30Z");
}
