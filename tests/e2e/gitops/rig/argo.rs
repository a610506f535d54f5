//! Argo CD's application controller, repo server and Redis.

use super::objects::{binding, core, namespace, object, role, workload};
use super::{World, programs};
use crate::support::*;

pub const HOME: &str = "argocd";
const CONTROLLER: &str = "argocd-application-controller";
const REPO_SERVER: &str = "argocd-repo-server";
const REDIS: &str = "argocd-redis";

/// The controller has no flag to keep its metrics on loopback.
fn assert_private_network() {
    let links = Run::new("ip").line("-json link show up").json();
    let names: Vec<_> = links.items("").iter().filter_map(|link| link["ifname"].as_str()).collect();
    assert_eq!(names, ["lo"], "Argo CD listens on every address, so only loopback may be up: use tests/e2e/gitops/run");
}

fn settings() -> Vec<Value> {
    let part_of = "metadata: {labels: {app.kubernetes.io/part-of: argocd}}";
    let everything = role("", CONTROLLER, "rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]");
    let own = role(HOME, CONTROLLER, "rules: [{apiGroups: [argoproj.io], resources: ['*'], verbs: ['*']}]");
    vec![
        namespace(HOME),
        merged(core("ConfigMap", HOME, "argocd-cm"), part_of),
        // The API server, which does not run here, would write the key and the default project.
        merged(merged(core("Secret", HOME, "argocd-secret"), part_of), "stringData: {server.secretkey: test}"),
        project("default"),
        binding("", CONTROLLER, &everything, HOME, &[CONTROLLER]),
        binding(HOME, CONTROLLER, &own, HOME, &[CONTROLLER]),
        everything,
        own,
    ]
}

fn argocd(name: &str) -> Run {
    programs::require().run("argocd").env("ARGOCD_BINARY_NAME", name)
}

impl World {
    /// Installs Argo CD if need be, and returns its namespace.
    pub fn argo(&self) -> &'static str {
        assert_private_network();
        self.argo.call_once(|| {
            self.apply_all(&settings());
            let redis = self.start_part("Deployment", REDIS, |port| {
                let flags = format!("--bind 127.0.0.1 --port {} --save", port.number());
                Run::new("redis-server").isolated().dir(scratch_dir()).line(flags).arg("")
            });
            let metrics = Port::claim();
            let repo_server = self.start_part("Deployment", REPO_SERVER, move |port| {
                let (port, metrics) = (port.number(), metrics.number());
                argocd(REPO_SERVER)
                    .env("ARGOCD_GPG_ENABLED", "false")
                    .env("ARGOCD_ASK_PASS_SOCK", scratch_dir().join("socket"))
                    .env("ARGOCD_PLUGINSOCKFILEPATH", scratch_dir())
                    .line(format!("--address=127.0.0.1 --port={port} --redis={redis}"))
                    .line(format!("--metrics-address=127.0.0.1 --metrics-port={metrics}"))
            });
            let unused = Port::claim();
            self.start_part("StatefulSet", CONTROLLER, move |port| {
                argocd(CONTROLLER)
                    .env("ARGOCD_FAKE_IN_CLUSTER", "true")
                    .line(format!("--redis={redis} --repo-server={repo_server}"))
                    .line(format!("--commit-server={unused} --metrics-port={}", port.number()))
            });
        });
        HOME
    }

    fn start_part(
        &self,
        kind: &str,
        name: &'static str,
        command: impl Fn(&Port) -> Run + Send + 'static,
    ) -> std::net::SocketAddr {
        let port = Port::claim();
        let address = port.address();
        self.node.add_program(name, move || command(&port));
        self.apply_all(&workload(kind, HOME, name));
        self.node.wait_listening(name, address);
        address
    }

    /// Syncs and prunes the repository of the same name by itself, and deletes what it made when it is deleted.
    pub fn application(&self, name: &str) -> Value {
        let fields = json!({
            "metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]},
            "spec": {
                "project": "default",
                "source": {"repoURL": self.git.url(name), "targetRevision": "main", "path": "."},
                "destination": {"server": "https://kubernetes.default.svc", "namespace": "default"},
                "syncPolicy": {"automated": {"prune": true}},
            },
        });
        object("argoproj.io/v1alpha1", "Application", HOME, name, fields)
    }
}

/// It allows everything.
pub fn project(name: &str) -> Value {
    let spec = "
        spec:
          sourceRepos: ['*']
          destinations: [{server: '*', namespace: '*'}]
          clusterResourceWhitelist: [{group: '*', kind: '*'}]";
    object("argoproj.io/v1alpha1", "AppProject", HOME, name, spec)
}
