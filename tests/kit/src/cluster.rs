//! etcd, kube-apiserver and kube-controller-manager on loopback.

use std::{
    fs,
    ops::Deref,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    thread,
};

use parking_lot::Mutex;
use rcgen::KeyPair;
use serde_json::Value;

use crate::{
    api::Api,
    crds,
    http::Http,
    object::Object,
    pki::Authority,
    port::Port,
    process::{Process, Run},
    sandbox::{log_dir, scratch_dir},
    semaphore::{Permit, Semaphore},
    tools::Tool,
};

/// More would starve each other on a small machine.
static PRIVATE_CLUSTERS: Semaphore = Semaphore::new(3);

/// Those that act on what tests create. The rest need nodes, or only cost time.
const CONTROLLERS: &str = "clusterrole-aggregation,cronjob,daemonset,deployment,garbagecollector,job,namespace,\
    persistentvolume-binder,pv-protection,pvc-protection,replicaset,resourcequota,root-ca-cert-publisher,serviceaccount,\
    serviceaccount-token,statefulset,ttl-after-finished";

/// Kubernetes 1.34 cannot estimate sizes with conda-forge's old etcd. After three minutes it then charges every list,
/// even an empty one, the most that a request can cost, so that lists run one at a time.
static LIST_COST_FLAG: LazyLock<&str> = LazyLock::new(|| {
    let has_gate = Run::new(Tool::ApiServer.path()).arg("--help").ok().contains("SizeBasedListCostEstimate=");
    if has_gate { "--feature-gates=SizeBasedListCostEstimate=false" } else { "" }
});

/// A control plane with no nodes, as its administrator sees it. It stops with its last clone.
#[derive(Clone)]
pub struct Cluster {
    api: Api,
    plane: Arc<ControlPlane>,
}

struct ControlPlane {
    data: PathBuf,
    logs: PathBuf,
    api_port: Port,
    etcd_port: Port,
    peer_port: Port,
    api_flags: String,
    api_server: Mutex<Option<Process>>,
    etcd: Mutex<Option<Process>>,
    others: Mutex<Vec<Process>>,
    _permit: Option<Permit>,
}

impl Cluster {
    /// Starts a cluster for this test alone, once few enough others run.
    pub fn start() -> Self {
        Self::start_with("")
    }

    /// The same, with more flags for the API server.
    pub fn start_with(api_flags: &str) -> Self {
        let name = thread::current().name().unwrap_or("private").to_owned();
        let cluster = Self::launch(&name, &crds::stand_ins(), api_flags, "", Some(PRIVATE_CLUSTERS.acquire()));
        eprintln!("logs: {}", cluster.logs().display());
        cluster
    }

    /// Starts a cluster that does not count against the limit on private ones.
    pub fn named(name: &str) -> Self {
        Self::tailored(name, &crds::stand_ins(), "", "")
    }

    /// The same, with these CRDs in place of the stand-ins, and more flags for the control plane.
    pub fn tailored(name: &str, crds: &[Value], api_flags: &str, manager_flags: &str) -> Self {
        Self::launch(name, crds, api_flags, manager_flags, None)
    }

    /// Starts etcd and the API server alone. `seed` gets etcd's URL before the API server starts.
    pub fn bare(name: &str, api_flags: &str, seed: impl FnOnce(&str)) -> Self {
        let (cluster, _) = Self::with_etcd(name, api_flags, None);
        seed(&format!("http://{}", cluster.plane.etcd_port));
        cluster.start_api_server();
        cluster
    }

    fn launch(name: &str, crds: &[Value], api_flags: &str, manager_flags: &str, permit: Option<Permit>) -> Self {
        let (cluster, controllers) = Self::with_etcd(name, api_flags, permit);
        cluster.start_api_server();
        // The garbage collector looks for new kinds only every 30 s, so these come before it.
        cluster.install_crds(crds);
        cluster.start_controllers(&controllers, manager_flags);
        cluster
    }

    /// Also returns the controller manager's token.
    fn with_etcd(name: &str, api_flags: &str, permit: Option<Permit>) -> (Self, String) {
        let plane = ControlPlane {
            data: scratch_dir(),
            logs: log_dir(name),
            api_port: Port::claim(),
            etcd_port: Port::claim(),
            peer_port: Port::claim(),
            api_flags: api_flags.into(),
            api_server: Mutex::default(),
            etcd: Mutex::default(),
            others: Mutex::default(),
            _permit: permit,
        };
        let [admin, controllers] = [(); 2].map(|()| format!("{:032x}", fastrand::u128(..)));
        let ca = plane.write_credentials(&admin, &controllers);
        let api = Api::new(format!("https://{}", plane.api_port), ca, admin);
        let cluster = Self { api, plane: Arc::new(plane) };
        cluster.start_etcd();
        (cluster, controllers)
    }

    /// The folder with the log of each process.
    pub fn logs(&self) -> &Path {
        &self.plane.logs
    }

