//! Leases that have expired, and that no workload will take again.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use serde_json::Value;

use super::cause::Cause;
use super::facts::Facts;
use super::releases::Fate;
use super::suspect::{Leftover, Suspect};
use super::workloads::{Trait, telling_words};
use crate::api::builtin::{spec_of, view};
use crate::api::{Meta, keys};
use crate::util::duration;

/// Kubernetes makes the ending of a Pod's name of these.
const GENERATED: &str = "bcdfghjklmnpqrstvwxz2456789";
const CONTROL_PLANE: [&str; 3] = ["kube-controller-manager", "kube-scheduler", "cloud-controller-manager"];

pub struct Lease {
    object: Suspect,
    /// Empty if it was given up.
    holder: String,
    expiry: Timestamp,
}

impl Lease {
    /// None if it is Kubernetes' own, has an owner, or was never renewed.
    pub fn of(meta: &Meta, body: &Value, object: impl FnOnce() -> Suspect) -> Option<Self> {
        let is_own = meta.namespace == "kube-node-lease"
            || meta.labels.contains_key("apiserver.kubernetes.io/identity")
            || CONTROL_PLANE.contains(&&*meta.name);
        if is_own || !meta.owner_references.is_empty() {
            return None;
        }
        let spec: LeaseSpec = view(spec_of(body));
        let lasts = Duration::from_secs(spec.lease_duration_seconds?.try_into().ok()?);
        let expiry = duration::after(spec.renew_time?.0, lasts);
        Some(Self { object: object(), holder: spec.holder_identity.unwrap_or_default(), expiry })
    }

    pub fn leftover(&self, facts: &Facts<'_>) -> Option<Leftover> {
        let Self { object, holder, expiry } = self;
        let is_system = keys::SYSTEM_NAMESPACES.contains(&&*object.namespace);
        // Operators of every namespace keep their Leases in kube-system.
        let is_known = facts.knows_workloads() && !(is_system && facts.scan.namespace.is_some());
        if !is_known || *expiry > facts.scan.began || facts.fate(object) > Fate::Unknown {
            return None;
        }
        // An identity begins with the Pod's name, which begins with its workload's.
        let host = holder.split('_').next().unwrap_or_default();
        let mut starts = host.match_indices('-').map(|(end, _)| &host[..end]).chain([host]);
        let is_pod =
            host.split('-').skip(1).any(|part| part.len() == 5 && part.chars().all(|it| GENERATED.contains(it)));
        let may_be_wanted = || {
            (!is_system && facts.workloads.have(&Trait::Namespace(&object.namespace)))
                || telling_words(&object.name).any(|word| facts.workloads.have(&Trait::Word(word)))
                || !facts.has_passed(Some(*expiry), facts.scan.settled_after)
        };
        if starts.any(|name| facts.workloads.have(&Trait::Name(name))) || (!is_pod && may_be_wanted()) {
            return None;
        }
        let ago = duration::age(*expiry, facts.scan.began);
        let why = if is_pod {
            format!("it expired {ago} ago, and its holder {host} is gone with its workload")
        } else {
            format!("it expired {ago} ago, and no workload is named like it or its holder")
        };
        facts.is_settled(object, &[&object.namespace], true).then(|| object.left(Cause::Lease, why))
    }
}
