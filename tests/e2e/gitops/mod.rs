//! The real Flux, Argo CD and vault-config-operator, with Orderly and on plain Kubernetes.
//!
//! `ORDERLY_TEST_CONTROLLERS=DIR tests/e2e/gitops/run` runs them all, on Linux, and prints each case's outcome and
//! time. `git`, `redis-server`, `unshare` and `ip` must be on `PATH`. `DIR` is an absolute path, and must have:
//!
//! | In | What |
//! |---|---|
//! | `bin/` | `source-controller`, `kustomize-controller`, `helm-controller`, `vault-config-operator`, `argocd` and its `git-verify-wrapper.sh` |
//! | `crds/` | the CRDs of those, as YAML files |
//!
//! Beside each cluster's logs, `cases.log` has what the controllers told their user while a case ran, and
//! `kube-apiserver.log` has every DELETE.

mod app_of_apps;
mod controllers;
mod cozystack;
mod operators;
mod own_namespace;
mod rig;
mod secrets;
mod tenants;
mod vault;
mod workers;

use crate::support::Tool;

#[test]
#[ignore = "needs the controllers"]
fn everything_is_installed() {
    rig::programs::require();
    for tool in [Tool::ApiServer, Tool::Helm, Tool::Vault] {
        tool.path();
    }
}
