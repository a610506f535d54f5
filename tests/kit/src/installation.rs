//! Orderly, installed from the chart, with local processes in place of its Pods.

use std::{
    ops::Deref,
    sync::{Arc, LazyLock},
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    balancer::Balancer,
    cli::orderly,
    cluster::Cluster,
    object::Object,
    port::Port,
    process::{Run, words},
    replica::Replica,
    sandbox::{repository, unique},
    wait::eventually,
};

pub const SYSTEM_NAMESPACE: &str = "orderly-system";

/// The cluster and the one replica that most tests share. Keep to namespaces of your own.
///
/// It is confined, which shows that the admission policy allows all that Orderly does.
pub fn shared() -> &'static Installation {
    static SHARED: LazyLock<Installation> =
        LazyLock::new(|| Setup::default().helm("--set confine=true").install(&Cluster::named("shared")));
    eprintln!("logs: {}", SHARED.logs().display());
    crate::namespace::SHARED_URL.get_or_init(|| SHARED.url().to_owned());
    &SHARED
}

/// A cluster and a replica for this test alone.
pub fn private() -> Installation {
    Setup::default().start()
}

/// How to install: `Setup::default().helm("--set teardown=observe").replicas(2).start()`.
#[derive(Clone)]
#[must_use]
pub struct Setup {
    helm: String,
    flags: String,
    replicas: usize,
}

impl Default for Setup {
    fn default() -> Self {
        Self { helm: String::new(), flags: String::new(), replicas: 1 }
    }
}

impl Setup {
    /// Adds arguments to `helm install`.
    pub fn helm(mut self, line: &str) -> Self {
        self.helm = format!("{} {line}", self.helm);
        self
    }

    /// Adds `--flag=value` arguments to every replica, in place of the chart's of the same name.
    pub fn flags(mut self, line: &str) -> Self {
        self.flags = format!("{} {line}", self.flags);
        self
    }

    /// How many replicas to start; 0 leaves that to the test.
    pub fn replicas(mut self, count: usize) -> Self {
        self.replicas = count;
        self
    }

    /// Installs on a new private cluster.
    pub fn start(self) -> Installation {
        self.install(&Cluster::start())
    }

    pub fn install(self, cluster: &Cluster) -> Installation {
        let installation = self.attach(cluster);
        installation.chart("install --create-namespace").line(self.helm).ok();
        installation.route_service();
        for _ in 0..self.replicas {
            installation.add_replica("");
        }
        installation
    }

    /// For a test that applies the manifests itself. Installs nothing, and starts no replica.
    pub fn attach(&self, cluster: &Cluster) -> Installation {
        Installation {
            replicas: Mutex::default(),
            balancer: Balancer::start(),
            flags: self.flags.clone(),
            cluster: cluster.clone(),
        }
    }
}

/// Dereferences to its [`Cluster`]. Dropping it kills the replicas.
pub struct Installation {
    replicas: Mutex<Vec<Arc<Replica>>>,
    balancer: Balancer,
    flags: String,
    cluster: Cluster,
}

impl Installation {
    /// `helm COMMAND orderly CHART` in Orderly's namespace, such as `chart("upgrade --set a=b")`.
    pub fn chart(&self, command: &str) -> Run {
        let helm = self.within(SYSTEM_NAMESPACE).helm(command);
        helm.arg("orderly").arg(repository("manifests/chart")).arg("--set=image.repository=example.invalid/orderly")
    }

    /// `helm uninstall`, with a local process in place of the Pod of the chart's hook. Returns what that printed.
    #[track_caller]
    pub fn uninstall(&self) -> String {
        let api = self.within(SYSTEM_NAMESPACE);
        let helm = api.helm("uninstall orderly").spawn();
        let job = helm.wait_until("Helm creates its hook", || api.find("job/orderly-uninstall"));
        let pod = &job["spec"]["template"]["spec"];
        let kubeconfig = api.as_service_account(pod.text("/serviceAccountName")).kubeconfig();
        let flags = std::iter::once(format!("--kubeconfig={kubeconfig}"));
        let said = container(orderly(""), &pod["containers"][0], job.name(), flags).ok();
        api.finish_job(job.name());
        helm.wait().ok();
        said
    }

