//! The disk behind a PersistentVolume, which its provisioner deletes once the claim has gone.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolumeSpec, PersistentVolumeStatus};
use serde_json::Value;

use super::graph::Evidence;
use super::kinds::{is_claim, is_workload};
use super::names::credentials::{self, Kind};
use super::{Graph, usage};
use crate::api::builtin::{spec_of, status_of, view};
use crate::api::details::Pods;
use crate::api::{GroupKind, Item, Meta};

const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const SECRET_NAME: &str = "volume.kubernetes.io/provisioner-deletion-secret-name";
const SECRET_NAMESPACE: &str = "volume.kubernetes.io/provisioner-deletion-secret-namespace";

/// Only newer provisioners set it, but every one deletes the volume only after its disk.
const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";

#[derive(Debug)]
pub struct Disk {
    pub volume: Meta,
    /// Its namespace, name and UID.
    pub claim: Meta,
    /// The namespace and name of each Secret with which it is detached or deleted.
    pub secrets: Vec<(String, String)>,
    pub released_at: Option<Timestamp>,
}

pub fn is_data(kind: &GroupKind) -> bool {
    super::kinds::is_claim(kind) || is_volume(kind)
}

pub fn is_volume(kind: &GroupKind) -> bool {
    kind.is("", "PersistentVolume")
}

/// The namespace and name of the Secret with which a volume's provisioner deletes it.
pub fn deletion_secret(volume: &Meta) -> Option<(&str, &str)> {
    volume.annotation(SECRET_NAMESPACE).zip(volume.annotation(SECRET_NAME)).filter(|(_, name)| !name.is_empty())
}

pub fn mounts(workload: &Item, claim: &Meta) -> bool {
    let Some(pods) = workload.details.pods.as_ref().filter(|_| workload.meta.namespace == claim.namespace) else {
        return false;
    };
    let is_named = |(_, name): &usage::Name| pods.claims.contains(name);
    !pods.claims.is_empty()
        && usage::spellings(&GroupKind::new("", "PersistentVolumeClaim"), &claim.name).iter().any(is_named)
}

pub fn is_provisioner(pods: &Pods) -> bool {
    pods.is_running && pods.programs.iter().any(|program| program.contains("provisioner"))
}

/// What is marked `is_disk`, and the workloads whose Pods keep those claims from going, but none of `left`.
pub fn disks_and_users(graph: &Graph<'_>, left: &HashSet<usize>) -> Vec<usize> {
    let is_wanted = |index: &usize| !left.contains(index);
    let disks: BTreeSet<usize> = graph.all_where(|item| item.details.is_disk).filter(is_wanted).collect();
    let claims = disks.iter().copied().filter(|index| is_claim(graph[*index].kind()));
    let is_user = |index: &usize| graph.runs_on(*index, Evidence::Volume).any(|link| disks.contains(&link.to));
    // A Pod owns the claim of its ephemeral volume.
    let users = (0..graph.items.len()).filter(|index| !disks.is_empty() && is_user(index)).chain(claims);
    let top = |index: usize| {
        [index].into_iter().chain(graph.ancestors(index)).rfind(|index| is_workload(graph[*index].kind()))
    };
    users.filter_map(top).filter(is_wanted).chain(disks.iter().copied()).collect()
}

impl Disk {
    /// None unless a provisioner is to delete it.
    pub fn of(volume: &Value) -> Option<Self> {
        let (meta, spec) = (Meta::of(volume)?, view::<PersistentVolumeSpec>(spec_of(volume)));
        let is_provisioned = meta.annotations.contains_key(PROVISIONED_BY) || deletion_secret(&meta).is_some();
        let is_deleted = is_provisioned && spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete");
        let claim = spec.claim_ref.filter(|_| is_deleted)?;
        let claim = Meta { namespace: claim.namespace?, name: claim.name?, uid: claim.uid?, ..Meta::default() };

        let named = credentials::named_by(&GroupKind::new("", "PersistentVolume"), volume, &claim.namespace);
        let named = named.into_iter().map(|it| it.credential).filter(|it| it.kind == Kind::Secret);
        let annotated = deletion_secret(&meta).map(|(namespace, name)| (namespace.to_owned(), name.to_owned()));
        let secrets = annotated.into_iter().chain(named.map(|it| (it.namespace, it.name))).collect();

        let status: PersistentVolumeStatus = status_of(volume);
        let changed_at = status.last_phase_transition_time.map(|time| time.0).or(meta.creation_timestamp);
        let released_at = changed_at.filter(|_| matches!(status.phase.as_deref(), Some("Released" | "Failed")));
        Some(Self { volume: meta, claim, secrets, released_at })
    }

