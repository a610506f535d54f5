//! Tables for the reasons that are given. The object was deleted at 08:00:00, which raised its generation to 2.

use serde_json::{Value, json};
use std::sync::Arc;

use super::operator;
use super::{Evidence, Symptoms, events, reason};
use crate::api::fixtures::{at, parse};
use crate::api::{GroupKind, Item, Meta};
use crate::drain::decide::tests::item;
use crate::relations::operators;
use crate::relations::rbac::{Account, Rbac};

const SILENT: &str = "its controller has not removed the finalizer, and reports no error; is it running?";

/// `BEFORE` and `AFTER` stand for times.
fn dated<T: serde::de::DeserializeOwned>(yaml: &str) -> T {
    parse(&yaml.replace("BEFORE", &format!("'{}'", at(-5))).replace("AFTER", &format!("'{}'", at(5))))
}

fn deleted(fields: &Value) -> (Item, Evidence) {
    let mut body = json!({"metadata": {
        "name": "a", "namespace": "team", "uid": "a", "generation": 2, "finalizers": ["x.io/cleanup"],
        "deletionTimestamp": at(0),
    }});
    json_patch::merge(&mut body, fields);
    let meta = Meta::of(&body).unwrap();
    let evidence = Evidence {
        objects: [("a".to_owned(), Symptoms::of(&GroupKind::default(), &meta, &body))].into(),
        ..Evidence::default()
    };
    (Item { meta, ..item("A/a") }, evidence)
}

fn reason_for(fields: &Value) -> String {
    let (item, evidence) = deleted(fields);
    reason(&item, None, &evidence, None)
}

#[test]
fn a_condition_from_before_the_deletion_is_not_its_cause() {
    let (current, undated) = ("Ready=False: m", "Ready=False: m (this may be from before the deletion)");
    for (condition, status, expected) in [
        ("lastTransitionTime: AFTER", "", current),
        ("lastTransitionTime: BEFORE", "", SILENT),
        ("lastTransitionTime: BEFORE, observedGeneration: 2", "", current),
        ("lastTransitionTime: BEFORE, observedGeneration: 1", "observedGeneration: 2", SILENT),
        ("lastTransitionTime: BEFORE, lastUpdateTime: AFTER", "", current),
        ("lastTransitionTime: BEFORE, lastProbeTime: AFTER", "", current),
        ("lastTransitionTime: BEFORE", "observedGeneration: 1", SILENT),
        ("lastTransitionTime: BEFORE", "observedGeneration: 2", undated),
        ("lastTransitionTime: AFTER, observedGeneration: 1", "", current),
        ("observedGeneration: 1", "", SILENT),
        ("lastTransitionTime: yesterday", "", undated),
        ("", "", undated),
    ] {
        let fields =
            format!("status: {{conditions: [{{type: Ready, status: 'False', message: m, {condition}}}], {status}}}");
        assert_eq!(reason_for(&dated(&fields)), expected, "{fields}");
    }
}

#[test]
fn a_current_condition_comes_before_a_graver_one_of_unknown_age() {
    let fields = dated(
        "status: {conditions: [
           {type: Failed, status: 'True', message: undated},
           {type: Stalled, status: 'True', message: old, lastTransitionTime: BEFORE},
           {type: Synced, status: 'False', reason: Busy, lastTransitionTime: AFTER},
           {type: Healthy, status: 'True', lastTransitionTime: AFTER}]}",
    );
    assert_eq!(reason_for(&fields), "Synced=False: Busy");
}

#[test]
fn an_event_counts_only_if_it_was_seen_since_the_deletion() {
    for (grace, times, expected) in [
        (0, "lastTimestamp: AFTER", "last warning: m"),
        (0, "lastTimestamp: BEFORE", SILENT),
        (0, "eventTime: BEFORE, series: {lastObservedTime: AFTER}", "last warning: m"),
        (30, "lastTimestamp: BEFORE", "last warning: m"),
    ] {
        let (item, mut evidence) = deleted(&json!({"metadata": {"deletionGracePeriodSeconds": grace}}));
        for fields in [&format!("message: m, {times}"), "message: older, lastTimestamp: '2020-01-01T00:00:00Z'"] {
            let event = dated(&format!("{{metadata: {{}}, involvedObject: {{uid: a}}, {fields}}}"));
            events::keep_latest(&mut evidence.warnings, event);
        }
        assert_eq!(reason(&item, None, &evidence, None), expected, "{times}");
    }
}

#[test]
fn no_error_is_claimed_only_of_an_object_that_was_read() {
    let (item, _) = deleted(&json!({}));
    assert!(reason(&item, None, &Evidence::default(), None).ends_with("could not be read"));
}

#[test]
fn a_failing_kopf_handler_of_the_deletion_is_named() {
    let failed = "kopf handler erase has failed 3 times: m";
    let progress = |fields: &str| parse::<Value>(&format!("{{retries: 3, message: m, {fields}}}"));
    for (key, fields, expected) in [
        ("kopf.zalando.org/erase", "purpose: delete, success: false", failed),
        ("kopf.zalando.org/erase", "purpose: delete, success: true", SILENT),
        ("kopf.zalando.org/erase", "purpose: create", SILENT),
        ("kopf.zalando.org/erase", "started: '2027-01-15T08:00:01.5'", failed),
        ("kopf.zalando.org/erase", "started: '2027-01-15T07:59:59.5+00:00'", SILENT),
        ("kopf.zalando.org/last-handled-configuration", "purpose: delete", SILENT),
        ("marked.example/erase", "purpose: delete", failed),
        ("other.example/erase", "purpose: delete", SILENT),
    ] {
        let annotations = json!({key: progress(fields).to_string(), "marked.example/kopf-managed": "yes"});
        assert_eq!(reason_for(&json!({"metadata": {"annotations": annotations}})), expected, "{key} {fields}");
    }
    assert_eq!(reason_for(&json!({"status": {"kopf": {"progress": {"erase": progress("purpose: delete")}}}})), failed);
}

