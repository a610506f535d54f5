//! Karpenter's kinds are all cluster-scoped, and its controller runs in `kube-system`. A `NodePool` has no finalizer,
//! and owns `NodeClaim`s that do. An `EC2NodeClass` waits for the claims.

use std::collections::HashMap;

use super::*;

const TERMINATION: Duration = secs(3);
const CONTROLLER: [&str; 4] =
    ["deployment/karpenter", "serviceaccount/karpenter", "clusterrole/karpenter", "clusterrolebinding/karpenter"];

fn cluster() -> Cluster {
    let kinds =
        [("karpenter.sh/v1", "NodePool"), ("karpenter.sh/v1", "NodeClaim"), ("karpenter.k8s.aws/v1", "EC2NodeClass")];
    let crds = kinds.map(|(version, kind)| merged(crd(version, kind), "spec: {scope: Cluster}"));
    Cluster::tailored(&unique("karpenter"), &crds, "", "")
}

fn controller_objects(api: &Api) -> Vec<Value> {
    let fields = [
        "spec: {template: {spec: {serviceAccountName: karpenter}}}",
        "{}",
        "rules: [{apiGroups: [karpenter.sh, karpenter.k8s.aws], resources: ['*'], verbs: ['*']}]",
        "{roleRef: {kind: ClusterRole, name: karpenter}, subjects: [{kind: ServiceAccount, name: karpenter, namespace: kube-system}]}",
    ];
    CONTROLLER.iter().zip(fields).map(|(target, fields)| merged(api.object(target), fields)).collect()
}

fn pool_objects(api: &Api) -> Vec<Value> {
    let pool = merged(api.object("nodepool/default"), "spec: {nodeClassRef: {kind: EC2NodeClass, name: default}}");
    vec![pool, clickhouse::finalized(api.object("ec2nodeclass/default"), "{}")]
}

/// Installs the releases, launches two instances, removes it all, and gives how many instances were terminated.
fn terminated(api: &Api, releases: &[(&str, Vec<Value>)], remove: impl Fn()) -> usize {
    for (name, objects) in releases {
        api.helm(format!("install {name}")).arg(clickhouse::chart(objects)).ok();
    }
    let pool = api.get("nodepool/default");
    for name in ["nodeclaim/a", "nodeclaim/b"] {
        api.finalized_with(name, merged(owned_by(&pool), "spec: {nodeClassRef: {kind: EC2NodeClass, name: default}}"));
    }
    let (home, mut begun) = (api.clone(), HashMap::new());
    let claims = api.operator("nodeclaim", move |_, claim| {
        let since = begun.entry(claim.name().to_owned()).or_insert_with(Instant::now);
        if since.elapsed() < TERMINATION { Err("terminating".into()) } else { are_alive(&home, &CONTROLLER) }
    });
    let home = api.clone();
    let _class = api.operator("ec2nodeclass", move |api, _| {
        if api.list("nodeclaim").is_empty() { are_alive(&home, &CONTROLLER) } else { Err("in use".into()) }
    });

    remove();

    for target in CONTROLLER {
        api.wait_gone(target);
    }
    let count = claims.cleaned().len();
    assert_eq!(api.exists("ec2nodeclass/default"), count == 0);
    for target in ["nodeclaim/a", "nodeclaim/b", "ec2nodeclass/default"] {
        drop(api.try_patch(target, "metadata: {finalizers: []}"));
        api.wait_gone(target);
    }
    count
}

fn in_every_way(cluster: &Api) -> [usize; 3] {
    let api = cluster.within("kube-system");
    let (controller, pools) = (("karpenter", controller_objects(&api)), ("pools", pool_objects(&api)));
    let uninstall = |name: &str| drop(api.helm(format!("uninstall {name}")).ok());
    let one_chart = ("karpenter", [controller_objects(&api), pool_objects(&api)].concat());
    let both = [controller, pools];
    [
        terminated(&api, &both, || ["pools", "karpenter"].into_iter().for_each(uninstall)),
        terminated(&api, &[one_chart], || uninstall("karpenter")),
        terminated(&api, &both, || {
            api.kubectl("delete --wait=false nodepool/default ec2nodeclass/default").ok();
            ["karpenter", "pools"].into_iter().for_each(uninstall);
        }),
    ]
}

#[test]
fn the_instances_are_terminated_before_the_controller_goes() {
    let cluster = Setup::default().helm("--set confine=true").install(&cluster());
    assert_eq!(in_every_way(&cluster), [2; 3]);

    // The deletion of a CRD deletes other people's instances, whose cleanups would not run without Orderly.
    let api = cluster.within("kube-system");
    for object in controller_objects(&api) {
        api.create(object);
    }
    api.finalized("ec2nodeclass/own");
    let others = api.finalized("nodeclaim/somebody-elses");
    api.delete("ec2nodeclass/own");
    for target in ["crd/nodeclaims.karpenter.sh", "deployment/karpenter"] {
        api.try_delete(target).refused(429, "EC2NodeClass/own");
    }
    assert_eq!(api.get("nodeclaim/somebody-elses"), others);

    // Another's DELETE is not held, so the controller goes.
    administrator(&api).delete("crd/nodeclaims.karpenter.sh");
    api.wait_gone("deployment/karpenter");
    assert!(api.exists("ec2nodeclass/own"));
}

#[test]
fn without_orderly_they_run_on() {
    assert_eq!(in_every_way(&cluster()), [0; 3]);
}
