//! Flux's source, kustomize and helm controllers, with the accounts and rights that `flux install` gives them.

use super::objects::{binding, cluster_admin, namespace, object, role, workload};
use super::{World, programs};
use crate::support::*;

pub const HOME: &str = "flux-system";
const CONTROLLERS: [&str; 3] = ["source-controller", "kustomize-controller", "helm-controller"];

fn rights() -> [Value; 3] {
    let shared = role(
        "",
        "crd-controller",
        "
        rules:
          - apiGroups: [source.toolkit.fluxcd.io, kustomize.toolkit.fluxcd.io, helm.toolkit.fluxcd.io]
            resources: ['*']
            verbs: ['*']
          - {apiGroups: [''], resources: [namespaces, secrets, configmaps, serviceaccounts], verbs: [get, list, watch]}
          - {apiGroups: [''], resources: [events], verbs: [create, patch]}",
    );
    [
        binding("", "crd-controller", &shared, HOME, &CONTROLLERS),
        binding("", "cluster-reconciler", &cluster_admin(), HOME, &CONTROLLERS[1..]),
        shared,
    ]
}

impl World {
    /// Installs Flux if need be, and returns its namespace.
    pub fn flux(&self) -> &'static str {
        self.flux.call_once(|| {
            self.apply(namespace(HOME));
            self.apply_all(&rights());
            let addresses = CONTROLLERS.map(|name| {
                let (health, storage) = (Port::claim(), Port::claim());
                let address = health.address();
                self.node.add_program(name, move || command(name, &health, &storage));
                self.apply_all(&workload("Deployment", HOME, name));
                address
            });
            for (name, address) in CONTROLLERS.into_iter().zip(addresses) {
                self.node.wait_listening(name, address);
            }
        });
        HOME
    }

    /// A `GitRepository` for the repository of the same name.
    pub fn source(&self, ns: &str, name: &str) -> Value {
        let spec = json!({"url": self.git.url(name), "ref": {"branch": "main"}, "interval": "1h"});
        object("source.toolkit.fluxcd.io/v1", "GitRepository", ns, name, json!({"spec": spec}))
    }
}

fn command(name: &str, health: &Port, storage: &Port) -> Run {
    let run = programs::require().run(name).env("RUNTIME_NAMESPACE", HOME);
    let run = run.line(format!("--metrics-addr=127.0.0.1:0 --health-addr={health}"));
    if name != "source-controller" {
        return run;
    }
    run.line(format!("--storage-addr={storage} --storage-adv-addr={storage} --storage-path")).arg(scratch_dir())
}

/// Of the source of the same name.
pub fn kustomization(ns: &str, name: &str) -> Value {
    let source = json!({"kind": "GitRepository", "name": name});
    let spec = json!({"interval": "1h", "retryInterval": "5s", "prune": true, "sourceRef": source});
    object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", ns, name, json!({"spec": spec}))
}

/// Of the chart in the source of the same name.
pub fn helm_release(ns: &str, name: &str) -> Value {
    let chart = json!({"spec": {"chart": "./", "sourceRef": {"kind": "GitRepository", "name": name}}});
    object("helm.toolkit.fluxcd.io/v2", "HelmRelease", ns, name, json!({"spec": {"interval": "1h", "chart": chart}}))
}
