//! Tables for the order of a drain, for how it ends, and for what a person may do to its record.

use std::sync::Arc;

use serde_json::{Value, json};

use super::step::namespace::step;
use super::step::record;
use super::update::validate_update;
use super::{Evidence, Failures, Inventory, Observed, Plan, creation};
use crate::api::fixtures::{at, parse};
use crate::api::{Abandoned, GroupKind, Item, Labels, Meta, Phase, Resource, Teardown, TeardownStatus, Unlisted, User};
use crate::relations::{Policies, Policy, transform};

/// `Kind/name`, then words: `!` has a finalizer, `!NAME` this one, `<name` is owned, `@N` is in a wave; then `{spec}`.
/// The kind may be `Kind.group`. `-` marks it as being deleted, and `+` as created after the drain began.
pub fn item(line: &str) -> Item {
    item_under(line, &Policies::default())
}

fn item_under(line: &str, policies: &Policies) -> Item {
    let (words, spec) = line.find('{').map_or((line, "{}"), |start| line.split_at(start));
    let mut words = words.split_whitespace();
    let (kind, name) = words.next().unwrap().split_once('/').unwrap();
    let (kind, group) = kind.split_once('.').unwrap_or((kind, "x.io"));
    let api_version = match kind {
        "Secret" | "ConfigMap" | "Service" | "Pod" | "PersistentVolumeClaim" | "Namespace" => "v1".to_owned(),
        "Deployment" | "ReplicaSet" | "StatefulSet" => "apps/v1".to_owned(),
        "Job" | "CronJob" => "batch/v1".to_owned(),
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1".to_owned(),
        "Role" => "rbac.authorization.k8s.io/v1".to_owned(),
        "Lease" => "coordination.k8s.io/v1".to_owned(),
        "HelmRelease" => "helm.toolkit.fluxcd.io/v2".to_owned(),
        _ => format!("{group}/v1"),
    };
    let mut meta = json!({"name": name, "uid": name, "namespace": "team", "creationTimestamp": at(-60)});
    let (mut finalizers, mut owners) = (Vec::new(), Vec::new());
    for word in words {
        match word.split_at(1) {
            ("!", "") => finalizers.push("x.io/cleanup"),
            ("!", finalizer) => finalizers.push(finalizer),
            ("<", owner) => owners.push(json!({"uid": owner})),
            ("-", _) => meta["deletionTimestamp"] = json!(at(0)),
            ("+", _) => meta["creationTimestamp"] = json!(at(0)),
            (_, wave) => meta["annotations"] = json!({"orderly.dev/teardown-wave": wave}),
        }
    }
    (meta["finalizers"], meta["ownerReferences"]) = (json!(finalizers), json!(owners));
    let resource = Arc::new(Resource::new(&api_version, kind, &format!("{}s", kind.to_lowercase()), true));
    transform::whole(&resource, json!({"metadata": meta, "spec": parse::<Value>(spec)}), policies).unwrap()
}

/// `<A>` in a spec is short for that kind of `x.io`.
pub fn policies(specs: &[&str]) -> Policies {
    let expand = |spec: &str| {
        ["A", "B", "C", "*"].iter().fold(spec.to_owned(), |spec, kind| {
            spec.replace(&format!("<{kind}>"), &format!("{{group: x.io, kind: '{kind}'}}"))
        })
    };
    let objects: Vec<Value> =
        specs.iter().map(|spec| json!({"metadata": {"name": "p"}, "spec": parse::<Value>(&expand(spec))})).collect();
    let policies = Policies::select(&objects, &Labels::new());
    assert_eq!(policies.broken, [""; 0]);
    policies
}

fn inventory(lines: &str) -> Inventory {
    inventory_under(lines, &Policies::default())
}

pub fn inventory_under(lines: &str, policies: &Policies) -> Inventory {
    Inventory { items: lines.split(';').map(|line| item_under(line, policies)).collect(), ..Inventory::default() }
}

