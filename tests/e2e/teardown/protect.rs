//! `orderly.dev/protect` on any object.

use super::controls::{PROTECTED, follow};
use super::releases::chart;
use super::steps::*;
use crate::support::*;

const REASON: &str = "holds the ledger";

/// Waits until the API server knows of the protection, and then deletes for real.
#[track_caller]
fn refusal(api: &Api, target: &str) -> String {
    eventually("a dry run is refused", || api.try_delete_with(target, "dryRun: [All]").code == 403);
    api.try_delete(target).refused(403, REASON)
}

#[test]
fn its_own_delete_and_a_delete_collection_are_refused_also_while_orderly_is_down() {
    let cluster = private();
    let ns = cluster.namespace("protected");
    let targets = ["secret/a", "widget/a", "persistentvolumeclaim/a", "pod/a", "clusterwidget/a"];
    for target in targets {
        eventually("it is made", || ns.try_make_with(target, PROTECTED).check());
    }
    cluster.kill();

    for target in targets {
        let message = refusal(&ns, target);
        ns.request("DELETE", &ns.path(target.split_once('/').unwrap().0), &Value::Null).refused(403, REASON);
        ns.assert_intact(&[target]);
        follow(&ns, &message, "To lift that");
        ns.delete(target);
    }
    ns.make("configmap/other");
    ns.delete("configmap/other");
    ns.patch(&ns.target(), PROTECTED);
    refusal(&ns, &ns.target());
}

#[test]
fn a_reason_that_is_long_empty_or_has_control_characters_protects_all_the_same() {
    let ns = shared().namespace("protected");
    for (name, reason) in [("long", "x".repeat(9000)), ("empty", String::new()), ("odd", "a\n\u{1b}[2Jb".into())] {
        let target = format!("configmap/{name}");
        ns.make_with(&target, json!({"metadata": {"annotations": {"orderly.dev/protect": reason}}}));

        let message = ns.try_delete(&target).refused(403, "orderly.dev/protect-");

        assert!(message.len() < 500 && !message.contains('\u{1b}'), "{message}");
    }
}

#[test]
fn its_owner_near_or_far_can_go_only_without_it() {
    let ns = shared().namespace("protected");
    let parent = ns.make_with("gadget/parent", owned_by(&ns.make("widget/top")));
    ns.make_with("persistentvolumeclaim/data", merged(owned_by(&parent), PROTECTED));

    for owner in ["widget/top", "gadget/parent"] {
        assert_mentions(&refusal(&ns, owner), &["PersistentVolumeClaim/data", &ns.name, "--cascade=orphan"]);
    }

    ns.kubectl("delete gadget/parent --cascade=orphan").ok();
    ns.delete("widget/top");
    ns.assert_spared(&["persistentvolumeclaim/data"]);
}

#[test]
fn a_protected_deployment_still_sheds_its_old_replica_sets() {
    let ns = shared().namespace("protected");
    let deployment = ns.make_with("deployment/web", PROTECTED);
    ns.make_with("replicaset/old", merged(owned_by(&deployment), PROTECTED));

    ns.delete("replicaset/old");

    ns.try_delete("deployment/web").refused(403, REASON);
}

#[test]
fn an_upgrade_that_drops_a_crd_loses_nothing() {
    beside_plain(|ns, is_protected| {
        let (group, team) = (format!("{}.example.com", unique("crd")), shared().namespace("team"));
        let (definition, instance) = (crd(&format!("{group}/v1"), "Database"), format!("database.{group}/main"));
        let target = format!("customresourcedefinition/{}", definition.name());
        ns.helm("install db").arg(chart(&[definition, ns.object("configmap/a")])).ok();
        let database = json!({"apiVersion": format!("{group}/v1"), "kind": "Database", "metadata": {"name": "main"}});
        let database = merged(database, if is_protected { PROTECTED } else { "{}" });
        eventually("the kind is served", || team.try_create(&database).check());

        let upgrade = ns.helm("upgrade db").arg(chart(&[ns.object("configmap/a")])).output();

        if !is_protected {
            return ns.wait_gone(&target);
        }
        assert!(upgrade.says(REASON), "{upgrade}");
        team.assert_spared(&[&instance, &target]);
        let message = refusal(ns, &target);
        assert_mentions(&message, &["Database/main", &team.name]);
        follow(ns, &message, "To override every object");
        ns.delete(&target);
        ns.wait_gone(&target);
    });
}

