//! Setting up a drain, and following it.

use crate::support::*;

pub const DRAINING: &str = "orderly.dev/draining";

pub fn owned_by(owner: &Value) -> Value {
    json!({"metadata": {"ownerReferences": [merged(owner.reference(), "controller: true")]}})
}

/// Orderly leaves such a namespace to Kubernetes.
pub fn plain_namespace(api: &Api, prefix: &str) -> Namespace {
    api.namespace_named(&unique(prefix), "metadata: {labels: {orderly.dev/teardown: skip}}")
}

/// Runs the steps twice at once. The flag is false where Orderly is left out.
pub fn beside_plain(steps: impl Fn(&Namespace, bool) + Sync) {
    let (cluster, steps) = (shared(), &steps);
    std::thread::scope(|scope| {
        scope.spawn(move || steps(&plain_namespace(cluster, "plain"), false));
        steps(&cluster.namespace("orderly"), true);
    });
}

pub fn in_wave(wave: &str) -> Value {
    json!({"metadata": {"annotations": {"orderly.dev/teardown-wave": wave}}})
}

pub fn with_finalizers(finalizers: &[&str]) -> Value {
    json!({"metadata": {"finalizers": finalizers}})
}

pub fn running_as(account: &str) -> Value {
    json!({"spec": {"template": {"spec": {"serviceAccountName": account}}}})
}

/// For an operator's cleanup: the object exists, and is not being deleted.
pub fn alive(api: &Api, target: &str) -> Result<(), String> {
    let object = api.try_get(target).result()?;
    if object.is_deleting() { Err(format!("{target} is being deleted")) } else { Ok(()) }
}

/// An operator whose cleanup deletes the claim `data`, and ends once that has gone and `deployment/app` with it.
/// Kubernetes keeps a claim only for a Pod that is on a node, and there are none here.
pub fn deleting_the_claim(ns: &Namespace) -> Operator {
    ns.patch("persistentvolumeclaim/data", with_finalizers(&["test.orderly.dev/mounted"]));
    ns.as_member("operator", &["system:masters"]).operator("widget", |api, _| {
        let claim = api.try_delete("persistentvolumeclaim/data");
        if !api.exists("deployment/app") {
            drop(api.try_patch("persistentvolumeclaim/data", with_finalizers(&[])));
        }
        if claim.code == 404 { Ok(()) } else { Err("the claim is in use".into()) }
    })
}

/// `Kind/name` of each entry of a list in a Teardown's status.
pub fn listed(teardown: &Value, list: &str) -> Vec<String> {
    let id = |entry: &Value| format!("{}/{}", entry.text("/kind"), entry.text("/name"));
    teardown.items(&format!("/status/{list}")).iter().map(id).collect()
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// A namespace of the shared cluster in which a second is enough to count as blocked.
pub fn impatient_namespace(prefix: &str) -> Namespace {
    let ns = shared().namespace(prefix);
    ns.policy("blockedAfter: 1s");
    ns
}

pub trait Steps {
    fn wait_deleting(&self, target: &str) -> Value;

    /// Asserts that the namespace is Active, and that none of these is being deleted.
    fn assert_intact(&self, targets: &[&str]);

    /// The same, once Orderly has had its turn.
    fn assert_spared(&self, targets: &[&str]);

    /// Does what an operator does once its cleanup has succeeded.
    fn clean_up(&self, target: &str);

    /// Starts a drain, and cleans up one stage at a time. Each must be deleted as a whole, and
    /// before any of the next.
    fn assert_drains_in_order(&self, stages: &[&[&str]]);

    /// Waits until `Kind/name` is blocked for a reason that holds this text, and returns the entry.
    fn wait_blocked(&self, id: &str, reason: &str) -> Value;

    /// Waits until Kubernetes has the namespace, which comes seconds before it is gone.
    fn wait_released(&self);

    /// Installs a policy under which an hour passes before any of these times, such as `evictAfter`,
    /// is up. The function that it returns cuts them to a second.
    fn slow_clock(&self, times: &[&str]) -> impl FnOnce();

    /// The warnings of a dry run of the DELETE, one a line.
    fn preview(&self) -> String;

    /// Sends one DELETE, or more while Orderly says that it is busy.
    fn delete_once(&self) -> Reply;
}

impl Steps for Namespace {
    #[track_caller]
    fn wait_deleting(&self, target: &str) -> Value {
        self.wait_for(target, Object::is_deleting)
    }

    #[track_caller]
    fn assert_intact(&self, targets: &[&str]) {
        for target in targets.iter().copied().chain([self.target().as_str()]) {
            assert!(self.find(target).is_some_and(|object| !object.is_deleting()), "{target} was deleted");
        }
    }

    #[track_caller]
    fn assert_spared(&self, targets: &[&str]) {
        self.wait_reconciled();
        self.assert_intact(targets);
    }

    #[track_caller]
    fn clean_up(&self, target: &str) {
        self.wait_deleting(target);
        self.patch(target, with_finalizers(&[]));
    }

    #[track_caller]
    fn assert_drains_in_order(&self, stages: &[&[&str]]) {
        self.start_teardown();
        for (index, stage) in stages.iter().enumerate() {
            for target in *stage {
                self.wait_deleting(target);
            }
            // A last stage of credentials is not waited for, so the namespace may be Terminating by now.
            if index + 1 < stages.len() {
                self.assert_spared(&stages[index + 1..].concat());
            }
            for target in *stage {
                self.clean_up(target);
            }
        }
        self.wait_released();
    }

    #[track_caller]
    fn wait_blocked(&self, id: &str, reason: &str) -> Value {
        eventually(&format!("{id} is blocked by {reason:?}"), || {
            let teardown = self.try_get(&self.teardown()).result()?;
            let index = listed(&teardown, "blockedResources").iter().position(|blocked| blocked == id);
            let entry = index.map(|index| teardown["status"]["blockedResources"][index].clone());
            let entry = entry.filter(|entry| teardown.phase() == "Blocked" && entry.text("/reason").contains(reason));
            entry.ok_or_else(|| teardown["status"].to_string())
        })
    }

    #[track_caller]
    fn wait_released(&self) {
        eventually("the namespace goes Terminating", || {
            if self.is_active() { Err(self.try_get(&self.teardown())) } else { Ok(()) }
        });
    }

    fn slow_clock(&self, times: &[&str]) -> impl FnOnce() {
        let spec = |period: &str| times.iter().map(|time| (*time, period)).collect::<Value>();
        let policy = format!("teardownpolicy/{}", self.policy(spec("1h")));
        move || drop(self.patch(&policy, json!({"spec": spec("1s")})))
    }

    #[track_caller]
    fn preview(&self) -> String {
        eventually("a dry run is allowed", || {
            let reply = self.try_delete_with(&self.target(), "dryRun: [All]");
            reply.check().map(|()| reply.warnings().join("\n"))
        })
    }

    #[track_caller]
    fn delete_once(&self) -> Reply {
        eventually("Orderly is not busy", || {
            Some(self.try_delete_namespace()).filter(|reply| !(reply.code == 429 && reply.message().contains("busy")))
        })
    }
}
