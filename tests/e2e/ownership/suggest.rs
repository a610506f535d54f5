//! `orderly suggest`: from objects as real tools leave them, to rules that work.

use std::collections::BTreeMap;

use super::kit::*;
use crate::support::*;

/// The owner that the suggested rules give each object that has one, as `audit` previews them.
fn ties(ns: &Namespace, flags: &str) -> (BTreeMap<String, String>, String) {
    let text = ns.orderly(format!("suggest -n {ns} {flags}")).ok();
    let file = scratch_file("rules.yaml", &text);
    assert!(!orderly(format!("check '{file}'")).ok().contains("warning"), "{text}");
    for rule in text.as_str().documents() {
        assert!(rule["spec"]["mode"] == "Report" && rule["spec"]["collect"]["neverOwnedFor"].is_null(), "{rule:#}");
    }
    (previewed(ns, &format!("--rules '{file}'")), text)
}

fn previewed(ns: &Namespace, rules: &str) -> BTreeMap<String, String> {
    let report = ns.orderly(format!("audit -n {ns} {rules} -o json")).dir(repository("")).json();
    let tie = |row: &Value| {
        let owner = row.text("/why").strip_prefix("owned by ")?.split(';').next()?;
        Some((row.text("/name").to_owned(), owner.to_owned()))
    };
    report.items("/objects").iter().filter_map(tie).collect()
}

/// Fills the namespace as the five tools do, and gives the right owners.
fn five_cases(ns: &Namespace) -> BTreeMap<String, String> {
    let mut right = BTreeMap::new();
    for release in ["alpha", "beta", "gone"] {
        let is_live = release != "gone";
        for name in ["talos-ca", "talos-tls-cert"].map(|end| format!("{release}-{end}")) {
            ns.make_with(
                &format!("secret/{name}"),
                json!({"metadata": {"annotations": {"cert-manager.io/certificate-name": name}}}),
            );
            if is_live {
                ns.make_with(&format!("certificate/{name}"), json!({"spec": {"secretName": name}}));
                right.insert(name.clone(), format!("Certificate/{name}"));
            }
        }
        let marks =
            json!({"annotations": {"helm.sh/hook": "post-install"}, "labels": {"app.kubernetes.io/instance": release}});
        ns.make_with(&format!("job/{release}-oidc-bootstrap"), json!({"metadata": marks, "spec": {"suspend": true}}));
        if is_live {
            ns.make(&format!("helmrelease/{release}"));
            right.insert(format!("{release}-oidc-bootstrap"), format!("HelmRelease/{release}"));
        }
    }
    for (index, end) in ["x7k2p", "bq9zt", "m4wvd", "zz5kf", "c8hjn", "t6rrs", "w2ppl", "h5nnq"].iter().enumerate() {
        ns.make(&format!("secret/akv2k8s-runner-{end}"));
        if index < 3 {
            ns.make(&format!("pod/runner-{end}"));
            right.insert(format!("akv2k8s-runner-{end}"), format!("Pod/runner-{end}"));
        }
    }
    for id in [3, 17, 42, 108] {
        ns.make(&format!("secret/automation-1a2b3-image-pull-secret-{id}"));
    }
    ns.make_with("pod/automation-job-7", "spec: {imagePullSecrets: [{name: automation-1a2b3-image-pull-secret-17}]}");
    right.insert("automation-1a2b3-image-pull-secret-17".into(), "Pod/automation-job-7".into());

    // Vault and Hive leak nothing. Their credentials, and these, are bystanders.
    ns.make_with("vaultsecret/app", "spec: {authentication: {serviceAccount: {name: vault-login}}}");
    ns.make_with("clusterdeployment/prod", "spec: {platform: {aws: {credentialsSecretRef: {name: prod-aws-creds}}}}");
    ns.make_with("deployment/api", "spec: {replicas: 0}");
    for bystander in
        ["serviceaccount/vault-login", "secret/prod-aws-creds", "secret/api-root-ca", "secret/alpha-backup"]
    {
        ns.make(bystander);
    }
    right
}

#[test]
fn the_five_cases_get_their_presets_or_else_rules_of_their_own() {
    let ns = shared().namespace("five");
    let right = five_cases(&ns);

    let (found, text) = ties(&ns, "--no-presets");
    assert_eq!(found, right, "{text}");
    assert!(!text.contains("preset") && text.contains("akv2k8s-runner-bq9zt -> runner-bq9zt"), "{text}");

    // Presets are only named: the chart would refuse to install over a copy.
    let text = ns.orderly(format!("suggest -n {ns}")).ok();
    assert!(text.lines().all(|line| line.starts_with('#')), "{text}");
    let files: Vec<&str> = text.lines().filter_map(|line| Some(line.split_once("orderly audit ")?.1)).collect();
    assert_eq!(previewed(&ns, &files.join(" ")), right, "{text}");
    let values = scratch_file("values.yaml", text[text.find("#   presets:").unwrap()..].replace("#   ", ""));
    let chart = tool(
        Tool::Helm,
        format!("template orderly -n orderly-system --kube-version 1.34.0 --set image.repository=x -f '{values}'"),
    )
    .arg(repository("manifests/chart"))
    .ok();
    assert!(chart.contains("name: helm-hooks-plain") && chart.contains("name: cert-manager"));
    for preset in ["cert-manager", "helm-hooks", "akv2k8s", "awx", "hive", "vault-config-operator"] {
        assert!(text.contains(&format!("The preset {preset} ")), "{preset}: {text}");
    }
    ns.orderly(format!("suggest -n {ns} no-such-family")).fails(1, "there is no family");
}

#[test]
fn a_suggested_rule_deletes_a_member_with_its_owner_and_nothing_else() {
    let ns = shared().namespace("suggested");
    for name in ["orders", "users", "billing", "legacy"] {
        ns.make(&format!("secret/pg.{name}-creds"));
        if name != "legacy" {
            ns.make(&format!("gizmo/{name}"));
        }
    }
    ns.make("secret/orders-notes");
    let before = ns.list("secret");
    let (found, text) = ties(&ns, "");
    assert_eq!((found.len(), ns.list("secret")), (3, before), "{text}");

    ns.install_confined(merged(yaml(&text), "spec: {mode: Adopt, collect: {ownerGoneFor: 1s}}"));
    ns.wait_tracked("secret/pg.orders-creds");
    ns.delete("gizmo/orders");
    ns.wait_gone("secret/pg.orders-creds");
    assert_eq!(ns.names("secret"), ["orders-notes", "pg.billing-creds", "pg.legacy-creds", "pg.users-creds"]);
    assert!(ns.orderly(format!("suggest -n {ns}")).ok().contains("No rule to suggest"));
}