#[test]
fn a_crd_that_is_a_moment_old_is_refused_too() {
    let cluster = private();
    let ns = cluster.namespace("protected");
    cluster.replica().pause();
    cluster.install_crds(&[crd("new.example.com/v1", "Database")]);
    let database = json!({"apiVersion": "new.example.com/v1", "kind": "Database", "metadata": {"name": "main"}});
    eventually("the kind is served", || ns.try_create(merged(database.clone(), PROTECTED)).check());
    cluster.replica().resume();

    ns.try_delete("customresourcedefinition/databases.new.example.com").refused(403, REASON);
}

#[test]
fn its_release_is_refused_whole_and_can_still_be_upgraded() {
    let cluster = private();
    let ns = cluster.namespace("protected");
    let chart = chart(&[ns.object("deployment/web"), merged(ns.object("secret/data"), PROTECTED)]);
    ns.helm("install db").arg(&chart).ok();
    eventually("the release is known", || {
        cluster.list("mutatingwebhookconfiguration").iter().any(|it| it.to_string().contains("helm-protected"))
    });
    ns.wait_webhooks();

    let said = ns.helm("uninstall db").fails(1, REASON).stderr;

    ns.assert_spared(&["deployment/web", "secret/data"]);
    assert_mentions(&ns.orderly("plan --release db --fail-on refused").fails(5, "refused").stdout, &[REASON]);
    ns.helm("upgrade db").arg(&chart).ok();
    follow(&ns, &said, "To lift that");
    ns.helm("uninstall db").ok();
    assert!(!ns.exists("secret/data"));
}

#[test]
fn no_terminating_namespace_sticks_on_it() {
    let ns = plain_namespace(shared(), "protected");
    let owner = ns.make("widget/a");
    ns.make_with("secret/a", merged(owned_by(&owner), PROTECTED));
    refusal(&ns, "widget/a");

    ns.delete_once().ok();

    ns.wait_deleted();
}

#[test]
fn added_in_mid_drain_it_stops_the_drain_until_it_is_lifted() {
    let ns = shared().namespace("protected");
    ns.finalized("widget/a");
    ns.make("secret/data");
    ns.start_teardown();
    ns.wait_deleting("widget/a");

    ns.patch("secret/data", PROTECTED);
    ns.clean_up("widget/a");

    ns.wait_blocked("Secret/data", REASON);
    ns.assert_spared(&["secret/data"]);
    ns.patch("secret/data", "metadata: {annotations: null}");
    ns.wait_released();
}

#[test]
fn a_volume_protects_the_claim_and_the_namespace_that_would_take_its_disk() {
    let ns = shared().namespace("protected");
    ns.create(super::disks::claim(&ns));
    let volume = super::disks::provision(&ns, "Delete");
    ns.patch(&volume, PROTECTED);

    assert_mentions(&refusal(&ns, "persistentvolumeclaim/data"), &["PersistentVolume/", "Retain"]);
    ns.delete_once().refused(403, REASON);

    ns.patch(&volume, "spec: {persistentVolumeReclaimPolicy: Retain}");
    ns.delete("persistentvolumeclaim/data");
}

#[test]
fn a_cluster_scoped_owner_is_refused_whatever_uid_a_tenant_has_written() {
    let cluster = private();
    let (ns, owner) = (cluster.namespace("protected"), cluster.make("clusterrole/owner"));
    let forged = merged(owner.clone(), json!({"metadata": {"uid": "x".repeat(150_000)}}));
    ns.make_with("configmap/forged", merged(owned_by(&forged), PROTECTED));
    ns.make_with("widget/a", merged(owned_by(&owner), PROTECTED));

    assert_mentions(&refusal(&ns, "clusterrole/owner"), &["Widget/a"]);
}

#[test]
fn a_new_leader_protects_an_owner_from_the_start() {
    let cluster = private();
    let ns = cluster.namespace("protected");
    let owner = ns.make("configmap/owner");
    ns.make_with("secret/a", merged(json!({"metadata": {"ownerReferences": [owner.reference()]}}), PROTECTED));
    refusal(&ns, "configmap/owner");

    cluster.leader().terminate();
    let next = cluster.add_replica("");
    eventually("it has written its webhooks", || next.log().contains("registered webhooks"));

    ns.try_delete("configmap/owner").refused(403, REASON);
}
