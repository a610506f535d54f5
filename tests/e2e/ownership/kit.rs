//! The rules and the waits that these tests share.

use jiff::Timestamp;

use crate::support::*;

/// The Widget that has the object's name.
pub const WIDGET: &str = "{object: {apiVersion: test.orderly.dev/v1, kind: Widget, name: $(name)}}";
pub const GADGET: &str = "{object: {apiVersion: test.orderly.dev/v1, kind: Gadget, name: $(name)}}";
pub const TRACKED_WIDGET: &str =
    "{object: {apiVersion: test.orderly.dev/v1, kind: Widget, name: $(name), track: true}}";

/// Collects whatever has no owner, so that only a guard can explain why something stays.
pub const EAGER: &str = "collect: {ownerGoneFor: 1s, neverOwnedFor: 1s}";
/// Collects only what had an owner.
pub const PROMPT: &str = "collect: {ownerGoneFor: 1s}";

pub const KEEP: &str = "metadata: {annotations: {orderly.dev/keep: 'true'}}";
/// A verdict: no owner, and no clock that would ever end in a deletion.
pub const KEPT_FOR_GOOD: &str = "{state: ownerless, action: none, due: null}";

pub const NONE: [&str; 0] = [];

/// The spec of a rule for every Secret, with `more` merged in.
pub fn secrets(owners: &[&str], more: &str) -> Value {
    let owners: Vec<_> = owners.iter().map(|owner| yaml(owner)).collect();
    merged(json!({"match": {"kinds": [{"apiVersion": "v1", "kind": "Secret"}]}, "owners": owners}), more)
}

/// A whole rule, for when its name matters.
pub fn named(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "orderly.dev/v1alpha1", "kind": "OwnershipRule", "metadata": {"name": name}, "spec": spec})
}

/// The part of a Pod's spec that mounts a Secret.
pub fn mounting(secret: &str) -> Value {
    json!({"volumes": [{"name": "mounted", "secret": {"secretName": secret}}]})
}

/// What a tool that copies objects would create: everything but the server's own fields.
pub fn copy_of(object: &Value) -> Value {
    let metadata = "metadata: {namespace: null, uid: null, resourceVersion: null, managedFields: null}";
    merged(object.clone(), metadata)
}

pub fn tracking(object: &Value) -> Value {
    serde_json::from_str(object.annotation("orderly.dev/tracking")).unwrap_or_default()
}

pub fn has_bookkeeping(object: &Value) -> bool {
    ["rule", "reference", "tracking"].iter().any(|key| !object.annotation(&format!("orderly.dev/{key}")).is_empty())
}

/// A merge patch that removes Orderly's annotations, as Terraform and kapp do.
pub const STRIP: &str = "metadata: {annotations: {orderly.dev/rule: null, orderly.dev/reference: null}}";

pub fn cert_manager(ns: &Namespace) {
    ns.preset("cert-manager");
}

pub fn issued_for(certificate: &str) -> Value {
    json!({"metadata": {"annotations": {"cert-manager.io/certificate-name": certificate}}})
}

/// A Certificate and its key, both of this name, as cert-manager would issue it.
pub fn issue(ns: &Api, name: &str) -> Value {
    ns.make_with(&format!("certificate/{name}"), json!({"spec": {"secretName": name}}));
    ns.make_with(&format!("secret/{name}"), issued_for(name))
}

/// Takes the same steps in a namespace that no rule selects, and in one that `install` prepares.
/// The same Secrets must be left in both. Returns the second namespace.
#[track_caller]
pub fn assert_as_plain(prefix: &str, install: impl Fn(&Namespace), steps: impl Fn(&Namespace)) -> Namespace {
    let [plain, ns] = [prefix; 2].map(|prefix| shared().namespace(prefix));
    install(&ns);
    for ns in [&plain, &ns] {
        steps(ns);
    }
    ns.wait_no_dangling();
    assert_ne!(plain.names("secret"), NONE);
    assert_eq!(ns.names("secret"), plain.names("secret"));
    ns
}

pub trait Ownership {
    fn api(&self) -> &Api;

    #[track_caller]
    fn wait_owned(&self, target: &str, owner: &str) -> Value {
        self.api().wait_for(target, |object| object.owners() == [owner])
    }

    /// Waits until the reconciler has seen a tracked owner, which gives the object no reference.
    #[track_caller]
    fn wait_tracked(&self, target: &str) -> Value {
        let object = self.api().wait_for(target, |object| {
            let mark = tracking(object);
            mark["seen"] == true && mark["uid"] == object.uid() && mark["absentSince"].is_null()
        });
        assert_eq!(object.owners(), NONE, "{target}");
        object
    }

