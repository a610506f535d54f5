//! What a plan, and the warnings of a DELETE, say would be destroyed, stranded and left.

use super::super::hook::Hook;
use super::super::releases::chart;
use super::*;

/// `Kind/name` of each entry of one part.
pub fn part(plan: &Value, name: &str) -> Vec<String> {
    plan.items(&format!("/{name}")).iter().map(|it| format!("{}/{}", it.text("/kind"), it.text("/name"))).collect()
}

/// The warnings of a dry run, once the server knows a new kind and has the time to read it.
fn previewed(api: &Api, target: &str) -> String {
    let said = eventually("there are warnings", || {
        let said = api.kubectl(format!("delete {target} --dry-run=server")).output().stderr;
        if said.contains("for the reasons") { Ok(said) } else { Err(said) }
    });
    assert!(said.lines().count() <= 5, "{said}");
    said
}

/// An operator in `home` with a CRD of its own, and `Database/main` in `team` with a claim and a disk.
struct Served {
    home: Namespace,
    team: Namespace,
    crd: String,
}

impl Served {
    fn new() -> Self {
        let (home, team) = (shared().namespace("operator"), shared().namespace("team"));
        let group = format!("{home}.example.com");
        shared().install_crds(&[crd(&format!("{group}/v1"), "Database")]);
        home.make("serviceaccount/operator");
        home.make_with("deployment/operator", running_as("operator"));
        home.make_with(
            &format!("clusterrole/{home}"),
            json!({"rules": [{"apiGroups": [group], "resources": ["*"], "verbs": ["*"]}]}),
        );
        let subjects = json!([{"kind": "ServiceAccount", "name": "operator", "namespace": home.name}]);
        let binding = json!({"roleRef": {"kind": "ClusterRole", "name": home.name}, "subjects": subjects});
        home.make_with(&format!("clusterrolebinding/{home}"), binding);
        let database = team.finalized(&format!("database.{group}/main"));
        team.create(merged(super::super::disks::claim(&team), owned_by(&database)));
        super::super::disks::provision(&team, "Delete");
        Self { home, team, crd: format!("databases.{group}") }
    }
}

#[test]
fn an_operators_namespace_or_deployment_strands_what_it_serves_elsewhere() {
    let Served { home, team, .. } = Served::new();
    let reader = format!("{home}-reader");
    home.within("").grant(&reader, "get,list", "*");

    for target in [&home.name, "deployment/operator", "deploy operator", "serviceaccount/operator"] {
        let plan = home.as_user(&reader).orderly(format!("plan {target} -o json")).json();
        let entry = plan.items("/stranded").iter().find(|it| it.text("/namespace") == team.name);
        let entry = entry.unwrap_or_else(|| panic!("{target}: {plan:#}"));
        assert_mentions(entry.text("/why"), &["Deployment/operator", &format!("ClusterRoleBinding/{home}")]);
    }

    let said = home.orderly(format!("plan {home} --fail-on stranded")).fails(5, "1 object would be stranded").stdout;
    assert_mentions(&said, &["STRANDS", "Database/main", "LEAVES", &format!("ClusterRoleBinding/{home}")]);
    assert_mentions(
        &previewed(&home, &home.target()),
        &[&format!("strands Database/main in {team}"), &format!("orderly plan {home}")],
    );
    home.assert_spared(&["deployment/operator"]);
}

#[test]
fn a_crd_destroys_its_instances_their_dependents_and_their_disks() {
    let Served { home, team, crd } = Served::new();

    let plan = home.orderly(format!("plan crd/{crd} -o json")).json();

    let volume = format!("PersistentVolume/{team}");
    assert_eq!(part(&plan, "destroyed"), [&volume, "PersistentVolumeClaim/data", "Database/main"]);
    home.orderly(format!("plan crd/{crd} --fail-on data")).fails(5, "2 objects with data");
    let said = previewed(&home, &format!("crd/{crd}"));
    assert_mentions(&said, &[&format!("the data of PersistentVolumeClaim/data in {team}"), "Database/main"]);
}