    fn start_etcd(&self) {
        let ControlPlane { etcd_port, peer_port, .. } = &*self.plane;
        let etcd = self.plane.run(Tool::Etcd).line(format!(
            "--data-dir=etcd --unsafe-no-fsync --heartbeat-interval=20 --election-timeout=100
             --quota-backend-bytes=8589934592
             --listen-client-urls=http://{etcd_port} --advertise-client-urls=http://{etcd_port}
             --listen-peer-urls=http://{peer_port} --initial-advertise-peer-urls=http://{peer_port}
             --initial-cluster=default=http://{peer_port}"
        ));
        let (etcd, http) = (etcd.spawn(), Http::plain());
        etcd.wait_until("etcd is healthy", || http.get(&format!("http://{etcd_port}/health")).check());
        *self.plane.etcd.lock() = Some(etcd);
    }

    /// Starts the API server, on the same port and data as before, and waits until it is ready.
    pub fn start_api_server(&self) {
        let ControlPlane { etcd_port, api_port, api_flags, .. } = &*self.plane;
        let port = api_port.number();
        let server = self.plane.run(Tool::ApiServer).line(format!(
            "--etcd-servers=http://{etcd_port} --bind-address=127.0.0.1 --secure-port={port}
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
             --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv
             --authorization-mode=RBAC --enable-admission-plugins=OwnerReferencesPermissionEnforcement
             --service-account-issuer=https://kubernetes.default.svc
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
             --service-cluster-ip-range=127.96.0.0/24 --profiling=false {} {api_flags}",
            *LIST_COST_FLAG
        ));
        let server = server.spawn();
        server.wait_until("the API server is ready", || self.request("GET", "/readyz", &Value::Null).check());
        *self.plane.api_server.lock() = Some(server);
    }

    pub fn kill_api_server(&self) {
        self.plane.api_server.lock().take();
    }

    pub fn restart_api_server(&self) {
        self.kill_api_server();
        self.start_api_server();
    }

    /// Copies etcd's data, runs `meanwhile`, and puts the copy back, as a restore from a backup does.
    pub fn restore_etcd_after(&self, meanwhile: impl FnOnce()) {
        let while_stopped = |command: &str| {
            self.kill_api_server();
            self.plane.etcd.lock().take();
            Run::new("sh").args(["-c", command]).dir(&self.plane.data).ok();
            self.start_etcd();
            self.start_api_server();
        };
        while_stopped("cp -R etcd backup");
        meanwhile();
        while_stopped("rm -r etcd && mv backup etcd");
    }

    fn start_controllers(&self, token: &str, flags: &str) {
        let manager = self.plane.run(Tool::ControllerManager).line(format!(
            "--controllers={CONTROLLERS} --leader-elect=false --secure-port=0
             --use-service-account-credentials --service-account-private-key-file=accounts.key
             --root-ca-file=ca.crt --flex-volume-plugin-dir=plugins --kube-api-qps=500 --kube-api-burst=1000 {flags}"
        ));
        let manager = manager.arg("--kubeconfig").arg(self.with_token(token).kubeconfig()).spawn();
        manager.wait_until("the controllers run", || self.exists("serviceaccount/default"));
        self.plane.others.lock().push(manager);
    }
}

impl Api {
    /// Creates CRDs, and waits until they are served.
    #[track_caller]
    pub fn install_crds(&self, crds: &[Value]) {
        for crd in crds {
            self.create(crd);
        }
        for crd in crds {
            self.wait_for(&format!("crd/{}", crd.name()), |crd| crd.condition("Established")["status"] == "True");
        }
    }
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl ControlPlane {
    /// Returns the CA.
    fn write_credentials(&self, admin: &str, controllers: &str) -> String {
        let authority = Authority::generate();
        let serving = authority.issue(&["localhost", "127.0.0.1"]);
        let accounts = KeyPair::generate().unwrap();
        let tokens = format!(
            "{admin},admin,admin-uid,system:masters\n{controllers},system:kube-controller-manager,controllers-uid\n"
        );
        for (name, content) in [
            ("ca.crt", authority.pem()),
            ("tls.crt", serving.cert),
            ("tls.key", serving.key),
            ("accounts.key", accounts.serialize_pem()),
            ("accounts.pub", accounts.public_key_pem()),
            ("tokens.csv", tokens),
        ] {
            fs::write(self.data.join(name), content).unwrap();
        }
        authority.pem()
    }

    fn run(&self, tool: Tool) -> Run {
        let log = self.logs.join(format!("{}.log", tool.name()));
        // Memory is traded for the time that Go would spend collecting it.
        Run::new(tool.path()).isolated().env("GOGC", "300").dir(&self.data).log_to(log)
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        self.api_server.get_mut().take();
        self.others.get_mut().clear();
        self.etcd.get_mut().take();
        fs::remove_dir_all(&self.data).ok();
    }
}
