//! What a release's drain must never delete, hold or start.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::teardown::hook::Hook;

#[test]
fn what_helm_keeps_stays() {
    beside_plain(|ns, _| {
        let keep = "metadata: {annotations: {helm.sh/resource-policy: keep}}";
        let hook = "metadata: {annotations: {helm.sh/hook: post-install}}";
        install(ns, &[finalized(ns.object("gadget/kept"), keep), finalized(ns.object("gadget/hook"), hook)]);
        // Helm goes by its manifest.
        ns.patch("gadget/kept", "metadata: {annotations: {helm.sh/resource-policy: null}}");
        let annotations = json!({"meta.helm.sh/release-name": "db", "meta.helm.sh/release-namespace": ns.name});
        let copy =
            json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": annotations}});
        ns.finalized_with("gadget/copy", copy);
        let _operator = ns.operator("widget,gadget", |_, _| Ok(()));

        ns.helm("uninstall db").ok();

        ns.wait_gone("widget/db");
        ns.assert_intact(&["gadget/kept", "gadget/hook", "gadget/copy"]);
    });
}

#[test]
fn the_propagation_policy_is_helms() {
    beside_plain(|ns, _| {
        install(ns, &[]);
        ns.make_with("configmap/data", owned_by(&ns.get("widget/db")));
        let _operator = ns.operator("widget", |_, _| Ok(()));

        ns.helm("uninstall db --cascade=orphan").ok();

        ns.wait_gone("widget/db");
        ns.wait_for("configmap/data", |object| object.items("/metadata/ownerReferences").is_empty());
    });
}

#[test]
fn what_the_caller_may_not_delete_stays() {
    beside_plain(|ns, has_orderly| {
        install(ns, &[]);
        let user = unique("user");
        ns.grant(&user, "get,list,watch", "*");
        ns.grant(&user, "delete,update", "secrets,services,serviceaccounts,deployments,roles,rolebindings");

        let output = ns.as_user(&user).helm("uninstall db").fails(1, "failed to delete release");

        assert_eq!(
            output.says("Orderly does not drain release db: Widget/db cannot be deleted"),
            has_orderly,
            "{output}"
        );
        ns.assert_intact(&["widget/db"]);
        assert!(!ns.exists("deployment/operator") && records(ns).is_empty());
    });
}

#[test]
fn a_delete_by_somebody_else_starts_no_drain() {
    beside_plain(|ns, _| {
        install(ns, &[ns.object("configmap/left")]);
        let (intern, tenant) = (unique("intern"), unique("tenant"));
        ns.grant(&intern, "get,list,watch", "*");
        ns.grant(&intern, "delete,update,patch", "secrets");
        ns.grant(&tenant, "get,list,watch,delete", "*");
        mark_uninstalling(&ns.as_user(&intern));
        ns.as_user(&tenant).kubectl("delete service/operator").ok();
        // This one is taken for Helm, and left to go on.
        ns.as_user(&intern).kubectl("delete secret/operator").ok();

        ns.kubectl("delete configmap/left").ok();

        ns.assert_intact(&["widget/db"]);
        assert!(records(ns).is_empty());
    });
}

#[test]
fn other_admission_sees_the_requester() {
    let ns = shared().namespace("release");
    install(&ns, &[]);
    let user = unique("intern");
    ns.grant(&user, "*", "*");
    let _hook = Hook::judging(&ns, "DELETE widgets", |request| {
        request.text("/userInfo/username").starts_with("intern").then_some("no")
    });

    ns.as_user(&user).helm("uninstall db").fails(1, "failed to delete release");

    ns.assert_intact(&["widget/db"]);
}

#[test]
fn an_upgrade_and_a_rollback_are_never_held() {
    beside_plain(|ns, _| {
        install(ns, &[finalized(ns.object("gadget/old"), "spec: {secretRef: {name: old}}"), ns.object("secret/old")]);

        ns.helm("upgrade db").arg(chart(&objects(ns, &[ns.object("secret/new")]))).ok();
        assert!(ns.get("gadget/old").is_deleting() && !ns.exists("secret/old"));
        // Helm 3 cannot roll back to an object that is still being deleted.
        ns.clean_up("gadget/old");
        ns.helm("rollback db 1").ok();

        assert!(!ns.exists("secret/new") && records(ns).is_empty());
        ns.assert_intact(&["widget/db"]);
    });
}

