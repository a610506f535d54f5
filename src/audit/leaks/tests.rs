//! What is a family, and what is not.

use super::families;
use super::fixtures::World;

const NONE: [&str; 0] = [];
const LIVE: &str = "orders users billing";
const ALL: &str = "orders users billing legacy trial";

fn databases() -> World {
    World::default().with("Database/{}", LIVE, "")
}

#[test]
fn a_name_a_label_or_an_annotation_leads_to_the_owner() {
    for (objects, fields, name) in [
        ("Secret/{}-creds", "", "database-creds-secrets"),
        ("Secret/pg.{}", "", "database-pg-secrets"),
        ("ConfigMap/pg-{}-init", "", "database-pg-init-configmaps"),
        ("ServiceAccount/{}-backup", "", "database-backup-serviceaccounts"),
        ("Secret/x{}", "metadata: {labels: {example.com/for: '{}'}}", "database-secrets"),
        ("Secret/x{}", "metadata: {annotations: {source: '{}'}}", "database-secrets"),
    ] {
        assert_eq!(databases().with(objects, ALL, fields).found(), [format!("{name}: 3 tied, 2 leaked")], "{objects}");
    }
    let random = "orders-x7k2p users-bq9zt billing-m4wvd billing-zz5kf legacy-c8hjn orders-token";
    assert_eq!(databases().with("Secret/{}", random, "").found(), ["database-secrets: 4 tied, 1 leaked"]);
}

#[test]
fn coincidences_and_conventions_are_no_family() {
    let apps = "api web shop cart mail auth search blog";
    let world = || World::default().with("Deployment/{}", apps, "").with("Service/{}", apps, "");
    let mut everywhere = World::default();
    for namespace in ["dev", "test", "stage", "prod"] {
        everywhere.add(namespace, "Deployment", "api", serde_json::json!({}));
        everywhere.add(namespace, "Secret", "api-root-ca", serde_json::json!({}));
    }
    for (why, world) in
        [
            ("one", world().with("Secret/{}-root-ca", "api vault mesh", "")),
            ("one in each namespace", everywhere),
            ("a few of many", world().with("Secret/{}-tls", "api web shop wildcard legacy", "")),
            ("the same name", world().with("Secret/{}", apps, "")),
            ("a number", world().with("Secret/{}-2", apps, "")),
            ("no separator", world().with("Secret/{}server", apps, "")),
            (
                "the app label",
                world().with("Secret/x{}", apps, "metadata: {labels: {app: '{}', app.kubernetes.io/instance: '{}'}}"),
            ),
            ("a team", databases().with("Secret/x{}", LIVE, "metadata: {labels: {example.com/team: '{}'}}")),
            ("an account", world().with("ServiceAccount/{}-sa", apps, "")),
            (
                "a node",
                World::default().with("Node/{}", LIVE, "").with("Secret/x{}", LIVE, "metadata: {labels: {node: '{}'}}"),
            ),
            (
                "older than its owner",
                World::default()
                    .with("Database/{}", LIVE, "metadata: {creationTimestamp: '2026-01-01T00:00:00Z'}")
                    .with("Secret/{}-creds", LIVE, "metadata: {creationTimestamp: '2025-01-01T00:00:00Z'}"),
            ),
        ]
    {
        assert_eq!(world.found(), NONE, "{why}");
    }
}

#[test]
fn a_small_family_among_other_workloads_needs_a_sign_that_a_program_made_it() {
    let world =
        || World::default().with("Deployment/{}", "orders users billing api web mail search pr-101 pr-102 pr-103", "");
    let made = "metadata: {labels: {app.kubernetes.io/managed-by: mesh}}";
    for (world, found) in [
        (world().with("Secret/{}-envoy", ALL, ""), None),
        (world().with("Secret/{}-envoy", ALL, made), Some("deployment-envoy-secrets")),
        (world().with("Secret/x{}", ALL, "metadata: {labels: {acme.io/owner: '{}'}}"), Some("deployment-secrets")),
        (world().with("Secret/pr-{}-url", "101 102 103 7 9", ""), Some("deployment-url-secrets")),
    ] {
        assert_eq!(world.found(), Vec::from_iter(found.map(|name| format!("{name}: 3 tied, 2 leaked"))));
    }
    let two = World::default().with("Widget/{}", "orders users", "").with("Secret/pg-{}", ALL, made);
    assert_eq!(two.found(), ["widget-pg-secrets: 2 tied, 3 leaked"]);
    let qualified = |world: World, name: &str| {
        world.with("Secret/x{}", name, &format!("metadata: {{annotations: {{a.io/source: ns/{name}}}}}"))
    };
    assert_eq!(ALL.split(' ').fold(databases(), qualified).found(), ["database-secrets: 3 tied, 2 leaked"]);
}

#[test]
fn what_people_number_or_programs_find_by_label_is_no_leak() {
    let apps = || World::default().with("Deployment/{}", "blue green api", "");
    for world in [
        apps().with("Secret/backup-key-{}", "2022 2023 2024 2025", ""),
        apps().with(
            "Secret/key-{}",
            "x7k2p bq9zt m4wvd",
            "metadata: {labels: {sealedsecrets.bitnami.com/sealed-secrets-key: active}}",
        ),
        apps().with("ConfigMap/x{}", "blue green production staging", "metadata: {labels: {deployment: '{}'}}"),
        apps().with("Secret/x{}", "blue green api", "metadata: {labels: {acme.io/used-by: '{}'}}"),
    ] {
        assert_eq!(world.found(), NONE);
    }
    let by_hand = serde_json::json!({"metadata": {"managedFields": [{"manager": "kubectl-create"}]}});
    let mut world = databases().with("Secret/{}-conn", ALL, "metadata: {managedFields: [{manager: kubectl-create}]}");
    world.add("other", "Secret", "stripe-conn", by_hand);
    assert_eq!(world.found(), ["database-conn-secrets: 3 tied, 2 leaked"]);
}

