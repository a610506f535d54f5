use std::collections::HashSet;
use std::io::Write;

use data_encoding::BASE64;
use serde_json::{Value, json};

use super::waiting::{Verdict, verdict};
use super::*;
use crate::api::fixtures::{at, parse};
use crate::api::{Meta, User, keys};
use crate::drain::decide::cascade::{self, Guard};
use crate::drain::decide::tests::item;
use crate::drain::decide::{Evidence, Failures};
use crate::relations::helm::manifest::Manifest;
use crate::relations::helm::{self, State};

fn config_map(record: &Value) -> Value {
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(record.to_string().as_bytes()).unwrap();
    let writes =
        json!([{"time": at(0), "fieldsV1": {"f:data": {}}}, {"time": at(500), "fieldsV1": {"f:metadata": {}}}]);
    json!({"metadata": {"managedFields": writes}, "data": {"release": BASE64.encode(&zipped.finish().unwrap())}})
}

fn listed(manifest: &str) -> Result<Vec<String>, &'static str> {
    let manifest = Manifest::decode(&config_map(&json!({"namespace": "home", "manifest": manifest})), false)?;
    Ok(manifest.listed.iter().map(|it| format!("{}/{}/{}", it.namespace, it.kind.kind, it.name)).collect())
}

#[test]
fn a_manifest_lists_what_helm_deletes() {
    let secret =
        |name: &str, more: &str| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}, {more}}}}}");
    let keep = "annotations: {helm.sh/resource-policy: keep}";
    let list =
        |more: &str| format!("{{apiVersion: v1, kind: List, metadata: {{{more}}}, items: [{}]}}", secret("a", ""));
    for (manifest, expected) in [
        (format!("---\n# Source: a\n{}\n---\n# empty\n---\n\n", secret("a", "")), vec!["home/Secret/a"]),
        (
            format!("{}\r\n--- # b\r\n{}\r\n", secret("a", "namespace: x"), secret("b", "namespace: ''")),
            vec!["home/Secret/b", "x/Secret/a"],
        ),
        (secret("a", "annotations: {a: 1, b: null, a: [2]}"), vec!["home/Secret/a"]),
        (secret("a", "annotations: null"), vec!["home/Secret/a"]),
        (secret("a", keep), vec![]),
        (secret("a", "annotations: {helm.sh/resource-policy: delete}"), vec![]),
        (secret("a", "annotations: {helm.sh/hook: test}"), vec![]),
        (secret("a", "namespace: ../x"), vec![]),
        (list(""), vec!["home/Secret/a"]),
        (list(keep), vec![]),
        (String::new(), vec![]),
    ] {
        assert_eq!(listed(&manifest).unwrap(), expected, "{manifest}");
    }
    assert_eq!(listed("password: [hunter2"), Err("its record is corrupt"));
    let many: Vec<String> = (0..5001).map(|number| secret(&format!("s{number}"), "")).collect();
    assert!(listed(&many.join("\n---\n")).unwrap_err().contains("5,000"));
}

#[test]
fn only_the_moments_after_helms_write_and_its_hooks_count_as_an_uninstall() {
    for (run, now, expected) in [
        (json!({"phase": "", "started_at": ""}), 5, true),
        (json!({"phase": "Succeeded", "started_at": at(0)}), 5, true),
        (json!({"phase": "Running", "started_at": at(0)}), 5, false),
        (json!({"phase": "Failed", "started_at": at(1)}), 5, false),
        (json!({"phase": "Running", "started_at": at(-100)}), 5, true),
        (json!({}), 501, false),
    ] {
        let record = json!({"info": {"deleted": at(0)}, "hooks": [{"last_run": run}]});
        assert_eq!(Manifest::decode(&config_map(&record), false).unwrap().is_being_deleted(at(now)), expected, "{run}");
    }
}

#[test]
fn the_state_of_an_uninstall_is_that_of_the_newest_record() {
    let record = |uid, version, status| -> Meta {
        parse(&format!("{{uid: {uid}, labels: {{version: '{version}', status: {status}}}}}"))
    };
    for (records, expected) in [
        (vec![record("old", 9, "superseded"), record("own", 10, "uninstalling")], State::Uninstalling),
        (vec![record("own", 1, "uninstalling"), record("new", 2, "pending-rollback")], State::Superseded),
        (vec![record("own", 1, "deployed")], State::Superseded),
        (vec![record("own", 1, "uninstalled")], State::Uninstalled),
        (vec![record("namesake", 1, "uninstalling")], State::Uninstalled),
    ] {
        assert_eq!(helm::state("own", &records.iter().collect::<Vec<_>>()), expected);
    }
}

