//! A disk that its provisioner deletes with a Secret of the claim's namespace.

use super::releases::chart;
use super::steps::*;
use crate::support::*;

const SECRET: &str = "volume.kubernetes.io/provisioner-deletion-secret";

pub fn claim(ns: &Namespace) -> Value {
    merged(ns.object("persistentvolumeclaim/data"), json!({"spec": {"volumeName": ns.name, "storageClassName": ""}}))
}

/// Makes the volume of the claim `data`, and gives its target.
pub fn provision(ns: &Namespace, policy: &str) -> String {
    let target = format!("persistentvolume/{ns}");
    let annotations = json!({"pv.kubernetes.io/provisioned-by": "disks.example.com", format!("{SECRET}-name"): "csi", format!("{SECRET}-namespace"): ns.name});
    let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Mi"}, "persistentVolumeReclaimPolicy": policy,
        "csi": {"driver": "disks.example.com", "volumeHandle": ns.name},
        "claimRef": {"namespace": ns.name, "name": "data", "uid": ns.get("persistentvolumeclaim/data").uid()}});
    ns.make_with(&target, json!({"metadata": {"annotations": annotations}, "spec": spec}));
    ns.wait_for(&target, |volume| volume.phase() == "Bound");
    target
}

/// Does what the provisioner does once the volume is released. False if it has no Secret for that.
fn delete_disk(ns: &Namespace, volume: &str) -> bool {
    ns.wait_for(volume, |volume| volume.phase() == "Released");
    alive(ns, "secret/csi").is_ok() && ns.try_delete(volume).check().is_ok()
}

fn mounted(ns: &Namespace, policy: &str) -> String {
    ns.make("secret/csi");
    ns.create(claim(ns));
    let volumes = "[{name: v, persistentVolumeClaim: {claimName: data}}]";
    ns.make_with("statefulset/db", format!("spec: {{template: {{spec: {{volumes: {volumes}}}}}}}"));
    provision(ns, policy)
}

#[test]
fn the_disk_is_deleted_after_every_other_cleanup_and_before_the_namespace() {
    beside_plain(|ns, has_orderly| {
        let volume = mounted(ns, "Delete");
        ns.finalized("widget/backup");

        let kubectl = ns.kubectl(format!("delete namespace {ns}")).spawn();

        ns.wait_deleting("widget/backup");
        if has_orderly {
            ns.assert_spared(&["persistentvolumeclaim/data", "statefulset/db"]);
        } else {
            ns.wait_gone("secret/csi");
        }
        ns.clean_up("widget/backup");
        assert_eq!(delete_disk(ns, &volume), has_orderly);
        kubectl.wait().ok();
        if has_orderly {
            ns.wait_phase("Completed");
        }
    });
}

#[test]
fn a_disk_that_is_not_deleted_blocks_the_drain_until_it_is_given_up_and_its_volume_is_never_touched() {
    let ns = shared().namespace("disk");
    ns.policy("{blockedAfter: 1s, widenAfter: 1s, evictAfter: 2s}");
    let volume = mounted(&ns, "Delete");
    assert_mentions(&ns.orderly(format!("plan {ns}")).ok(), &["PersistentVolumeClaim/data", "its disk"]);
    ns.start_teardown();

    let entry = ns.wait_blocked(&format!("PersistentVolume/{ns}"), "has not deleted the disk");
    ns.wait_for(&ns.teardown(), |teardown| teardown["status"]["evictedAt"].is_string());

    let (_, command) = entry.text("/reason").split_once("To leave the disk: kubectl ").unwrap();
    ns.kubectl(command).ok();
    ns.wait_deleted();
    assert!(!ns.get(&volume).is_deleting());
}

#[test]
fn a_volume_that_is_retained_starts_no_drain() {
    let ns = shared().namespace("disk");
    mounted(&ns, "Retain");

    ns.delete_once().ok();

    assert!(!ns.exists(&ns.teardown()));
}

#[test]
fn helm_waits_with_the_secret_until_the_disk_of_its_claim_has_gone() {
    beside_plain(|ns, has_orderly| {
        ns.helm("install db").arg(chart(&[ns.object("secret/csi"), claim(ns)])).ok();
        let volume = provision(ns, "Delete");

        let helm = ns.helm("uninstall db").spawn();

        if has_orderly {
            ns.wait_for(&format!("helddeletion/{}", ns.get("secret/csi").uid()), |_| true);
        } else {
            ns.wait_gone("secret/csi");
        }
        assert_eq!(delete_disk(ns, &volume), has_orderly);
        helm.wait().ok();
        assert!(!ns.exists("secret/csi"));
    });
}

#[test]
fn a_disk_is_waited_for_though_a_cleanup_has_deleted_its_claim() {
    let ns = shared().namespace("disk");
    ns.policy("blockedAfter: 1s");
    let volume = mounted(&ns, "Delete");
    ns.finalized("widget/db");
    ns.start_teardown();
    ns.wait_deleting("widget/db");

    ns.delete("statefulset/db");
    ns.delete("persistentvolumeclaim/data");
    ns.wait_gone("persistentvolumeclaim/data");
    ns.clean_up("widget/db");

    ns.wait_blocked(&format!("PersistentVolume/{ns}"), "has not deleted the disk");
    assert!(delete_disk(&ns, &volume));
    ns.wait_released();
}

#[test]
fn a_volume_that_is_protected_in_mid_drain_keeps_its_claim_until_that_is_lifted() {
    let ns = shared().namespace("disk");
    let volume = mounted(&ns, "Delete");
    ns.finalized("widget/db");
    ns.start_teardown();
    ns.wait_deleting("widget/db");

    ns.patch(&volume, "metadata: {annotations: {orderly.dev/protect: the only copy}}");
    ns.clean_up("widget/db");

    ns.wait_blocked(&format!("PersistentVolume/{ns}"), "the only copy");
    ns.assert_spared(&["persistentvolumeclaim/data", "statefulset/db"]);
    ns.patch(&volume, "metadata: {annotations: {orderly.dev/protect: null}}");
    assert!(delete_disk(&ns, &volume));
}

#[test]
fn a_claim_that_a_skipped_workload_mounts_is_left_to_kubernetes_with_it() {
    beside_plain(|ns, _| {
        let volume = mounted(ns, "Delete");
        ns.patch("statefulset/db", "metadata: {labels: {orderly.dev/teardown: skip}}");
        ns.finalized("widget/backup");

        let kubectl = ns.kubectl(format!("delete namespace {ns}")).spawn();

        ns.wait_deleting("widget/backup");
        ns.clean_up("widget/backup");
        kubectl.wait().ok();
        assert!(!delete_disk(ns, &volume));
    });
}
