//! Small valid objects, identities, and what a kubelet would do.

use serde_json::{Value, json};

use crate::{
    api::Api,
    http::Reply,
    object::{Manifest, Object, merged},
    sandbox::unique,
    wait::eventually,
};

/// The finalizer that `finalized` sets and `operator` removes.
pub const FINALIZER: &str = "test.orderly.dev/cleanup";

fn required_spec(kind: &str, name: &str) -> Option<Value> {
    let pod = json!({"containers": [{"name": "main", "image": "example.invalid/pause"}]});
    let job = json!({"template": {"spec": merged(pod.clone(), json!({"restartPolicy": "Never"}))}});
    Some(match kind {
        "Pod" => pod,
        "Job" => job,
        "CronJob" => json!({"schedule": "@yearly", "jobTemplate": {"spec": job}}),
        "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" => json!({
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
        }),
        "Service" => json!({"clusterIP": "None"}),
        "PersistentVolumeClaim" => {
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}})
        }
        _ => return None,
    })
}

impl Api {
    /// The smallest valid `KIND/NAME`, not yet created.
    #[track_caller]
    pub fn object(&self, target: &str) -> Value {
        let (kind, name) = target.split_once('/').expect("KIND/NAME");
        let kind = self.kind(kind);
        let object = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}});
        merged(object, json!({"spec": required_spec(&kind.name, name)}))
    }

    /// Creates the smallest valid `KIND/NAME`.
    #[track_caller]
    pub fn make(&self, target: &str) -> Value {
        self.create(self.object(target))
    }

    /// The same, with fields merged in: `make_with("secret/a", "metadata: {labels: {a: b}}")`.
    #[track_caller]
    pub fn make_with(&self, target: &str, fields: impl Manifest) -> Value {
        self.try_make_with(target, fields).ok()
    }

    pub fn try_make(&self, target: &str) -> Reply {
        self.try_create(self.object(target))
    }

    pub fn try_make_with(&self, target: &str, fields: impl Manifest) -> Reply {
        self.try_create(merged(self.object(target), fields))
    }

    /// Creates `KIND/NAME` with [`FINALIZER`].
    #[track_caller]
    pub fn finalized(&self, target: &str) -> Value {
        self.finalized_with(target, json!({}))
    }

    #[track_caller]
    pub fn finalized_with(&self, target: &str, fields: impl Manifest) -> Value {
        self.make_with(target, merged(json!({"metadata": {"finalizers": [FINALIZER]}}), fields))
    }

    /// Asks for a token of a service account, which a Terminating namespace refuses.
    pub fn try_token(&self, account: &str) -> Reply {
        self.token_request(account, &json!({"expirationSeconds": 86_400}))
    }

    fn token_request(&self, account: &str, spec: &Value) -> Reply {
        self.request("POST", &self.path(&format!("serviceaccount/{account}/token")), &json!({"spec": spec}))
    }

    #[track_caller]
    pub fn as_service_account(&self, account: &str) -> Api {
        self.with_token(self.try_token(account).ok().text("/status/token"))
    }

    /// The identity of a process in this Pod: its service account, with a token bound to it.
    #[track_caller]
    pub fn as_pod(&self, name: &str) -> Api {
        let pod = self.get(&format!("pod/{name}"));
        let spec = json!({"boundObjectRef": pod.reference()});
        self.with_token(self.token_request(pod.text("/spec/serviceAccountName"), &spec).ok().text("/status/token"))
    }

    /// Gives a user `verbs` on `resources` (`"get,list"`, `"secrets,jobs"`) in this namespace, or
    /// everywhere after `within("")`. Returns the name of the role and its binding, once in force.
    #[track_caller]
    pub fn grant(&self, user: &str, verbs: &str, resources: &str) -> String {
        let role = if self.scope.is_empty() { "ClusterRole" } else { "Role" };
        let name = unique("grant");
        let [verbs, resources] = [verbs, resources].map(|list| list.split(',').collect::<Vec<_>>());
        let rights = json!({"apiGroups": ["*"], "resources": resources, "verbs": verbs});
        self.make_with(&format!("{role}/{name}"), json!({"rules": [rights]}));
        self.make_with(
            &format!("{role}Binding/{name}"),
            json!({"roleRef": {"kind": role, "name": name}, "subjects": [{"kind": "User", "name": user}]}),
        );
        let access = json!({"namespace": self.scope, "verb": verbs[0], "resource": resources[0]});
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {"user": user, "resourceAttributes": access},
        });
        eventually("the grant is in force", || self.create(&review)["status"]["allowed"] == true);
        name
    }

    /// Lets a Job's Pod succeed, and waits until the Job is complete or gone.
    #[track_caller]
    pub fn finish_job(&self, name: &str) {
        let job = format!("job/{name}");
        let uid = self.wait_for(&job, |_| true).uid().to_owned();
        let selector = format!("batch.kubernetes.io/controller-uid={uid}");
        let pod = eventually(&format!("{job} has a Pod"), || self.select("pod", &selector).pop());
        self.patch(&format!("pod/{}/status", pod.name()), "status: {phase: Succeeded}");
        eventually(&format!("{job} is complete"), || {
            self.find(&job).is_none_or(|job| job.uid() != uid || job.condition("Complete")["status"] == "True")
        });
    }

    /// The Events of this namespace that have this reason.
    #[track_caller]
    pub fn events(&self, reason: &str) -> Vec<Value> {
        self.list("event").into_iter().filter(|event| event["reason"] == reason).collect()
    }
}