#[test]
fn an_object_belongs_only_to_a_record_that_it_points_to() {
    let names = "meta.helm.sh/release-name: db, meta.helm.sh/release-namespace: shop";
    let helm = "app.kubernetes.io/managed-by: Helm";
    for (annotations, labels, record_namespace, expected) in [
        (names.to_owned(), helm.to_owned(), "shop", true),
        (names.to_owned(), helm.to_owned(), "forger", false),
        (names.to_owned(), helm.replace("Helm", "kustomize"), "shop", false),
        (names.to_owned(), format!("{helm}, helm.toolkit.fluxcd.io/namespace: flux"), "flux", true),
        (format!("{names}, helm.sh/resource-policy: keep"), helm.to_owned(), "shop", false),
        (names.to_owned(), format!("{helm}, orderly.dev/teardown: skip"), "shop", false),
        (names.replace("db", "other"), helm.to_owned(), "shop", false),
    ] {
        let object = format!("{{annotations: {{{annotations}}}, labels: {{{labels}}}}}");
        let record: Meta = parse(&format!("{{namespace: {record_namespace}, labels: {{name: db}}}}"));
        assert_eq!(helm::agrees(&parse(&object), &record, "shop"), expected, "{object}");
    }
}

/// The names of what is deleted, when the drain has made no progress for this many seconds.
fn deleted(contents: &Contents, seconds: i64) -> Vec<&str> {
    deleted_by(Teardown::of_release(&Meta::default(), &Meta::default(), User::default(), at(0)), contents, seconds)
}

fn deleted_by(mut teardown: Teardown, contents: &Contents, seconds: i64) -> Vec<&str> {
    let (last_progress_at, fewest_remaining) = (Some(at(0)), Some(0));
    teardown.status = Some(TeardownStatus { fewest_remaining, last_progress_at, ..TeardownStatus::default() });
    let observed = Observed {
        teardown: &teardown,
        namespace: None,
        inventory: Some(&contents.inventory),
        policies: &Policies::default(),
        failures: &Failures::default(),
        evidence: &Evidence::default(),
        operators: None,
        now: at(seconds),
    };
    step(&observed, Some(contents), State::Uninstalling).delete.iter().map(|item| &*item.meta.name).collect()
}

fn within(namespace: &str, line: &str) -> Item {
    let mut item = item(line);
    item.meta.namespace = namespace.to_owned();
    item
}

#[test]
fn instances_go_in_order_and_their_crd_is_left_to_helm() {
    let mut contents = Contents::of(["CustomResourceDefinition/crd", "A/a ! - {bRef: {name: used}}"].map(item).into());
    contents.add_instances("crd", vec![item("B/used !"), item("B/idle !")], Some("team"), |_| Guard::None);
    assert_eq!(deleted(&contents, 1), ["idle"]);
    assert!(!contents.dispensable().contains("crd"));
}

#[test]
fn an_instance_elsewhere_goes_only_if_that_is_confirmed_and_nothing_guards_it() {
    for (namespace, others, is_confirmed, guard, goes, refuses) in [
        ("team", "Secret/s", false, Guard::None, true, false),
        ("team", "Secret/s", false, Guard::Exempt, false, false),
        ("team", "Secret/s", true, Guard::Protected, false, true),
        ("other", "Secret/s", false, Guard::None, false, true),
        ("", "Secret/s", false, Guard::None, false, true),
        ("other", "Namespace/other", false, Guard::None, true, false),
        ("other", "A/owner", false, Guard::None, true, false),
        ("other", "CustomResourceDefinition/second", false, Guard::None, true, false),
        ("other", "Secret/s", true, Guard::None, true, false),
        ("other", "Secret/s", true, Guard::Exempt, false, false),
        ("other", "Secret/s", true, Guard::Protected, false, true),
    ] {
        let mut crd = item("CustomResourceDefinition/crd");
        crd.meta.annotations.extend(is_confirmed.then(|| (keys::CASCADE.to_owned(), "true".to_owned())));
        let mut contents = Contents::of(vec![crd, item(others)]);
        contents.add_instances("crd", vec![within(namespace, "B/b ! <owner")], Some("team"), |_| guard);
        let found = (deleted(&contents, 1) == ["b"], cascade::refusal("it", &contents.cascades).is_some());
        assert_eq!(found, (goes, refuses), "in {namespace} beside {others}, {guard:?}");
    }
}

#[test]
fn a_namespace_goes_once_no_cleanup_can_need_it_or_nothing_else_moves() {
    let (operator, secret) = (within("home", "Deployment/operator"), within("home", "Secret/key"));
    for (others, at_once, at_last) in [
        (vec![item("A/a ! -")], "", "home"),
        (vec![item("A/a ! -"), operator.clone()], "", ""),
        (vec![item("A/a ! -"), secret], "", ""),
        (vec![item("A/a !x.io/in-use -"), operator.clone()], "home", "home"),
        (vec![item("Secret/s ! -")], "home", "home"),
        (vec![item("Deployment/d ! -"), operator], "", ""),
    ] {
        let mut contents = Contents::of([vec![item("Namespace/home")], others].concat());
        contents.add_namespaces(vec![("home".to_owned(), vec![within("home", "C/c !")])], true);
        assert_eq!([1, 600].map(|seconds| deleted(&contents, seconds).join(" ")), [at_once, at_last]);
    }
}

