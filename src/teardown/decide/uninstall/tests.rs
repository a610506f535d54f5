use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::helm::{self, State};
use super::hold::{Verdict, verdict};
use super::manifest::Manifest;
use super::*;
use crate::api::fixtures::{at, parse};
use crate::api::{Meta, User};
use crate::teardown::decide::tests::item;

fn config_map(record: &Value) -> Value {
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(record.to_string().as_bytes()).unwrap();
    let writes =
        json!([{"time": at(0), "fieldsV1": {"f:data": {}}}, {"time": at(500), "fieldsV1": {"f:metadata": {}}}]);
    json!({"metadata": {"managedFields": writes}, "data": {"release": BASE64_STANDARD.encode(zipped.finish().unwrap())}})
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
    for (object, record_namespace, expected) in [
        (format!("annotations: {{{names}}}"), "shop", true),
        (format!("annotations: {{{names}}}"), "forger", false),
        (format!("annotations: {{{names}}}, labels: {{helm.toolkit.fluxcd.io/namespace: flux}}"), "flux", true),
        (format!("annotations: {{{names}, helm.sh/resource-policy: keep}}"), "shop", false),
        (format!("annotations: {{{names}}}, labels: {{orderly.dev/teardown: skip}}"), "shop", false),
        (format!("annotations: {{{}}}", names.replace("db", "other")), "shop", false),
    ] {
        let record: Meta = parse(&format!("{{namespace: {record_namespace}, labels: {{name: db}}}}"));
        assert_eq!(helm::agrees(&parse(&format!("{{{object}}}")), &record, "shop"), expected, "{object}");
    }
}

#[test]
fn crds_follow_members_and_namespaces_follow_both_but_precede_credentials() {
    let members = [
        "Secret/s !",
        "Namespace/guest",
        "Namespace/team",
        "CustomResourceDefinition/crd",
        "A/a !",
        "Deployment/operator",
    ];
    let mut contents = Contents::of(members.map(item).into());
    contents.add_instances("crd", vec![item("B/b !"), item("B/plain")]);
    contents.add_namespaces(vec![("guest".to_owned(), vec![item("C/c !")])]);
    let plan = Plan::new(&contents.inventory, &Policies::default());
    let names = |stage: &Vec<&Item>| stage.iter().map(|item| item.meta.name.clone()).collect::<Vec<_>>().join(" ");
    assert_eq!(contents.stages(&plan).iter().map(names).collect::<Vec<_>>(), ["a", "crd", "guest", "s"]);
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
fn people_and_the_requester_wait_but_only_until_the_limit() {
    let user = |name: &str| User { username: name.to_owned(), ..User::default() };
    let requester = "system:serviceaccount:flux-system:helm-controller";
    let teardown = Teardown::of_release(&Meta::default(), &Meta::default(), user(requester), at(0));
    let ends_at = ends_at(&teardown, &Policies::default());
    for (name, now, expected) in [
        (requester, 1799, Verdict::Wait),
        ("admin", 1, Verdict::Wait),
        (requester, 1800, Verdict::Allow),
        ("system:serviceaccount:shop:operator", 1, Verdict::Allow),
        ("system:kube-controller-manager", 1, Verdict::Allow),
    ] {
        assert_eq!(verdict(&teardown, &Meta::default(), &user(name), ends_at, at(now)), expected, "{name}");
    }
}