    /// Of the workloads that may delete volumes, those that are named like its driver, or else all. One that mounts the
    /// claim must go before the disk can.
    pub fn provisioners<'a>(&self, mut all: Vec<&'a Item>) -> Vec<&'a Item> {
        all.retain(|workload| !mounts(workload, &self.claim));
        let driver = self.volume.annotation(PROVISIONED_BY).unwrap_or_default();
        let is_telling = |word: &&str| word.len() > 2 && !["csi", "com", "k8s", "storage"].contains(word);
        let is_alike = |it: &&Item| driver.split(['.', '/']).filter(is_telling).any(|word| it.meta.name.contains(word));
        if all.iter().any(is_alike) { all.into_iter().filter(is_alike).collect() } else { all }
    }

    /// The volume as an object with a cleanup, which begins when its claim is deleted. `claim` is None if that has
    /// gone, and `gone_by` then stands in for the time until Kubernetes has noticed.
    pub fn into_finalized(self, claim: Option<&Meta>, gone_by: Timestamp) -> Meta {
        let deletion_timestamp = claim.map_or(self.released_at.or(Some(gone_by)), |claim| claim.deletion_timestamp);
        Meta { deletion_timestamp, finalizers: vec![FINALIZER.to_owned()], ..self.volume }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::{at, parse};
    use crate::drain::decide::tests::item;

    fn disk(policy: &str, annotations: &str) -> Option<Disk> {
        Disk::of(&parse(&format!(
            "{{metadata: {{name: v, annotations: {{{annotations}}}}}, spec: {{persistentVolumeReclaimPolicy: {policy},
              claimRef: {{namespace: team, name: data, uid: u}},
              csi: {{driver: d, volumeHandle: h, controllerPublishSecretRef: {{namespace: csi, name: detach}}}}}}}}"
        )))
    }

    #[test]
    fn only_a_provisioned_volume_that_is_to_be_deleted_has_a_cleanup() {
        let annotated = format!("{SECRET_NAME}: key, {SECRET_NAMESPACE}: team");
        assert!(disk("Retain", &annotated).is_none() && disk("Delete", "").is_none());
        let names = |disk: Disk| disk.secrets.iter().map(|(home, name)| format!("{home}/{name}")).collect::<Vec<_>>();
        assert_eq!(names(disk("Delete", &annotated).unwrap()), ["team/key", "csi/detach"]);
    }

    #[test]
    fn its_provisioner_is_named_like_its_driver_and_does_not_mount_it() {
        let mounts = "{template: {spec: {volumes: [{persistentVolumeClaim: {claimName: data}}]}}}";
        let mut all =
            ["Deployment/ebs-csi-controller", "Deployment/csi-rbd", &format!("Deployment/nfs {mounts}")].map(item);
        all[2].meta.namespace = "team".to_owned();
        for (driver, expected) in
            [("ebs.csi.aws.com", "ebs-csi-controller"), ("x.io/nfs", "ebs-csi-controller csi-rbd")]
        {
            let found =
                disk("Delete", &format!("{PROVISIONED_BY}: {driver}")).unwrap().provisioners(all.iter().collect());
            assert_eq!(found.iter().map(|it| &*it.meta.name).collect::<Vec<_>>().join(" "), expected);
        }
    }

    #[test]
    fn its_cleanup_begins_when_its_claim_is_deleted() {
        let deleting = Meta { deletion_timestamp: Some(at(1)), ..Meta::default() };
        for (claim, expected) in [(Some(&Meta::default()), None), (Some(&deleting), Some(at(1))), (None, Some(at(2)))] {
            let disk = disk("Delete", &format!("{PROVISIONED_BY}: d")).unwrap();
            assert_eq!(disk.into_finalized(claim, at(2)).deletion_timestamp, expected);
        }
    }
}