#[test]
fn a_stalled_file_drains_its_namespace_only_if_no_cleanup_elsewhere_could_need_that() {
    let (inside, secret) = (within("home", "A/in ! -"), within("home", "Secret/key"));
    for (others, expected) in [
        (vec![inside.clone(), secret.clone()], ["", "home", "home"]),
        (vec![inside.clone(), secret.clone(), item("A/out ! -")], ["", "", ""]),
        (vec![inside, secret.clone(), item("A/later ! @1")], ["", "", ""]),
        (vec![item("A/out ! -"), secret], ["", "", ""]),
        (vec![item("A/out ! -")], ["", "", ""]),
    ] {
        let mut contents = Contents::of([vec![item("Namespace/home")], others].concat());
        contents.add_namespaces(vec![("home".to_owned(), Vec::new())], false);
        let file = || Teardown::of(&Meta::default(), None, at(0));
        assert_eq!([29, 30, 600].map(|seconds| deleted_by(file(), &contents, seconds).join(" ")), expected);
    }
}

#[test]
fn the_cleanups_in_a_terminating_namespace_still_count() {
    let mut contents = Contents::of(["Namespace/guest -", "A/a ! -"].map(item).into());
    contents.add_namespaces(vec![("guest".to_owned(), vec![item("C/c ! -")])], true);
    assert_eq!(Plan::new(&contents.inventory, &Policies::default()).cleanups(), 2);
}

#[test]
fn a_dependent_is_still_awaited_when_the_owners_between_have_gone() {
    let mut contents = Contents::of(vec![item("A/a")]);
    contents.add_dependents(["B/b <a", "C/c ! <b", "C/other ! <x"].map(item).into(), |_, _| false);
    let seen: HashSet<&String> = contents.others().map(|item| &item.meta.uid).collect();
    let mut later = Contents::of(Vec::new());
    later.add_dependents(["C/c ! - <b", "C/other ! - <x"].map(item).into(), |owner, _| seen.contains(&owner.uid));
    assert_eq!(later.others().map(|item| &item.meta.name).collect::<Vec<_>>(), ["c"]);
}

#[test]
fn namespaces_follow_members_and_instances_but_precede_credentials() {
    let members = [
        "Secret/s !",
        "Namespace/guest",
        "Namespace/team",
        "CustomResourceDefinition/crd",
        "A/a !",
        "Deployment/operator",
    ];
    let mut contents = Contents::of(members.map(item).into());
    contents.add_instances("crd", vec![item("B/b !"), item("B/plain")], Some("team"), |_| Guard::None);
    contents.add_namespaces(vec![("guest".to_owned(), vec![item("C/c !")])], true);
    let plan = Plan::new(&contents.inventory, &Policies::default());
    let names = |stage: &Vec<&Item>| stage.iter().map(|item| item.meta.name.clone()).collect::<Vec<_>>().join(" ");
    assert_eq!(contents.stages(&plan).iter().map(names).collect::<Vec<_>>(), ["a b", "guest", "s"]);
}

#[test]
fn a_drain_is_worth_it_only_with_a_cleanup_and_something_that_it_could_need() {
    for (members, expected) in [
        (vec!["A/a !", "Secret/s"], true),
        (vec!["A/a ! {bRef: {name: b}}", "B/b !"], true),
        (vec!["A/a !", "A/b !"], false),
        (vec!["A/a !", "CustomResourceDefinition/crd", "Secret/s -"], false),
        (vec!["A/a", "Secret/s"], false),
        (vec!["Role/r !", "Secret/s !x.io/in-use", "Deployment/d"], false),
        (vec!["PersistentVolumeClaim/p !", "Deployment/d"], false),
    ] {
        let contents = Contents::of(members.iter().copied().map(item).collect());
        assert_eq!(
            contents.is_worth_draining(&Plan::new(&contents.inventory, &Policies::default())),
            expected,
            "{members:?}"
        );
    }
}

#[test]
fn helm_waits_only_until_the_limit_and_a_pause_does_not_count() {
    for (status, now, expected) in [
        ("{}", 1799, Verdict::Wait),
        ("{}", 1800, Verdict::Allow),
        (&format!("{{pausedAt: '{}'}}", at(5)), 9000, Verdict::Wait),
        (&format!("{{resumedAt: '{}'}}", at(9000)), 10_799, Verdict::Wait),
        (&format!("{{resumedAt: '{}'}}", at(9000)), 10_800, Verdict::Allow),
    ] {
        let mut teardown = Teardown::of_release(&Meta::default(), &Meta::default(), User::default(), at(0));
        teardown.status = Some(parse(status));
        let ends_at = ends_at(&teardown, &Policies::default());
        assert_eq!(verdict(&teardown, &Meta::default(), ends_at, at(now)), expected, "{status} at {now}");
    }
}

#[test]
fn abandoning_a_member_spares_its_namesake_in_another_namespace() {
    let entry: crate::api::teardown::Abandon = parse("{reason: gone, name: a, namespace: one}");
    assert_eq!(["one", "two"].map(|namespace| entry.covers(&within(namespace, "A/a !"), "x")), [true, false]);
}