/// Names, with `>` between stages.
fn order(lines: &str, specs: &[&str]) -> String {
    let policies = policies(specs);
    let inventory = inventory_under(lines, &policies);
    let plan = Plan::new(&inventory, &policies);
    let names = |stage: &[super::order::plan::Planned<'_>]| {
        stage.iter().map(|place| place.item.meta.name.clone()).collect::<Vec<_>>().join(" ")
    };
    plan.stages().map(names).collect::<Vec<_>>().join(" > ")
}

#[test]
fn only_the_topmost_objects_with_third_party_finalizers_are_drained() {
    for (lines, expected) in [
        ("A/a; Secret/s", ""),
        ("Pod/p !; PersistentVolumeClaim/c !; Service/s !service.kubernetes.io/load-balancer-cleanup", ""),
        ("Service/s !service.kubernetes.io/add-on", "s"),
        ("A/owner; B/child ! <owner", "child"),
        ("A/top !; B/middle <top; C/bottom ! <middle", "top"),
        ("A/a ! <b; B/b ! <a", "a b"),
    ] {
        assert_eq!(order(lines, &[]), expected, "{lines}");
    }
}

#[test]
fn what_others_may_need_goes_later() {
    let lines = "Secret/credential !; Service/built-in !; HelmRelease/installer !; A/in-use !in-use.crossplane.io;
        A/runs !; Deployment/d <runs; A/keeps !; Secret/s <keeps; A/plain !";
    assert_eq!(order(lines, &[]), "plain > keeps > runs > in-use > installer > built-in > credential");
}

#[test]
fn the_one_that_refers_goes_first() {
    for (lines, expected) in [
        ("A/a !; B/b ! {deep: [{aRef: {name: a}}]}", "b > a"),
        ("A/a !; B/b ! {targetRefs: [{name: a}]}", "b > a"),
        ("A/a !; B/b ! {aRef: {name: a, namespace: other}}", "a b"),
        ("A/a !; B/b ! {sourceRef: {name: a, kind: C}}", "a b"),
        ("A/a !; B/b ! {secretRef: {name: a}}", "a b"),
        ("A/a !; HelmRelease/h ! {aRef: {name: a}}; B/b !", "b > h > a"),
        ("A/a !; Secret/s <a; B/b !; Deployment/d <b; C/c ! <b {secretRef: {name: s}}", "b > a"),
        ("A/a ! {bRef: {name: b}}; B/b ! {aRef: {name: a}}; C/c ! {aRef: {name: a}}", "c > a b"),
    ] {
        assert_eq!(order(lines, &[]), expected, "{lines}");
    }
}

#[test]
fn a_stronger_order_overrules_a_weaker_one_and_leaves_the_rest_of_it() {
    let waves = "{waves: [[<A>], [<B>], [<C>]]}";
    let reference = "{references: [{from: <C>, path: spec.uses, to: <A>, toPath: spec.alias}]}";
    for (lines, specs, expected) in [
        ("A/a ! @1; B/b ! @-1; C/c !", vec![waves], "b > c > a"),
        ("A/a ! {xRef: {name: a2}}; A/a2 !; B/b ! {aRef: {name: a}}", vec![waves], "a > a2 > b"),
        ("A/a !; A/a2 !; B/b !; C/c ! {uses: a}", vec![waves, reference], "a2 > b > c > a"),
        ("A/a ! {alias: x}; A/x ! {alias: z}; C/c ! {uses: [x]}", vec![reference], "x c > a"),
        ("A/a !; B/b !; C/c !", vec!["{waves: [[<C>], [<B>]]}", "{waves: [[<B>], [<A>]]}"], "c > b > a"),
        ("A/a !; B/b !", vec!["{waves: [[<A>], [<B>]]}", "{waves: [[<B>], [<A>]]}"], "a b"),
    ] {
        assert_eq!(order(lines, &specs), expected, "{lines}");
    }
}

