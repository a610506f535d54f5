//! The cleanups that plain Kubernetes strands.

use std::fmt::Write;

use super::*;

/// Lets the account `tenant` of `home` manage ConfigMaps where `api` is, and gives the targets that say so.
fn bind_tenant(api: &Api, role: &str, home: &Namespace) -> [(Api, String); 2] {
    let targets = [format!("{role}/{home}"), format!("{role}Binding/{home}")];
    api.make_with(&targets[0], "rules: [{apiGroups: [''], resources: [configmaps], verbs: ['*']}]");
    let subject = json!({"kind": "ServiceAccount", "name": "tenant", "namespace": home.name});
    api.make_with(&targets[1], json!({"roleRef": {"kind": role, "name": home.name}, "subjects": [subject]}));
    targets.map(|target| (api.clone(), target))
}

#[test]
fn a_flux_tenants_account_and_rbac_outlast_its_uninstall() {
    beside_plain(|ns, has_orderly| {
        let target_namespace = ns.namespace("target");
        ns.make("serviceaccount/tenant");
        ns.make("configmap/installed");
        let mut pruned = vec![(ns.within(&ns.name), "serviceaccount/tenant".to_owned())];
        pruned.extend(bind_tenant(ns, "Role", ns));
        pruned.extend(bind_tenant(&target_namespace, "Role", ns));
        pruned.extend(bind_tenant(ns, "ClusterRole", ns));
        operated(ns, "helmrelease/app", "spec: {serviceAccountName: tenant}");
        let (gate, pruner) = (Gate::default(), controller(ns, "pruner"));
        ns.within("").grant(&format!("system:serviceaccount:{ns}:pruner"), "delete", "*");
        let opened = gate.clone();
        let operator = ns.operator("helmrelease", move |api, _| {
            opened.check()?;
            let token = api.try_token("tenant").result()?;
            api.with_token(token.text("/status/token")).try_delete("configmap/installed").check()
        });
        let prune = || -> Vec<u16> {
            let as_pruner = |api: &Api| api.with_token(pruner.token());
            pruned.iter().map(|(api, target)| as_pruner(api).try_delete(target).code).collect()
        };

        pruner.delete("helmrelease/app");
        assert_eq!(prune(), [if has_orderly { 429 } else { 200 }; 7]);
        gate.open();
        if has_orderly {
            ns.wait_gone("helmrelease/app");
            for (api, target) in &pruned {
                api.wait_gone(target);
            }
        } else {
            eventually("the uninstall fails", || operator.last_error().is_some_and(|why| why.contains("not found")));
        }
        assert_eq!(ns.exists("configmap/installed"), !has_orderly);
    });
}

#[test]
fn a_release_record_outlasts_the_foreground_deletion_of_its_owner_and_collection_goes_on() {
    beside_plain(|ns, has_orderly| {
        let owner = operated(ns, "widget/app", json!({}));
        // More than the garbage collector has workers.
        let records: Vec<String> = (1..=24).map(|version| format!("secret/record-v{version}")).collect();
        for record in &records {
            ns.make_with(record, owned_by(&owner));
        }
        ns.make_with("configmap/part", owned_by(&owner));
        ns.make("configmap/outside");
        let gate = Gate::default();
        let opened = gate.clone();
        let _operator = ns.operator("widget", move |api, _| {
            opened.check()?;
            // With no record it finds no release, and lets go.
            if api.exists("secret/record-v1") { api.try_delete("configmap/outside").check() } else { Ok(()) }
        });

        ns.try_delete_with("widget/app", FOREGROUND).ok();
        if has_orderly {
            for record in &records {
                wait_refused(ns, record);
            }
            ns.flush_garbage();
            ns.wait_gone("configmap/part");
            // Helm replaces its record when an uninstall begins, and keeps only the labels.
            ns.patch("secret/record-v1", json!({"metadata": {"annotations": null}}));
            let collector = ns.within("kube-system").as_service_account("generic-garbage-collector").within(&ns.name);
            let reply = collector.try_delete("secret/record-v1");
            assert!(reply.denied(409).contains("Widget/app") && !reply.headers.contains_key("retry-after"), "{reply}");
        } else {
            ns.wait_gone("secret/record-v1");
        }
        gate.open();
        ns.wait_gone("widget/app");
        assert_eq!(ns.names("secret"), [""; 0]);
        assert_eq!(ns.exists("configmap/outside"), !has_orderly);
    });
}

