//! The Dask operator, from its own chart. Only the running operator removes a `DaskCluster`'s finalizer.

use std::{fs, path::Path};

use super::{kubelet::Container, software::python, *};
use crate::support::cases::clickhouse;

const MANIFEST: &str = include_str!("daskcluster.yaml");
const CLUSTER: &str = "daskcluster/jobs";
/// Selects what the operator makes for it.
const PARTS: &str = "dask.org/cluster-name=jobs";

/// The chart in the Python package. Its CRDs are installed once, since Helm runs would race for them.
static CHART: LazyLock<String> = LazyLock::new(|| {
    let script = "import sysconfig; print(sysconfig.get_path('purelib'))";
    let packages = python(cluster()).args(["-c", script]).ok();
    let chart = format!("{}/dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator", packages.trim());
    let files = fs::read_dir(format!("{chart}/crds")).unwrap();
    let crds: Vec<_> = files.map(|file| yaml(&fs::read_to_string(file.unwrap().path()).unwrap())).collect();
    cluster().install_crds(&crds);
    chart
});

/// A chart that holds a `DaskCluster`, and depends on the operator's.
fn umbrella_chart() -> String {
    let chart = clickhouse::chart(&[yaml(MANIFEST)]);
    let dependencies = Path::new(&chart).join("charts");
    fs::create_dir(&dependencies).unwrap();
    Run::new("cp").arg("-R").arg(&*CHART).arg(dependencies).ok();
    chart
}

/// Installs a release named as the namespace. `values` is the path to the operator's values.
fn install(ns: &Namespace, chart: &str, values: &str) -> Container {
    // The account's name also names the cluster-wide RBAC. Each operator keeps to its own namespace.
    let settings =
        ["fullnameOverride=operator", &format!("serviceAccount.name={ns}"), &format!("kopfArgs={{--namespace={ns}}}")]
            .map(|setting| format!("--set={values}{setting}"));
    ns.helm(format!("install {ns} --skip-crds")).arg(chart).args(settings).ok();
    // The kit turns on OwnerReferencesPermissionEnforcement, for which the chart has no rights.
    let account = format!("system:serviceaccount:{ns}:{ns}");
    ns.grant(&account, "update", "daskclusters/finalizers,daskworkergroups/finalizers");
    Container::start(ns, "operator", |pod, args| {
        // The image's entry point. The probe's fixed port cannot be shared.
        let operator = python(pod).line("-m kopf run -m dask_kubernetes.operator.controller");
        operator.args(args.into_iter().filter(|arg| !arg.starts_with("--liveness")))
    })
}

fn wait_provisioned(ns: &Namespace, operator: &Container) {
    operator.process.wait_until("the cluster has its finalizer, a scheduler and a worker", || {
        !ns.get(CLUSTER).finalizers().is_empty() && ns.select("deployment", PARTS).len() == 2
    });
}

/// The operator's chart as it is, and a `DaskCluster` that is no part of the release.
fn install_apart(ns: &Namespace) -> Container {
    let operator = install(ns, &CHART, "");
    ns.create(MANIFEST);
    wait_provisioned(ns, &operator);
    operator
}

/// Where Kubernetes does not wait for Pods first, the operator races with the deletion of everything else.
fn deletes_pods_first() -> bool {
    let version = cluster().request("GET", "/version", &Value::Null).ok();
    version.text("/minor").parse::<u32>().unwrap() >= 33
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn a_cluster_in_the_operators_release_goes_with_its_scheduler_and_workers() {
    beside_plain("dask", |ns, has_orderly| {
        let operator = install(ns, &umbrella_chart(), "dask-kubernetes-operator.");
        wait_provisioned(ns, &operator);

        ns.helm(format!("uninstall {ns}")).ok();

        operator.wait_killed();
        assert_uninstalled(ns, CLUSTER, has_orderly);
        let left = || ["deployment", "service", "daskworkergroup"].map(|kind| ns.list(kind).len());
        if has_orderly {
            eventually("its parts are collected", || left() == [0, 0, 0]);
        } else {
            assert_eq!(left(), [2, 1, 1]);
        }
    });
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn a_namespace_with_the_operator_and_a_cluster_goes() {
    beside_plain("dask", |ns, has_orderly| {
        let operator = install_apart(ns);

        ns.kubectl(format!("delete namespace {ns} --wait=false")).ok();

        operator.wait_killed();
        if has_orderly {
            wait_drained(ns);
        } else if deletes_pods_first() {
            wait_stuck(ns, CLUSTER);
            unstick(ns, CLUSTER);
        } else {
            ns.wait_gone("deployment/operator");
        }
    });
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn a_cluster_outside_the_release_is_kept_as_in_plain_kubernetes() {
    beside_plain("dask", |ns, _| {
        let operator = install_apart(ns);

        ns.helm(format!("uninstall {ns}")).ok();

        operator.wait_killed();
        assert!(!ns.get(CLUSTER).is_deleting() && release_phases(ns).is_empty());
        assert_eq!(ns.select("deployment", PARTS).len(), 2);
    });
}