#[test]
fn credentials_are_found_by_the_usual_names_of_fields() {
    for (spec, expected) in [
        ("{secretRef: {name: a}, deep: [{credentialsSecretRef: {name: b}}]}", "Secret team/a, Secret team/b"),
        ("{secretName: a, tls: {caSecretName: a}}", "Secret team/a"),
        ("{secretRef: a}", "Secret team/a"),
        ("{valueFrom: {secretKeyRef: {name: a, key: k}}}", "Secret team/a"),
        ("{imagePullSecrets: [{name: a}]}", "Secret team/a"),
        ("{valuesFrom: [{kind: Secret, name: a}, {kind: ConfigMap, name: b}]}", "Secret team/a"),
        ("{secretRef: {name: a, namespace: other}}", "Secret other/a"),
        ("{secretName: a, secretNamespace: other}", "Secret other/a"),
        ("{serviceAccountName: a}", "ServiceAccount team/a"),
        ("{authentication: {serviceAccount: {name: a}}}", "ServiceAccount team/a"),
        ("{secretRef: {name: a, optional: true}, volume: {secretName: b, optional: true}}", ""),
        ("{secretRef: {name: a, kind: VaultSecret}, secretStoreRef: {name: b}}", ""),
        ("{clientSecret: hunter2, secrets: [hunter2]}", ""),
        ("{secretName: ../a, secretRef: {name: a, namespace: A/b}, serviceAccountName: ''}", ""),
    ] {
        let (_, evidence) = deleted(&json!({"spec": parse::<Value>(spec)}));
        let found = evidence.objects["a"].named.iter().map(|named| &named.credential);
        let found: Vec<_> = found.map(|it| format!("{:?} {}/{}", it.kind, it.namespace, it.name)).collect();
        assert_eq!(found.join(", "), expected, "{spec}");
    }
}

#[test]
fn an_operator_is_a_service_account_whose_role_names_the_kind() {
    let own = "rules: [{apiGroups: [x.io], resources: [as], verbs: [patch]}]";
    let account = "{kind: ServiceAccount, name: op, namespace: system}";
    for (role, subject, expected) in [
        (own, account, Some("system/op")),
        ("rules: [{apiGroups: [x.io], resources: ['*'], verbs: ['*']}]", account, Some("system/op")),
        (own, "{kind: ServiceAccount, name: op}", Some("team/op")),
        (own, "{kind: User, name: 'system:serviceaccount:system:op'}", Some("system/op")),
        (own, "{kind: User, name: ann}", Some("")),
        (own, "{kind: Group, name: 'system:serviceaccounts:system'}", None),
        ("rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]", account, Some("")),
        ("rules: [{apiGroups: [x.io], resources: [as], verbs: [get]}]", account, Some("")),
        ("rules: [{apiGroups: [x.io], resources: [bs], verbs: [patch]}]", account, Some("")),
        (&format!("{own}, aggregationRule: {{}}"), account, Some("")),
        (&format!("{own}, metadata: {{name: r, namespace: team}}"), account, Some("")),
    ] {
        let mut fields: Value = parse("metadata: {name: r}");
        json_patch::merge(&mut fields, &parse(&format!("{{{role}}}")));
        let binding = format!(
            "{{metadata: {{namespace: team}}, roleRef: {{apiGroup: '', kind: ClusterRole, name: r}}, subjects: [{subject}]}}"
        );
        let rbac =
            Rbac { roles: vec![Arc::new(parse(&fields.to_string()))], bindings: vec![Arc::new(parse(&binding))] };
        let found = operators::by_roles(&item("A/a").resource, "team", &rbac);
        let names = found.map(|all| all.iter().map(|it| [&*it.namespace, &it.name].join("/")).collect::<String>());
        assert_eq!(names.as_deref(), expected, "{role} {subject}");
    }
}

#[test]
fn an_operator_is_down_only_if_none_of_its_accounts_has_a_running_pod() {
    let down = "its operator seems to be down: no running Pod has the ServiceAccount system/a, system/b";
    let crashing = "{phase: Running, containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}]}";
    for (statuses, expected) in [
        (vec![], down.to_owned()),
        (vec!["{phase: Pending}"], format!("{down} (Pod/p is Pending)")),
        (vec![crashing], format!("{down} (Pod/p is CrashLoopBackOff)")),
        (vec![crashing, "{phase: Running}"], SILENT.to_owned()),
    ] {
        let (item, mut evidence) = deleted(&json!({}));
        let [a, b] = ["a", "b"].map(|name| Account { namespace: "system".into(), name: name.into() });
        let pods: Vec<_> =
            statuses.iter().map(|it| parse(&format!("{{metadata: {{name: p}}, status: {it}}}"))).collect();
        evidence.operators.accounts.insert(item.kind().clone(), Some([a.clone(), b.clone()].into()));
        evidence.operators.idle.extend(
            operator::idle(a, vec![])
                .into_iter()
                .chain(operator::idle(b, pods.iter().map(operator::trouble).collect())),
        );
        assert_eq!(reason(&item, None, &evidence, None), expected);
    }
}