#[test]
fn a_delete_while_a_pre_delete_hook_runs_starts_nothing_and_a_failed_hook_keeps_everything() {
    beside_plain(|ns, _| {
        install(ns, &[merged(ns.object("job/backup"), "metadata: {annotations: {helm.sh/hook: pre-delete}}")]);
        let helm = ns.helm("uninstall db --timeout=5s").spawn();
        ns.wait_for("job/backup", |_| true);
        assert_eq!(ns.select("secret", "status=uninstalling").len(), 1);

        ns.try_delete("service/operator").ok();
        helm.wait().fails(1, "Error");
        ns.try_delete("secret/operator").ok();

        ns.assert_intact(&["widget/db"]);
        assert!(records(ns).is_empty());
    });
}

#[test]
fn an_uninstall_after_its_hook_or_without_it_is_drained() {
    for skips_hook in [false, true] {
        let ns = shared().namespace("release");
        install(&ns, &[merged(ns.object("job/backup"), "metadata: {annotations: {helm.sh/hook: pre-delete}}")]);
        let operator = clickhouse::operator(&ns, &ns, "widget", secs(1));
        if skips_hook {
            ns.helm("uninstall db --timeout=1s").fails(1, "Error");
            ns.helm("uninstall db --no-hooks").ok();
        } else {
            let helm = ns.helm("uninstall db").spawn();
            ns.wait_for("job/backup", |_| true);
            ns.finish_job("backup");
            helm.wait().ok();
        }
        assert_eq!(operator.cleaned(), ["Widget/db"]);
    }
}

#[test]
fn a_dry_run_a_forged_review_and_a_stranger_start_nothing() {
    let ns = shared().namespace("release");
    install(&ns, &[]);
    ns.helm("uninstall db --dry-run").ok();
    let service = ns.get("service/operator");
    let marks = json!({"metadata": {"labels": service["metadata"]["labels"], "annotations": service["metadata"]["annotations"]}});
    ns.make_with("configmap/stranger", marks);
    mark_uninstalling(&ns);

    ns.try_delete_with("service/operator", "dryRun: [All]").ok();
    ns.try_delete("configmap/stranger").ok();
    let forged = review(json!({"operation": "DELETE", "namespace": ns.name, "oldObject": service})).to_string();
    for path in ["/helm/release", "/helm/release/guess", "/guess/helm/release"] {
        assert_eq!(shared().replica().post(path, forged.clone()).code, 404);
    }

    assert!(records(&ns).is_empty());
    ns.assert_intact(&["widget/db"]);
}

#[test]
fn a_release_with_no_cleanup_or_with_nothing_that_one_could_need_is_left_to_helm() {
    let ns = shared().namespace("release");
    for objects in [operator_objects(&ns), vec![finalized(ns.object("widget/alone"), "{}")]] {
        ns.helm("install db").arg(chart(&objects)).ok();
        assert!(!ns.helm("uninstall db").output().says("Orderly"));
    }
    assert!(records(&ns).is_empty() && ns.get("widget/alone").is_deleting());
}

#[test]
fn a_corrupt_record_and_a_compression_bomb_get_a_warning() {
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    bomb.write_all(b"{\"manifest\": \"").unwrap();
    bomb.write_all(&vec![b'a'; 40 << 20]).unwrap();
    for (record, why) in [(b"hunter3".to_vec(), "its record is corrupt"), (bomb.finish().unwrap(), "over 32 MiB")] {
        let ns = shared().namespace("release");
        install(&ns, &[]);
        ns.patch("secret/sh.helm.release.v1.db.v1", json!({"stringData": {"release": BASE64_STANDARD.encode(record)}}));
        mark_uninstalling(&ns);

        let reply = ns.try_delete("deployment/operator");

        reply.ok();
        assert_mentions(&reply.warnings().concat(), &["Orderly does not drain release db", why]);
        ns.assert_intact(&["widget/db"]);
    }
}
