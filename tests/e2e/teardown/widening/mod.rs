//! A drain that makes no progress deletes more: enough to finish what Kubernetes finishes, and nothing that a slow
//! cleanup needs.

mod finishes;
mod reports;
mod sample;
mod spares;

use std::thread;

use crate::support::*;

/// Across all tests. Kubernetes lists every kind for each Terminating namespace, and dozens would starve a small machine.
static RUNNING: Semaphore = Semaphore::new(5);

/// Runs the cases side by side, since each spends its time waiting.
fn side_by_side<T: Sync>(cases: &[(&str, T)], run: impl Fn(&str, &T) + Sync) {
    thread::scope(|scope| {
        for (name, case) in cases {
            let in_turn = || {
                let _permit = RUNNING.acquire();
                run(name, case);
            };
            thread::Builder::new().name((*name).to_owned()).spawn_scoped(scope, in_turn).unwrap();
        }
    });
}

/// A namespace with a policy of this spec, or with none if it is empty.
fn namespace_with(name: &str, timers: &str) -> Namespace {
    let ns = shared().namespace(name);
    if !timers.is_empty() {
        ns.policy(timers);
    }
    ns
}

fn mounting(claim: &str) -> Value {
    json!({"spec": {"template": {"spec": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]}}}})
}

/// A Service in front of the workload of the same name.
fn serve(ns: &Namespace, name: &str) {
    ns.make_with(&format!("service/{name}"), json!({"spec": {"selector": {"app": name}}}));
}

/// A Deployment whose ServiceAccount may remove the finalizers of these resources.
fn resident_operator(ns: &Namespace, name: &str, resources: &str) -> Value {
    ns.make(&format!("serviceaccount/{name}"));
    ns.grant(&format!("system:serviceaccount:{ns}:{name}"), "patch", resources);
    ns.make_with(&format!("deployment/{name}"), super::steps::running_as(name))
}
