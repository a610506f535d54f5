//! The smaller presets, and what no preset may do.

use std::fs;

use super::kit::*;
use crate::support::*;

#[test]
fn trivys_secret_is_adopted_without_a_conflict_and_collected_if_its_job_never_comes() {
    let ns = shared().namespace("trivy");
    ns.quick_preset("trivy-operator", "2s");
    let names = |hash: &str| {
        [format!("secret/scan-vulnerabilityreport-{hash}-regcred"), format!("job/scan-vulnerabilityreport-{hash}")]
    };

    // The operator updates what its create returned, and does not retry.
    let [secret, job] = names("5d7f9c");
    let created = ns.make(&secret);
    let job = ns.make(&job);
    consistently(secs(1), "a new object is left alone while it settles", || ns.get(&secret) == created);
    ns.try_replace(merged(created, json!({"metadata": {"ownerReferences": [job.reference()]}}))).ok();

    let [not_updated, its_job] = names("6b8c4d");
    ns.make(&not_updated);
    ns.make(&its_job);
    ns.collect_control(&names("7c9d5f")[0]);
    ns.wait_owned(&not_updated, "Job/scan-vulnerabilityreport-6b8c4d");

    ns.delete(&job.id());
    ns.delete(&its_job);
    eventually("both go with their Jobs", || ns.names("secret").is_empty());
}

#[test]
fn a_declared_owner_is_spelled_as_kubectl_spells_it() {
    let ns = shared().namespace("declared");
    ns.quick_preset("declared-owner", "1s");
    ns.make_with("deployment/web", "spec: {replicas: 0}");
    ns.make("widget/w");
    let declare = |target: &str, owner: &str| {
        ns.make_with(target, json!({"metadata": {"annotations": {"orderly.dev/owner": owner}}}))
    };

    for spelling in ["deployment", "deploy", "Deployment", "deployments.apps", "deployments.v1.apps"] {
        assert_eq!(declare(&unique("secret/s"), &format!("{spelling}/web")).owners(), ["Deployment/web"], "{spelling}");
    }
    assert_eq!(declare("configmap/c", "widget/w").owners(), ["Widget/w"]);
    for (name, owner) in
        [("itself", "secret/itself"), ("late", "widget/late"), ("malformed", "web"), ("misspelt", "deployment/wbe")]
    {
        assert_eq!(declare(&format!("secret/{name}"), owner).owners(), NONE, "{owner}");
    }
    ns.make("widget/late");
    ns.wait_owned("secret/late", "Widget/late");

    ns.delete("deployment/web");
    eventually("its Secrets are gone", || ns.names("secret") == ["itself", "late", "malformed", "misspelt"]);
    ns.wait_verdict("secret/misspelt", KEPT_FOR_GOOD);
    assert_eq!(ns.get("secret/itself").owners(), NONE);
}

#[test]
fn a_replica_of_an_issued_secret_stays_where_there_is_no_certificate() {
    let (home, away) = (shared().namespace("issuing"), shared().namespace("replicated"));
    home.quick_preset("cert-manager", "1s");
    let rule = away.quick_preset("cert-manager", "1s").remove(0);
    home.make_with("certificate/ca", "spec: {secretName: ca}");
    let issued = "metadata: {annotations: {cert-manager.io/certificate-name: ca}, labels: {controller.cert-manager.io/fao: 'true'}}";
    away.create(copy_of(&home.make_with("secret/ca", issued)));

    home.delete("certificate/ca");
    home.wait_gone("secret/ca");
    away.wait_counts(&rule, "{ownerless: 1, collected: 0}");
    away.wait_verdict("secret/ca", KEPT_FOR_GOOD);
}

#[test]
fn a_claim_goes_with_its_operators_object_only_by_a_rule_that_names_the_kind() {
    for entry in fs::read_dir(repository("manifests/presets")).unwrap() {
        let path = entry.unwrap().path();
        for document in fs::read_to_string(&path).unwrap().documents() {
            let kinds = document.items("/spec/match/kinds");
            assert!(kinds.iter().all(|kind| !kind.text("/kind").starts_with("PersistentVolume")), "{}", path.display());
        }
    }

    let ns = shared().namespace("claims");
    let owner = "{object: {apiVersion: kafka.strimzi.io/v1, kind: Kafka, name: '$(label:strimzi.io/cluster)'}}";
    let labelled = "metadata: {labels: {strimzi.io/cluster: k}}";
    ns.make("kafka/k");
    ns.rule(secrets(&[owner], "{}"));
    assert_eq!(ns.make_with("pvc/data-0", labelled).owners(), NONE);

    ns.rule(secrets(&[owner], "match: {kinds: [{apiVersion: v1, kind: PersistentVolumeClaim}]}"));
    ns.wait_owned("pvc/data-0", "Kafka/k");
    ns.delete("kafka/k");
    ns.wait_gone("pvc/data-0");
}

#[test]
fn the_helm_preset_is_ready_without_flux() {
    let cluster = Setup::default().install(&Cluster::tailored("no-flux", &[], "", ""));
    for rule in preset("helm-hooks").documents() {
        cluster.apply(&rule);
        let stored = cluster.wait_for(&rule.id(), |rule| rule.condition("Ready").is_object());
        assert_eq!(stored.condition("Ready")["status"], "True", "{stored}");
        assert_eq!(cluster.replica().count("orderly_rule_ready", &format!("rule={}", rule.name())), 1);
    }
}