#[test]
fn kubectl_waits_out_a_cleanup_and_status_shows_the_hold() {
    let ns = shared().namespace("holds");
    ns.make_with("secret/key", "stringData: {password: MARKER}");
    widget_naming(&ns, "a", "key");
    let file = ["widget/a", "secret/key"].iter().fold(String::new(), |mut file, target| {
        writeln!(file, "---\n{}", ns.object(target)).unwrap();
        file
    });
    let kubectl = ns.kubectl("delete -f -").stdin(file).spawn();
    wait_refused(&ns, "secret/key");

    let until = ns.orderly("status secret/key -o json").json().text("/hold/until").to_owned();
    let deleted: jiff::Timestamp = ns.get("widget/a").text("/metadata/deletionTimestamp").parse().unwrap();
    assert_eq!(until, (deleted + secs(1800)).to_string());
    let why = format!("held until the cleanup of Widget/a ends ({FINALIZER}), or {until} at the latest");
    let lift = format!("kubectl label secret/key -n {ns} orderly.dev/teardown=skip");
    let refusal = ns.try_delete("secret/key").denied(429);
    assert_eq!(
        refusal,
        format!(
            "Secret/key is {why}. Orderly then deletes it, unless it is written first. To delete it now, try again after: {lift}"
        )
    );
    let status = ns.orderly("status secret/key").ok();
    assert!(status.contains(&why) && status.contains(&lift) && status.contains("was refused at"), "{status}");
    assert!(ns.orderly("status widget/a").ok().contains("Held for its cleanup:"));
    assert_eq!(ns.orderly("status widget/a -o json").json()["heldForIt"][0]["name"], "key");
    eventually("the refusal leaves an Event", || ns.events("DeletionHeld").len() == 1);
    eventually("it is counted", || shared().leader().count("orderly_held_objects", "state=refused") > 0);
    assert!(shared().leader().count("orderly_holds_total", "") > 0);

    finish(&ns, "widget/a");
    kubectl.wait().ok();
    assert!(!ns.exists("secret/key"));
}

#[test]
fn objects_that_are_deleted_together_all_hold_the_secret_that_they_share() {
    let ns = shared().namespace("holds");
    ns.make("secret/shared");
    let names: Vec<String> = (0..20).map(|index| format!("w{index}")).collect();
    for name in &names {
        widget_naming(&ns, name, "shared");
    }
    ns.delete("widget/w0");
    std::thread::scope(|scope| {
        for name in &names[1..] {
            scope.spawn(|| ns.delete(&format!("widget/{}", *name)));
        }
    });
    assert!(ns.get("secret/shared").annotation(HELD_FOR).len() < 1500);

    for name in names.iter().rev() {
        assert!(is_held(&ns, "secret/shared"), "before {name}");
        finish(&ns, &format!("widget/{name}"));
    }
    wait_unlabelled(&ns, "secret/shared");
}

#[test]
fn a_secret_in_another_namespace_is_held_only_for_somebody_who_may_delete_it() {
    let (ns, other) = (shared().namespace("holds"), shared().namespace("other"));
    other.make("secret/key");
    let spec = json!({"spec": {"secretRef": {"name": "key", "namespace": other.name}}});
    let (tenant, admin, cluster_scoped) =
        (controller(&ns, "tenant"), administrator(&ns), format!("clusterwidget/{ns}"));
    for (client, target, holds) in
        [(&tenant, "widget/a", false), (&admin, "widget/b", true), (&admin, &cluster_scoped, true)]
    {
        operated(&ns, target, &spec);
        client.delete(target);
        assert_eq!(other.get("secret/key").label(HELD) == "true", holds, "{target}");
        assert_eq!(is_held(&admin.within(&other.name), "secret/key"), holds, "{target}");
        finish(&ns, target);
    }
    wait_unlabelled(&other, "secret/key");
}