#[test]
fn policies_reach_owned_and_unfinalized_objects_but_no_wildcard_takes_credentials() {
    for (lines, spec, expected) in [
        ("A/a; B/b; Secret/s", "{waves: [[<B>], [<*>]]}", "b > a"),
        ("C/parent !; A/a ! <parent; B/b ! <parent", "{waves: [[<A>], [<B>]]}", "a > b > parent"),
        ("A/a !; Secret/s; B/b", "{waves: [[{group: '*', kind: '*'}], [{group: '', kind: '*'}]]}", "a"),
        ("A/a !; B/b !; Secret/s !", "{waves: [[{group: '*', kind: '*'}], [<B>]]}", "a > b > s"),
        ("A/a !; Secret/s !", "{waves: [[{group: '', kind: Secret}], [<A>]]}", "s > a"),
        ("A/a !; C/c {uses: a}", "{references: [{from: <C>, path: spec.uses, to: <A>}]}", "c > a"),
    ] {
        assert_eq!(order(lines, &[spec]), expected, "{lines}");
    }
}

#[test]
fn the_plan_says_why_and_what_waits_behind() {
    let inventory = inventory("A/a ! {bRef: {name: b}}; B/b !; C/c ! @soon; Secret/s !");
    let plan = Plan::new(&inventory, &Policies::default());
    assert_eq!(plan.planned[2].why, "after A/a, which refers to it in bRef");
    assert_eq!(plan.behind(&plan.planned[0]).iter().map(ToString::to_string).collect::<Vec<_>>(), ["B/b", "Secret/s"]);
    assert_eq!(plan.behind(&plan.planned[1]).len(), 1);
    assert!(plan.notes[0].contains("not a whole number"));
}

#[test]
fn of_several_policies_the_longest_time_wins() {
    let combined = policies(&["{blockedAfter: 1s, handOverAfter: 2h}", "{blockedAfter: 9s}"]);
    let times = [combined.blocked_after(), combined.evict_after(), combined.hand_over_after().unwrap()];
    assert_eq!(times.map(|time| time.as_secs()), [9, 600, 7200]);
}

#[test]
fn a_policy_that_can_never_work_is_refused() {
    for (spec, expected) in [
        ("{wave: []}", "spec.wave: unknown field"),
        ("{waves: [[{group: x.io/v1, kind: A}]]}", "spec.waves[0][0].group"),
        ("{waves: [[{kind: A}], [{kind: A}]]}", "spec.waves[1][0]: is listed twice"),
        (
            "{references: [{from: {kind: Secret}, path: data.a, to: {kind: A}}]}",
            "the fields of a Secret are never read",
        ),
        ("{staleFinalizers: [kubernetes.io/pvc-protection]}", "Kubernetes' own finalizers"),
        ("{evictAfter: 0s}", "spec.evictAfter: must be at least 1s"),
    ] {
        let problems = Policy::compile(&json!({"spec": parse::<Value>(spec)})).unwrap_err().to_string();
        assert!(problems.contains(expected), "{problems}");
    }
}

#[test]
fn an_edit_of_the_record_is_stamped_or_refused() {
    let edited = |patch: &str, base: &Teardown| {
        let mut object = json!(base);
        json_patch::merge(&mut object, &parse(patch));
        serde_json::from_value::<Teardown>(object).unwrap()
    };
    let fresh = Teardown::of(&Meta::default(), Some(User::default()), at(0));
    let annotated = |value: &str| format!("{{metadata: {{annotations: {{orderly.dev/abandon: '{value}'}}}}}}");
    for (before, patch, expected) in [
        ("{}", annotated("T").as_str(), Ok(vec!["me"])),
        ("{}", &annotated("false"), Ok(vec![])),
        ("{}", &annotated("yes"), Err("must be true or false")),
        (&annotated("true"), "{metadata: {labels: {a: b}}}", Ok(vec![])),
        ("{}", "{spec: {abandon: [{reason: r, by: forged}]}}", Ok(vec!["me"])),
        (
            "{spec: {abandon: [{reason: r, by: first}]}}",
            "{spec: {abandon: [{reason: r}, {reason: s}]}}",
            Ok(vec!["first", "me"]),
        ),
        ("{spec: {abandon: [{reason: r, by: first}]}}", "{spec: {abandon: []}}", Err("not changed or removed")),
        ("{}", "{spec: {abandon: [{reason: ' '}]}}", Err("say why")),
        ("{}", "{spec: {abandon: [{reason: r, finalizer: orphan}]}}", Err("Kubernetes' own")),
        ("{spec: {action: Cancel}}", "{spec: {action: HandOver}}", Err("was cancelled")),
        ("{status: {phase: Terminating}}", "{spec: {action: Cancel}}", Err("too late")),
    ] {
        let old = edited(before, &fresh);
        let result = validate_update(&old, &edited(patch, &old), "me", true);
        match (&result, expected) {
            (Ok(spec), Ok(names)) => {
                assert_eq!(spec.abandon.iter().flat_map(|entry| &entry.by).collect::<Vec<_>>(), names, "{patch}");
            }
            (Err(why), Err(words)) => assert!(why.contains(words), "{why}"),
            _ => panic!("{patch}: {result:?}"),
        }
    }
}

