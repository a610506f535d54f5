//! Hive: cleanup creates a Job, and some cloud resources cannot be deleted without a person.

use super::{hook::*, steps::*};
use crate::support::*;

const DEPROVISION: &str = "hive.openshift.io/deprovision";
const CLUSTER: &str = "clusterdeployment/prod";

/// A `ClusterDeployment` and its operator, which is done once the uninstall Job is complete.
pub fn provision(ns: &Namespace) -> Operator {
    ns.make("secret/aws");
    let spec = "spec: {platform: {aws: {credentialsSecretRef: {name: aws}}}}";
    ns.make_with(CLUSTER, merged(with_finalizers(&[DEPROVISION]), spec));
    ns.operator_for("clusterdeployment", DEPROVISION, |api, cluster| {
        let ensure = |target, fields| api.find(target).map_or_else(|| api.try_make_with(target, fields).result(), Ok);
        let deprovision = ensure("clusterdeprovision/prod", owned_by(cluster))?;
        ensure("serviceaccount/cluster-uninstaller", json!({}))?;
        let job = ensure("job/prod-uninstall", owned_by(&deprovision))?;
        api.try_get(&format!("secret/{}", cluster.text("/spec/platform/aws/credentialsSecretRef/name"))).check()?;
        if job.condition("Complete")["status"] == "True" { Ok(()) } else { Err("deprovisioning".into()) }
    })
}

fn annotate(ns: &Namespace, value: &str) -> Reply {
    ns.try_patch(&ns.teardown(), json!({"metadata": {"annotations": {"orderly.dev/abandon": value}}}))
}

#[test]
fn the_uninstall_job_is_created_and_runs_during_the_drain() {
    let ns = shared().namespace("hive");
    let operator = provision(&ns);

    let kubectl = ns.kubectl(format!("delete namespace {ns}")).spawn();

    ns.wait_for("job/prod-uninstall", |_| true);
    ns.assert_spared(&["secret/aws", "job/prod-uninstall"]);
    ns.finish_job("prod-uninstall");
    kubectl.wait().ok();
    assert_eq!(operator.cleaned(), ["ClusterDeployment/prod"]);
    ns.wait_phase("Completed");
}

#[test]
fn a_blocked_deprovision_is_listed_and_abandoning_it_leaves_a_true_record() {
    let ns = impatient_namespace("hive");
    let operator = provision(&ns);
    ns.start_teardown();
    let failure = json!({"type": "DeprovisionLaunchError", "status": "True", "message": "vpc-1 has dependencies"});
    ns.patch(&format!("{CLUSTER}/status"), json!({"status": {"conditions": [failure]}}));
    assert_eq!(ns.wait_blocked("ClusterDeployment/prod", "vpc-1 has dependencies")["finalizers"], json!([DEPROVISION]));

    for value in ["false", "0", "F"] {
        assert!(annotate(&ns, value).ok()["spec"]["abandon"].is_null(), "{value}");
    }
    for value in ["yes", "tRUE", ""] {
        annotate(&ns, value).denied(400);
    }
    ns.wait_reconciled();
    assert_eq!(ns.get(CLUSTER).finalizers(), [DEPROVISION]);

    let guard = Hook::judging(&ns, "UPDATE clusterdeployments", |_| Some("finalizers are protected"));
    annotate(&ns, "true").ok();
    ns.wait_blocked("ClusterDeployment/prod", "finalizers are protected");
    assert_eq!(ns.get(&ns.teardown())["status"]["abandoned"][0]["removed"], false);
    ns.assert_spared(&["secret/aws"]);

    drop(guard);
    let teardown = ns.wait_phase("CompletedWithResidue");
    assert_eq!(listed(&teardown, "abandoned"), ["ClusterDeployment/prod"]);
    let abandoned = &teardown["status"]["abandoned"][0];
    assert_eq!([&abandoned["by"], &abandoned["removed"]], [&json!("admin"), &json!(true)]);
    assert!(operator.cleaned().is_empty());
}

#[test]
fn the_preset_deletes_a_cluster_before_the_pools_that_refer_to_it() {
    let ns = shared().namespace("hive");
    ns.preset("hive");
    ns.finalized(CLUSTER);
    ns.finalized_with("machinepool/workers", "spec: {clusterDeploymentRef: {name: prod}}");

    ns.assert_drains_in_order(&[&[CLUSTER], &["machinepool/workers"]]);
}