#[test]
fn what_a_tool_manages_is_neither_a_leak_nor_tied() {
    for metadata in [
        "labels: {app.kubernetes.io/managed-by: Helm}, annotations: {meta.helm.sh/release-name: r}",
        "labels: {kustomize.toolkit.fluxcd.io/name: apps}",
        "managedFields: [{manager: argocd-controller}]",
        "annotations: {orderly.dev/keep: 'true'}",
    ] {
        let world = databases().with("Database/{}", "shop", "").with("Secret/{}-creds", ALL, "");
        let world = world.with("Secret/{}-creds", "shop old", &format!("metadata: {{{metadata}}}"));
        assert_eq!(world.found(), ["database-creds-secrets: 3 tied, 2 leaked"], "{metadata}");
    }
}

#[test]
fn a_look_alike_without_the_familys_label_is_not_tied() {
    let world = databases().with("Secret/{}-creds", ALL, "metadata: {labels: {made-by: pg}}");
    let world = world.with("Database/{}", "shop", "").with("Secret/{}-creds", "shop smtp", "");
    assert_eq!(world.found(), ["database-creds-secrets: 3 tied, 2 leaked"]);
}

#[test]
fn what_is_in_use_or_has_its_owner_elsewhere_has_not_leaked() {
    let world = || databases().with("Secret/{}-creds", ALL, "");
    let mut elsewhere = world().with("Secret/{}-creds", "far", "metadata: {labels: {home: other}}");
    elsewhere.add("other", "Database", "far", serde_json::json!({}));
    for (world, leaked) in [
        (world().with("Pod/{}", "p", "spec: {volumes: [{secret: {secretName: legacy-creds}}]}"), 1),
        (world().with("Widget/{}", "w", "spec: {password: {from: legacy-creds}}"), 1),
        (world().with("Tenant/{}", "t", "spec: {secret: legacy-creds}"), 1),
        (elsewhere, 2),
    ] {
        assert_eq!(world.found(), [format!("database-creds-secrets: 3 tied, {leaked} leaked")]);
    }
}

#[test]
fn a_run_is_preferred_to_its_pipeline_and_needs_no_survivor() {
    let labels = |pipeline: &str| {
        format!("metadata: {{labels: {{tekton.dev/pipelineRun: '{{}}', tekton.dev/pipeline: {pipeline}}}}}")
    };
    let world = World::default().with("Pipeline/{}", "build test", "");
    let world = world.with("Secret/x{}", "a b c", &labels("build")).with("Secret/x{}", "d e", &labels("test"));
    assert_eq!(world.found(), ["pipelinerun-secrets: 0 tied, 5 leaked"]);
}

#[test]
fn a_pile_of_generated_names_gets_a_rule_only_if_some_are_mounted() {
    let hashes = "2bc4df5ghk 6mt7bc8df9 g2h4k5m6t7 b8c9d2f4g5";
    let world =
        || World::default().with("ConfigMap/web-config-{}", hashes, "").with("ConfigMap/web-config-{}", "base", "");
    assert_eq!(world().found(), ["web-config-configmaps: 0 tied, 4 leaked"]);
    let mounted = world().with("Deployment/{}", "web", "spec: {volumes: [{configMap: {name: web-config-2bc4df5ghk}}]}");
    assert_eq!(mounted.found(), ["web-config-configmaps: 4 tied, 3 leaked"]);
    let letters = World::default().with("Secret/pac-gitauth-{}", "aqwezr poiuyt xkcdzw mnabvc lkejhg uytrew", "");
    assert_eq!(letters.found(), ["pac-gitauth-secrets: 0 tied, 6 leaked"]);
    let words = World::default().with("ConfigMap/dashboard-{}", "nodes proxy redis kafka mongo istio", "");
    assert_eq!(words.found(), NONE);
}

#[test]
fn nothing_is_called_gone_or_unused_if_it_could_not_be_listed() {
    let world =
        World::default().with("Secret/x{}", ALL, "metadata: {annotations: {cert-manager.io/certificate-name: '{}'}}");
    let world = world.with("Secret/token-{}", "x7k2p bq9zt m4wvd", "");
    assert_eq!(families(&world.survey(&[])).len(), 2);
    assert_eq!(families(&world.survey(&["Certificate", "Pod"])).len(), 0);
}

#[test]
fn what_a_known_field_names_is_in_use() {
    use crate::api::{Meta, Resource, fixtures::mapper};
    use crate::relations::tests::{examples, user};

    for (resource, spec) in examples() {
        for (api_version, kind) in [("v1", "Pod"), ("x.io/v1", "User")] {
            let (mut survey, body) = (super::Survey::default(), user(&spec));
            let meta = Meta::of(&body).unwrap();
            survey.note(&Resource::new(api_version, kind, "users", true).into(), &meta, &body, false, &mapper());
            survey.note(&resource, &Meta { name: "it".into(), ..meta }, &serde_json::Value::Null, false, &mapper());
            assert!(survey.is_in_use(&survey.objects[1]), "{kind} {spec}");
        }
    }
}