#[test]
fn a_deletion_is_recorded_only_once_it_is_seen_and_then_cannot_be_undone() {
    let before = inventory("A/a !; Secret/gone !; Secret/refused !");
    let mut status = TeardownStatus::default();
    record::announce(&mut status, before.items.iter());
    record::settle(&mut status, &inventory("Secret/refused !"), None, false);
    let is_refused = |group, kind, name| {
        let object = Meta { name: String::from(name), ..Meta::default() };
        creation::verdict(&status, &GroupKind::new(group, kind), &object, false) != creation::Verdict::Allow
    };
    assert!(is_refused("x.io", "A", "another") && is_refused("", "Secret", "gone"));
    assert!(!is_refused("", "Secret", "refused") && !is_refused("", "Secret", "new") && !is_refused("x.io", "B", "a"));
}

#[test]
fn a_delete_that_arrives_late_is_still_recorded_and_counted_once() {
    let (mut status, waiting) = (TeardownStatus::default(), inventory("A/late !"));
    for _ in 0..2 {
        assert_eq!(record::announce(&mut status, waiting.items.iter()).len(), 1);
        record::settle(&mut status, &waiting, None, true);
    }
    record::settle(&mut status, &Inventory::default(), None, true);
    assert_eq!((status.deleted[0].count, status.deleting.len()), (1, 0));
}

#[test]
fn the_record_stays_small_however_much_is_abandoned_and_its_count_stays_true() {
    let mut status = TeardownStatus::default();
    for number in 0..3000 {
        let (name, finalizers) = (format!("{number:0>253}"), vec!["x.io/cleanup".to_owned()]);
        let (api_version, kind, by, reason) = ("x.io/v1".into(), "A".into(), "me".into(), "r".repeat(400));
        let entry = Abandoned {
            namespace: None,
            api_version,
            kind,
            name,
            uid: number.to_string(),
            finalizers,
            by,
            reason,
            removed: true,
            by_hand: false,
        };
        assert!(record::record_abandoned(&mut status, entry));
    }
    assert_eq!((status.abandoned_count, status.abandoned.len(), status.abandoned_earlier[0].count), (3000, 500, 2500));
    assert!(json!(status).to_string().len() < 700 << 10);
}

#[test]
fn a_kind_that_cannot_be_listed_at_the_end_is_residue_only_if_that_lasts() {
    let mut teardown = Teardown::of(&Meta::default(), Some(User::default()), at(0));
    let status = teardown.status.insert(TeardownStatus::default());
    (status.phase, status.released_at, status.remaining) = (Phase::Terminating, Some(at(0)), 1);
    let failure = Unlisted { resource: item("A/a").resource, error: crate::api::error::Error::Impossible("500") };
    let mut failures = Failures::default();
    failures.note(&failure.resource.qualified(), "500", false, at(10));

    for (unlisted, now, expected) in [
        (vec![failure.clone()], 11, Phase::Terminating),
        (vec![], 12, Phase::Completed),
        (vec![failure], 130, Phase::CompletedWithResidue),
    ] {
        let observed = Observed {
            teardown: &teardown,
            namespace: None,
            inventory: Some(&Inventory { failures: unlisted, ..Inventory::default() }),
            policies: &Policies::default(),
            failures: &failures,
            evidence: &Evidence::default(),
            operators: None,
            now: at(now),
        };
        assert_eq!(step(&observed).status.phase, expected, "at {now}");
    }
}
