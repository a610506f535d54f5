//! A cluster with Orderly or without, on which each controller is installed when a case first needs it.

use std::ops::Deref;
use std::sync::{LazyLock, Once};
use std::thread;

use super::git::Git;
use super::node::Node;
use super::{operator, programs};
use crate::support::*;

/// Dereferences to its [`Cluster`].
pub struct World {
    pub node: Node,
    pub git: Git,
    pub(super) flux: Once,
    pub(super) argo: Once,
    orderly: Option<Installation>,
    cluster: Cluster,
}

pub const FLUX: &str = "fluxcd.io";
pub const ARGO: &str = "argoproj.io";
/// Puts each DELETE, with its times and its answer, in the API server's log.
const AUDIT: &str = "{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [RequestReceived], rules: [{level: Metadata, verbs: [delete]}]}";

/// The plain cluster and the one with Orderly that most of Flux's cases share.
pub fn flux_pair() -> &'static [World; 2] {
    static PAIR: LazyLock<[World; 2]> = LazyLock::new(|| private_pair("flux", &[FLUX]));
    programs::require();
    &PAIR
}

/// Argo CD has its own, since it stalls for seconds at each change to any CRD.
pub fn argo_pair() -> &'static [World; 2] {
    static PAIR: LazyLock<[World; 2]> = LazyLock::new(|| private_pair("argo", &[ARGO]));
    programs::require();
    &PAIR
}

/// A pair for the cases that try to use up a controller's workers, one for each controller.
pub fn crowded_pair() -> &'static [World; 2] {
    static PAIR: LazyLock<[World; 2]> = LazyLock::new(|| private_pair("crowded", &[FLUX, ARGO]));
    programs::require();
    &PAIR
}

/// A pair of one test's own, with the real CRDs of these domains.
pub fn private_pair(name: &str, domains: &[&str]) -> [World; 2] {
    let mut crds = programs::require().crds(domains);
    crds.extend([crd("test.orderly.dev/v1", "Widget"), crd("cert-manager.io/v1", "Certificate")]);
    thread::scope(|scope| {
        let plain = scope.spawn(|| World::start(&format!("{name}-plain"), &crds, false));
        let with_orderly = World::start(&format!("{name}-orderly"), &crds, true);
        [plain.join().unwrap(), with_orderly]
    })
}

impl World {
    fn start(name: &str, crds: &[Value], has_orderly: bool) -> Self {
        let flags =
            format!("--audit-log-path=- '--audit-policy-file={}'", scratch_file("audit.json", yaml(AUDIT).to_string()));
        let cluster = Cluster::tailored(name, crds, &flags, "");
        eprintln!("logs: {}", cluster.logs().display());
        let orderly = has_orderly.then(|| Setup::default().install(&cluster));
        let node = Node::start(&cluster, cluster.logs());
        operator::add_image(&node, &cluster);
        Self { node, git: Git::start(), flux: Once::new(), argo: Once::new(), orderly, cluster }
    }

    pub fn has_orderly(&self) -> bool {
        self.orderly.is_some()
    }

    pub fn apply_all(&self, objects: &[Value]) {
        self.apply(Value::from(objects));
    }
}

impl Deref for World {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}
