//! A local process in place of a Deployment's Pod.

use std::sync::Arc;

use super::cluster;
use crate::support::*;

/// Runs with the Pod's own token, and is killed when the Deployment or the Pod is deleted.
pub struct Container {
    pub process: Arc<Process>,
    _kubelet: Background,
}

impl Container {
    /// `command` gets the Pod's identity, and its container's arguments.
    pub fn start(ns: &Namespace, deployment: &str, command: impl FnOnce(&Api, Vec<&str>) -> Run) -> Self {
        let is_ours = |pod: &Value| pod.name().starts_with(&format!("{deployment}-"));
        let pod = eventually("the Deployment has a Pod", || ns.list("pod").into_iter().find(is_ours));
        let (deployment, target) = (format!("deployment/{deployment}"), format!("pod/{}", pod.name()));
        // On a node, a deleted Pod stays until the kubelet says that its process has ended.
        let binding = json!({"metadata": {"name": pod.name()}, "target": {"name": "local"}});
        ns.request("POST", &ns.path(&format!("{target}/binding")), &binding).ok();
        ns.patch(&format!("{target}/status"), "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}");

        let args = pod.items("/spec/containers/0/args").iter().filter_map(Value::as_str).collect();
        let log = cluster().logs().join(format!("{ns}.log"));
        let process = Arc::new(command(&ns.as_pod(pod.name()), args).log_to(log).spawn());

        let (api, child) = (Api::clone(ns), process.clone());
        let kubelet = repeat(move || {
            let is_pod_deleted = api.find(&target).is_some_and(|pod| pod.is_deleting());
            if is_pod_deleted || api.find(&deployment).is_none_or(|deployment| deployment.is_deleting()) {
                child.kill();
            }
            if is_pod_deleted {
                // A failure is tried again on the next round.
                api.try_delete_with(&target, "gracePeriodSeconds: 0").check().ok();
            }
        });
        Self { process, _kubelet: kubelet }
    }

    #[track_caller]
    pub fn wait_killed(&self) {
        let output = self.process.wait();
        assert!(output.code.is_none(), "it ended by itself: {output}");
    }
}