    /// Points the chart's Service at the balancer. The API server then calls `localhost`, on the
    /// port of the webhook entry and with the Service's TLS name.
    pub fn route_service(&self) {
        let spec = json!({
            "type": "ExternalName",
            "externalName": "localhost",
            "clusterIP": null,
            "clusterIPs": null,
            "ipFamilies": null,
            "ipFamilyPolicy": null,
        });
        self.within(SYSTEM_NAMESPACE).patch("service/orderly", json!({"spec": spec}));
    }

    /// Starts a replica with these flags on top, and waits until the API server can call it.
    #[track_caller]
    pub fn add_replica(&self, flags: &str) -> Arc<Replica> {
        let replica = self.spawn_replica(flags);
        replica.wait_ready();
        self.wait_webhooks();
        replica
    }

    /// Starts a replica as the Deployment now describes it, and does not wait.
    #[track_caller]
    pub fn spawn_replica(&self, flags: &str) -> Arc<Replica> {
        self.spawn_replica_of(orderly(""), flags)
    }

    /// The same with another executable.
    #[track_caller]
    pub fn spawn_replica_of(&self, executable: Run, flags: &str) -> Arc<Replica> {
        let api = self.within(SYSTEM_NAMESPACE);
        let pod = api.get("deployment/orderly")["spec"]["template"]["spec"].take();
        let kubeconfig = api.as_service_account(pod.text("/serviceAccountName")).kubeconfig();
        let (name, https, admin) = (unique("orderly"), Port::claim(), Port::claim());
        let local = format!(
            "--listen={https} --admin-listen={admin} '--kubeconfig={kubeconfig}' --service-port={}",
            self.balancer.port.number()
        );
        let overrides = [&local, &self.flags, flags].into_iter().flat_map(words);
        let process = container(executable, &pod["containers"][0], &name, overrides)
            .log_to(self.logs().join(format!("{name}.log")))
            .spawn();
        self.balancer.add(https.address(), admin.address());
        let replica = Arc::new(Replica { name, process, https, admin, api });
        self.replicas.lock().push(replica.clone());
        replica
    }

    /// The replicas that still run, oldest first.
    pub fn replicas(&self) -> Vec<Arc<Replica>> {
        self.replicas.lock().iter().filter(|replica| replica.is_running()).cloned().collect()
    }

    /// The oldest replica that still runs.
    #[track_caller]
    pub fn replica(&self) -> Arc<Replica> {
        self.replicas().into_iter().next().expect("a running replica")
    }

    /// Waits until a running replica holds the Lease, and returns it.
    #[track_caller]
    pub fn leader(&self) -> Arc<Replica> {
        eventually("a running replica holds the Lease", || {
            let lease = self.within(SYSTEM_NAMESPACE).find("lease/orderly")?;
            self.replicas().into_iter().find(|replica| lease.text("/spec/holderIdentity").starts_with(&replica.name))
        })
    }

    /// Sends SIGKILL to every replica.
    pub fn kill(&self) {
        for replica in self.replicas.lock().iter() {
            replica.kill();
        }
    }

    /// The logs of all replicas, past ones too.
    pub fn log(&self) -> String {
        self.replicas.lock().iter().map(|replica| replica.log()).collect()
    }

    /// The path, with its secret, on which the API server now reports namespace deletions.
    #[track_caller]
    pub fn secret_path(&self) -> String {
        let configuration = self.get("mutatingwebhookconfiguration/orderly");
        let entry = configuration.items("/webhooks").iter().find(|entry| entry["name"] == "teardown.orderly.dev");
        entry.expect("the teardown entry").text("/clientConfig/service/path").to_owned()
    }
}

impl Deref for Installation {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for Installation {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The command that a kubelet would run for this container, with some `--flag=value` replaced.
fn container(executable: Run, container: &Value, pod_name: &str, overrides: impl Iterator<Item = String>) -> Run {
    let mut args: Vec<_> = container.items("/args").iter().map(|arg| arg.as_str().unwrap().to_owned()).collect();
    let mut run = executable.env("HOSTNAME", pod_name);
    for variable in container.items("/env") {
        let value = match variable.text("/valueFrom/fieldRef/fieldPath") {
            "metadata.name" => pod_name,
            "metadata.namespace" => SYSTEM_NAMESPACE,
            _ => variable.text("/value"),
        };
        let name = variable.text("/name");
        for arg in &mut args {
            *arg = arg.replace(&format!("$({name})"), value);
        }
        run = run.env(name, value);
    }
    for flag in overrides {
        args.retain(|arg| arg.split('=').next() != flag.split('=').next());
        args.push(flag);
    }
    run.args(args)
}