#[test]
fn warnings_name_only_what_the_requester_may_list_and_a_plan_says_what_it_could_not_read() {
    let Served { home, team, crd } = Served::new();
    let user = format!("{home}-tenant");
    home.grant(&user, "*", "*");
    home.within("").grant(&user, "delete", "customresourcedefinitions");
    let tenant = home.as_user(&user);

    for target in [home.target(), format!("customresourcedefinition/{crd}")] {
        let reply = tenant.try_delete_with(&target, "dryRun: [All]");
        reply.ok();
        assert!(!reply.warnings().concat().contains(&team.name), "{:?}", reply.warnings());
    }

    let plan = tenant.orderly("plan deployment/operator -o json").json();
    assert_eq!(plan["complete"], false);
    assert_mentions(&plan["notes"].to_string(), &["cannot be listed"]);
    tenant.orderly("plan deployment/operator --fail-on stranded").fails(5, "cannot be listed");
}

#[test]
fn a_secret_and_a_claim_strand_what_names_them_and_long_lists_are_counted() {
    let ns = shared().namespace("impact");
    ns.make("secret/key");
    ns.make("secret/unused");
    for number in 0..12 {
        ns.make_with(&format!("widget/w{number}"), "spec: {secretRef: {name: key}}");
    }
    ns.create(super::super::disks::claim(&ns));
    super::super::disks::provision(&ns, "Retain");
    ns.make_with(
        "statefulset/db",
        "spec: {template: {spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}}}",
    );

    assert_mentions(&ns.orderly("plan secret/key").ok(), &["12 Widgets", "Secret/key"]);
    assert!(!ns.orderly("plan secret/unused").ok().contains("STRANDS"));
    ns.make_with("gadget/scaler", "spec: {scaleTargetRef: {name: web}}");
    ns.make("deployment/web");
    assert_eq!(part(&ns.orderly("plan deploy/web -o json").json(), "stranded"), ["Gadget/scaler"]);
    let plan = ns.orderly("plan pvc/data -o json").json();
    assert_eq!(part(&plan, "stranded"), ["StatefulSet/db"]);
    assert_eq!(part(&plan, "left"), [format!("PersistentVolume/{ns}")]);
}

#[test]
fn an_installer_destroys_what_it_installed_unless_it_does_not_prune() {
    let (ns, production) = (shared().namespace("impact"), shared().namespace("production"));
    production.make_with("secret/generated", owned_by(&production.make("configmap/data")));
    let inventory = json!({"status": {"inventory": {"entries": [{"id": format!("{production}_data__ConfigMap")}]}}});
    let resources = json!([{"kind": "ConfigMap", "version": "v1", "namespace": production.name, "name": "data"}]);
    ns.finalized_with("kustomization/pruning", "spec: {prune: true}");
    ns.finalized_with("kustomization/keeping", "spec: {prune: false}");
    ns.make_with("application/cascading", with_finalizers(&["resources-finalizer.argocd.argoproj.io"]));
    ns.make("application/plain");
    for name in ["pruning", "keeping"] {
        ns.patch(&format!("kustomization/{name}/status"), &inventory);
    }
    for name in ["cascading", "plain"] {
        let target = format!("application/{name}");
        ns.patch(&target, "spec: {destination: {server: 'https://kubernetes.default.svc'}}");
        ns.patch(&format!("{target}/status"), json!({"status": {"resources": resources}}));
    }

    for (target, count) in [
        ("kustomization/pruning", 2),
        ("kustomization/keeping", 0),
        ("application/cascading", 2),
        ("application/plain", 0),
    ] {
        let plan = ns.orderly(format!("plan {target} -o json")).json();
        assert_eq!(part(&plan, "destroyed"), ["ConfigMap/data", "Secret/generated"][..count], "{target}");
    }
}

#[test]
fn a_charts_output_leaves_the_webhook_that_calls_its_service() {
    let ns = shared().namespace("impact");
    let chart = chart(&[ns.object("service/uninstalled"), ns.object("configmap/a")]);
    ns.helm("install db").arg(&chart).ok();
    let _hook = Hook::dead(&ns, "left.example.com", "CREATE gizmos");

    let plan = ns.orderly("plan -f - -o json").stdin(ns.helm("template db").arg(&chart).ok()).json();

    assert_eq!(plan["left"][0]["harm"], "cluster", "{plan:#}");
    assert_mentions(plan.text("/left/0/why"), &["Service/uninstalled"]);
    ns.assert_spared(&["configmap/a"]);
}
