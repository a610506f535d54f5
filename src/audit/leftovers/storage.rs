//! Released volumes, and the claims of deleted `StatefulSets`.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolumeSpec, PersistentVolumeStatus};
use serde_json::Value;

use super::cause::Cause;
use super::facts::Facts;
use super::suspect::{Leftover, Suspect};
use crate::api::Meta;
use crate::api::builtin::{spec_of, status_of, view};
use crate::audit::leaks::object::HELM_RELEASES;

/// The field managers under which the StatefulSet controller writes, in the common distributions.
const CONTROLLERS: [&str; 3] = ["kube-controller-manager", "k3s", "kubelite"];
/// Parts of the names of those that write to a claim, but do not make one.
const EDITORS: [&str; 9] = [
    "scheduler",
    "kubelet",
    "provisioner",
    "resizer",
    "csi",
    "kubectl-edit",
    "kubectl-patch",
    "kubectl-label",
    "kubectl-annotate",
];

pub struct Volume {
    object: Suspect,
    why: String,
    /// When it was released, if its provisioner is to delete it.
    due_since: Option<Timestamp>,
}

pub struct Claim {
    object: Suspect,
    /// The values of its StatefulSet's selector, among others.
    labels: Box<[Box<str>]>,
}

impl Volume {
    /// None unless it is Released.
    pub fn of(object: Suspect, body: &Value) -> Option<Self> {
        let status =
            Some(status_of::<PersistentVolumeStatus>(body)).filter(|it| it.phase.as_deref() == Some("Released"))?;
        let spec: PersistentVolumeSpec = view(spec_of(body));
        let (claim, policy) = (spec.claim_ref?, spec.persistent_volume_reclaim_policy?);
        let size = spec.capacity.and_then(|mut all| all.remove("storage")).map(|size| size.0).unwrap_or_default();
        let why = format!("its claim {}/{} is gone; {size}, reclaim policy {policy}", claim.namespace?, claim.name?);
        let released = status.last_phase_transition_time.map(|time| time.0).or(object.created);
        Some(Self { object, why, due_since: released.filter(|_| policy != "Retain") })
    }

    pub fn leftover(&self, facts: &Facts<'_>) -> Option<Leftover> {
        let is_left = self.due_since.is_none() || facts.has_passed(self.due_since, facts.scan.settled_after);
        is_left.then(|| self.object.left(Cause::Volume, self.why.clone()))
    }
}

impl Claim {
    /// None unless the StatefulSet controller made it. Its name alone, `TEMPLATE-SET-ORDINAL`, could be anyone's.
    pub fn of(meta: &Meta, object: impl FnOnce() -> Suspect) -> Option<Self> {
        let (stem, ordinal) = meta.name.rsplit_once('-')?;
        let managers = || meta.managed_fields.iter().map(|entry| &*entry.manager);
        let is_generated = stem.contains('-')
            && ordinal.parse::<u32>().is_ok()
            && meta.owner_references.is_empty()
            && managers().any(|name| CONTROLLERS.contains(&name))
            && managers().all(|name| CONTROLLERS.contains(&name) || EDITORS.iter().any(|part| name.contains(part)));
        is_generated.then(|| Self { object: object(), labels: meta.labels.values().map(|it| (**it).into()).collect() })
    }

    pub fn leftover(&self, facts: &Facts<'_>) -> Option<Leftover> {
        let (Suspect { resource, namespace, name, .. }, survey) = (&self.object, facts.scan.survey);
        // An operator that hibernates a database deletes its StatefulSet, and wants the claims back.
        let mut labelled = self.labels.iter().flat_map(|value| survey.named(namespace, value));
        let is_left = facts.knows_workloads()
            && !survey.is_in_use(survey.find(resource, namespace, name)?)
            && !labelled.any(|it| it.resource.is_custom() && it.resource != *HELM_RELEASES)
            && facts.is_settled(&self.object, &[namespace], true);
        is_left.then(|| self.object.left(Cause::Claim, "its StatefulSet is gone, and nothing mounts it".to_owned()))
    }
}