    /// Waits until the collector's clock runs for this very object, and returns when it started.
    #[track_caller]
    fn wait_clock(&self, target: &str) -> Timestamp {
        let object = self.api().wait_for(target, |object| {
            let mark = tracking(object);
            mark["uid"] == object.uid() && mark["absentSince"].is_string()
        });
        tracking(&object).text("/absentSince").parse().unwrap()
    }

    /// What `orderly explain -o json` says. It fails if the object is gone, and so do the waits that use it.
    #[track_caller]
    fn explain(&self, target: &str) -> Value {
        self.api().orderly(format!("explain {target} --no-dependents -o json")).json()
    }

    /// Waits until the explanation has these fields: `"{state: ownerless, due: null}"`.
    #[track_caller]
    fn wait_verdict(&self, target: &str, fields: &str) {
        let wanted = yaml(fields);
        eventually(&format!("the verdict on {target} is {fields}"), || {
            let said = self.explain(target);
            let agrees = wanted.as_object().unwrap().iter().all(|(key, value)| said.get(key) == Some(value));
            if agrees { Ok(()) } else { Err(said) }
        });
    }

    /// Waits until the object is in this state, and a look-up has found `what`. Returns the explanation.
    #[track_caller]
    fn wait_found(&self, target: &str, state: &str, what: &str) -> Value {
        let finds = |lookup: &Value| lookup["answer"] == "present" && lookup.text("/detail").contains(what);
        eventually(&format!("{target} is {state}, and {what} is found"), || {
            let said = self.explain(target);
            if said["state"] == state && said.items("/lookups").iter().any(finds) { Ok(said) } else { Err(said) }
        })
    }

    /// Waits until the object's period has passed, and only `what` keeps it.
    #[track_caller]
    fn wait_kept_for(&self, target: &str, what: &str) {
        let said = self.wait_found(target, "ownerless", what);
        let is_due = said.text("/due").parse::<Timestamp>().is_ok_and(|due| due <= Timestamp::now());
        assert!(is_due && said["action"] != "delete", "{said:#}");
    }

    /// Waits until the text of `orderly explain` holds this name or value, for which the JSON has no field.
    #[track_caller]
    fn wait_explained(&self, target: &str, words: &str) {
        eventually(&format!("explain says {words:?} of {target}"), || {
            let said = self.api().orderly(format!("explain {target} --no-dependents")).ok();
            let unwrapped = said.split_whitespace().collect::<Vec<_>>().join(" ");
            if unwrapped.contains(words) { Ok(()) } else { Err(said) }
        });
    }

    /// Waits until the rule's status has these fields: `"{owned: 1, collected: 2}"`.
    #[track_caller]
    fn wait_counts(&self, rule: &str, counts: &str) -> Value {
        self.api()
            .wait_for(&format!("ownershiprule/{rule}"), |rule| merged(rule["status"].clone(), counts) == rule["status"])
    }

    /// Waits until the rule's `Ready` condition is false for this reason, and returns its message.
    #[track_caller]
    fn wait_not_ready(&self, rule: &str, reason: &str) -> String {
        let rule = self.api().wait_for(&format!("ownershiprule/{rule}"), |rule| {
            rule.condition("Ready")["status"] == "False" && rule.condition("Ready")["reason"] == reason
        });
        rule.condition("Ready").text("/message").to_owned()
    }

    /// Edits a rule's spec, and waits until the edit is in force.
    #[track_caller]
    fn edit_rule(&self, rule: &str, spec: &str) {
        let target = format!("ownershiprule/{rule}");
        self.api().patch(&target, json!({"spec": yaml(spec)}));
        self.api().wait_ready(&target);
        self.api().wait_webhooks();
    }

    /// Creates an object with no owner, and waits until it is collected. Anything older has had its turn by then.
    #[track_caller]
    fn collect_control(&self, target: &str) {
        self.api().make(target);
        self.api().wait_gone(target);
    }

    /// Waits until every Secret whose owner is gone has been deleted, or has lost its reference.
    #[track_caller]
    fn wait_no_dangling(&self) {
        let dangles = |owner: &Value| {
            let found = self.api().find(&format!("{}/{}", owner.text("/kind"), owner.text("/name")));
            found.is_none_or(|found| found.uid() != owner.text("/uid"))
        };
        eventually("the garbage collector has had its turn", || {
            !self
                .api()
                .list("secret")
                .iter()
                .any(|secret| secret.items("/metadata/ownerReferences").iter().any(dangles))
        });
    }
}

impl Ownership for Api {
    fn api(&self) -> &Api {
        self
    }
}
