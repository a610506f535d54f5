//! Runs kustomize-controller, and stands in for source-controller.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fs};

use parking_lot::Mutex;
use ring::digest::{SHA256, digest};

use crate::support::*;

pub struct Flux {
    pub cluster: Installation,
    /// By path.
    artifacts: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    server: Server,
    _controller: Process,
}

fn folder() -> PathBuf {
    let needs = "a folder with bin/kustomize-controller, and the CRDs of that and of source-controller in crds/";
    let folder = env::var_os("ORDERLY_TEST_CONTROLLERS").map(PathBuf::from);
    let is_whole = |folder: &PathBuf| folder.join("bin/kustomize-controller").is_file() && folder.join("crds").is_dir();
    folder.filter(is_whole).unwrap_or_else(|| panic!("set ORDERLY_TEST_CONTROLLERS to {needs}"))
}

/// Makes a ServiceAccount that may do anything.
fn administrator(ns: &Namespace, name: &str) {
    ns.apply(ns.object(&format!("serviceaccount/{name}")));
    let subject = json!({"kind": "ServiceAccount", "namespace": ns.name, "name": name});
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
    let binding = ns.object(&format!("clusterrolebinding/{ns}-{name}"));
    ns.apply(merged(binding, json!({"roleRef": role, "subjects": [subject]})));
}

impl Flux {
    pub fn start() -> Self {
        let folder = folder();
        let files = fs::read_dir(folder.join("crds")).unwrap().map(|entry| entry.unwrap().path());
        let mut crds: Vec<Value> = files.map(|path| yaml(&fs::read_to_string(path).unwrap())).collect();
        crds.push(crd("test.orderly.dev/v1", "Widget"));
        let cluster = Setup::default().install(&Cluster::tailored(&unique("flux"), &crds, "", ""));
        eprintln!("logs: {}", cluster.logs().display());

        let home = cluster.namespace_named("flux-system", "{}");
        administrator(&home, "kustomize-controller");
        let controller = Run::new(folder.join("bin/kustomize-controller"))
            .isolated()
            .line("--metrics-addr=127.0.0.1:0 --health-addr=127.0.0.1:0")
            .env("KUBECONFIG", home.as_service_account("kustomize-controller").kubeconfig())
            .env("RUNTIME_NAMESPACE", &home.name)
            .log_to(cluster.logs().join("kustomize-controller.log"))
            .spawn();

        let artifacts = Arc::<Mutex<HashMap<String, Vec<u8>>>>::default();
        let served = artifacts.clone();
        let server = Server::http(move |request| Response::new(200, served.lock()[&request.path].clone()));
        Self { cluster, artifacts, server, _controller: controller }
    }

    /// Makes a Kustomization of these objects, with a source of the same name.
    pub fn commit(&self, ns: &Namespace, name: &str, is_tenant: bool, objects: &[Value]) {
        let (folder, path) = (scratch_dir(), format!("/{ns}/{name}.tar.gz"));
        let documents: Vec<String> = objects.iter().map(Value::to_string).collect();
        fs::write(folder.join("all.yaml"), documents.join("\n---\n")).unwrap();
        Run::new("tar").dir(&folder).line("-czf artifact.tar.gz all.yaml").ok();
        let bytes = fs::read(folder.join("artifact.tar.gz")).unwrap();
        let sum = data_encoding::HEXLOWER.encode(digest(&SHA256, &bytes).as_ref());
        self.artifacts.lock().insert(path.clone(), bytes);

        let spec = json!({"url": "https://example.invalid/repository", "interval": "1h"});
        ns.create(json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "GitRepository", "metadata": {"name": name}, "spec": spec}));
        let artifact = json!({"url": format!("{}{path}", self.server.url), "path": path, "digest": format!("sha256:{sum}"),
            "revision": format!("main@sha1:{}", &sum[..40]), "lastUpdateTime": "2026-01-01T00:00:00Z"});
        ns.patch(&format!("gitrepository/{name}/status"), json!({"status": {"artifact": artifact}}));

        if is_tenant {
            administrator(ns, "tenant");
        }
        let spec = json!({"interval": "1h", "retryInterval": "1s", "prune": true, "serviceAccountName": is_tenant.then_some("tenant"),
            "sourceRef": {"kind": "GitRepository", "name": name}});
        ns.create(json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": {"name": name}, "spec": spec}));
    }

    /// The same, and waits until Flux has applied them.
    pub fn deploy(&self, ns: &Namespace, name: &str, is_tenant: bool, objects: &[Value]) {
        self.commit(ns, name, is_tenant, objects);
        ns.wait_for(&format!("kustomization/{name}"), |it| it.condition("Ready")["status"] == "True");
    }
}
