//! Orderly on a control plane with no controller manager, whose work would only add noise.

use std::{ops::Deref, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};

use super::wire::Endpoint;
use crate::support::*;

/// The name under which the API server calls every rival.
pub const RIVAL_NAME: &str = "rival.default.svc";
pub const REQUESTER_RULE: &str = "scan";

pub fn cluster(name: &str) -> Cluster {
    Cluster::bare(name, "", |_| ())
}

pub fn rule(name: &str, matching: Value, owner: &Value) -> Value {
    json!({
        "apiVersion": "orderly.dev/v1alpha1",
        "kind": "OwnershipRule",
        "metadata": {"name": name},
        "spec": {"match": merged(matching, "kinds: [{apiVersion: v1, kind: Secret}]"), "owners": [owner]},
    })
}

/// Gives each Secret named `scan-*` to the Pod that creates it.
pub fn requester_rule() -> Value {
    rule(REQUESTER_RULE, json!({"name": "scan-.+"}), &json!({"requester": {"kind": "Pod"}}))
}

/// A Secret with this many bytes of data, as base64.
pub fn secret(name: &str, bytes: usize) -> Value {
    let mut data = vec![0; bytes / 4 * 3];
    fastrand::fill(&mut data);
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name},
        "data": {"payload": BASE64_STANDARD.encode(data)},
        "type": "Opaque",
    })
}

/// Creates Pods that may write Secrets, and their namespace if need be.
pub fn pods(api: &Api, namespace: &str, count: usize) -> Vec<Value> {
    let (api, target) = (api.within(namespace), format!("namespace/{namespace}"));
    if !api.exists(&target) {
        api.make(&target);
    }
    api.make("serviceaccount/default");
    api.grant(&format!("system:serviceaccount:{namespace}:default"), "create,delete", "secrets");
    (0..count).map(|index| api.make(&format!("pod/worker-{index}"))).collect()
}

/// Dereferences to its [`Installation`].
pub struct Stage {
    pub replica: Arc<Replica>,
    installation: Installation,
    port: Port,
}

impl Stage {
    /// Installs the chart and the rules, then starts one replica and waits until they are in force.
    pub fn start(cluster: &Cluster, rules: &[Value]) -> Self {
        let installation = Setup::default().replicas(0).install(cluster);
        for rule in rules {
            installation.create(rule);
        }
        // The API server calls this port itself: the harness's balancer would add a hop.
        let port = Port::claim();
        let replica = installation.spawn_replica(&format!("--listen={port} --service-port={}", port.number()));
        replica.wait_ready();
        for rule in rules {
            installation.wait_ready(&rule.id());
        }
        // By then its watches have listed everything, which is no part of any other row.
        installation.wait_releases_known();
        installation.wait_webhooks();
        Self { replica, installation, port }
    }

    pub fn webhook(&self) -> Endpoint {
        let configuration = self.get("mutatingwebhookconfiguration/orderly");
        let ca = BASE64_STANDARD.decode(configuration.text("/webhooks/0/clientConfig/caBundle")).unwrap();
        Endpoint::new(self.port.address(), "orderly.orderly-system.svc", &String::from_utf8(ca).unwrap())
    }

    /// Rivals use Orderly's identity, so that the API server does the same work for all.
    pub fn as_orderly(&self) -> Api {
        self.within(SYSTEM_NAMESPACE).as_service_account("orderly")
    }
}

impl Deref for Stage {
    type Target = Installation;

    fn deref(&self) -> &Installation {
        &self.installation
    }
}
