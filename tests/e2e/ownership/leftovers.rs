//! `orderly audit` after real uninstalls, with no server.

use std::fs;

use crate::support::{cases::clickhouse::chart, *};

const GROUP: &str = "left.test.orderly.dev";

/// An ingress controller with a database, whose chart leaves something of every kind.
fn objects(ns: &Namespace) -> Vec<Value> {
    let with = |target: &str, fields: &str| merged(ns.object(target), fields);
    let hook = "metadata: {annotations: {helm.sh/hook: pre-install}, labels: {app.kubernetes.io/instance: edge}}";
    let keep = "metadata: {annotations: {helm.sh/resource-policy: keep}}";
    let service = json!({"namespace": ns.name, "name": "edge"});
    let webhook = json!({
        "name": "validate.edge.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": service},
        "rules": [{"operations": ["CREATE"], "apiGroups": ["networking.k8s.io"], "apiVersions": ["v1"], "resources": ["ingresses"]}],
    });
    let claim = merged(ns.object("persistentvolumeclaim/data"), "spec: {volumeName: disk, storageClassName: ''}");
    let subjects = json!([{"kind": "ServiceAccount", "name": "edge", "namespace": ns.name}]);
    vec![
        with("deployment/edge", "spec: {replicas: 0, template: {spec: {serviceAccountName: edge}}}"),
        with("service/edge", "spec: {selector: {app: edge}, ports: [{port: 443}]}"),
        with("serviceaccount/edge", "{}"),
        with("clusterrole/edge", &format!("rules: [{{apiGroups: [{GROUP}], resources: ['*'], verbs: ['*']}}]")),
        merged(
            with("clusterrolebinding/edge", "roleRef: {kind: ClusterRole, name: edge}"),
            json!({"subjects": subjects}),
        ),
        merged(ns.object("validatingwebhookconfiguration/edge"), json!({"webhooks": [webhook]})),
        merged(ns.object("statefulset/db"), json!({"spec": {"volumeClaimTemplates": [claim]}})),
        merged(with("secret/password", keep), "stringData: {password: MARKER}"),
        with("configmap/setup", hook),
        merged(crd(&format!("{GROUP}/v1"), "Route"), keep),
    ]
}

/// `FAMILY NAME` of each leftover.
fn found(reader: &Api, flags: &str) -> Vec<String> {
    let report = reader.orderly(format!("audit -o json {flags}")).json();
    let members = |family: &Value| -> Vec<String> {
        family.items("/objects").iter().map(|it| format!("{} {}", family.text("/name"), it.text("/name"))).collect()
    };
    report.items("/leftovers").iter().flat_map(members).collect()
}

#[track_caller]
fn expect(reader: &Api, expected: &[&str]) {
    eventually("the leftovers are found", || {
        let found = found(reader, "");
        if found == expected { Ok(()) } else { Err(format!("{found:?}")) }
    });
}

#[test]
fn what_uninstalls_leave_is_found_at_once_and_removed_by_family() {
    let cluster = Cluster::start();
    let (ns, reader) = (cluster.namespace("edge"), cluster.as_user("reader"));
    cluster.within("").grant("reader", "list,get", "*");
    cluster.make_with(
        "persistentvolume/disk",
        "spec: {capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce], csi: {driver: example.com, volumeHandle: h}}",
    );
    let folder = chart(&objects(&ns));
    fs::create_dir(format!("{folder}/crds")).unwrap();
    fs::write(format!("{folder}/crds/a.yaml"), crd("optional.example.com/v1", "Extra").to_string()).unwrap();
    ns.helm(format!("install edge '{folder}'")).ok();
    ns.wait_for("persistentvolume/disk", |disk| disk["status"]["phase"] == "Bound");
    let spec =
        "{holderIdentity: edge-5d8f7c9b4-x7k2p_1, leaseDurationSeconds: 15, renewTime: '2020-01-01T00:00:00.000000Z'}";
    cluster.within("kube-system").make_with("lease/leader", format!("spec: {spec}"));
    assert_eq!(found(&reader, "--settled-after 0s"), [""; 0], "it is healthy, and scaled to zero");

    ns.helm("uninstall edge").ok();
    let (crd, lease) = (format!("unused-crds routes.{GROUP}"), "stale-leases leader");
    expect(
        &reader,
        &["statefulset-claims data-db-0", "uninstalled-secrets password", "uninstalled-hooks setup", &crd, lease],
    );
    assert!(found(&reader, "--settled-after 0s").contains(&"unused-crds extras.optional.example.com".to_owned()));
    let gated = reader.orderly("audit --fail-on broken,leftovers").fails(5, "error: found 5 leftovers");
    assert!(gated.says("whose StatefulSet is gone (DATA)"));
    assert!(reader.orderly("audit statefulset-claims -o yaml").output().stderr.contains("can lose DATA"));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": ns.name, "name": "password"}});
    assert_eq!(yaml(&reader.orderly("audit uninstalled-secrets -o yaml").ok())["items"], json!([secret]));

    // Without its namespace, the release leaves all that is cluster-scoped.
    ns.helm(format!("install edge '{folder}'")).ok();
    ns.try_delete_namespace().ok();
    ns.wait_deleted();
    let service = json!({"namespace": ns.name, "name": "edge"});
    let spec = json!({"group": "m.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": service});
    cluster.make_with("apiservice/v1.m.example.com", json!({"spec": spec}));
    let urgent = ["dead-webhooks edge", "dead-apiservices v1.m.example.com"];
    let rest = ["stale-bindings edge", "released-volumes disk", &crd, lease];
    expect(&reader, &[&urgent[..], &rest].concat());
    let text = reader.orderly("audit --fail-on broken").fails(5, "found 2 missing backends").stdout;
    assert!(text.lines().nth(2).unwrap().starts_with("dead-webhooks: 1 "), "{text}");
    assert!(text.contains("BREAKS:  CREATE of ingresses.networking.k8s.io"), "{text}");
    assert!(reader.orderly("audit -o html").ok().contains("CREATE of ingresses.networking.k8s.io"));

    cluster.within("").grant("partial", "list,get", "validatingwebhookconfigurations,clusterrolebindings");
    let partial = cluster.as_user("partial").orderly("audit --settled-after 0s").ok();
    assert!(partial.starts_with("No leftovers") && partial.contains("could not be listed: dead-webhooks"), "{partial}");

    let pipe = "audit dead-webhooks -o yaml | \"$ORDERLY\" delete -f -";
    let asked = cluster.orderly_on_a_terminal(pipe).stdin("n\n").output().stdout;
    assert!(asked.contains("ValidatingWebhookConfiguration/edge") && asked.contains("nothing was changed"), "{asked}");
    assert!(cluster.exists("validatingwebhookconfiguration/edge"));
    cluster.orderly_on_a_terminal(pipe).stdin("y\n").ok();
    let list = reader.orderly("audit dead-apiservices -o yaml").ok();
    cluster.orderly("delete -f -").stdin(&list).fails(1, "no terminal");
    cluster.orderly("delete -f - --yes").stdin(&list).ok();
    expect(&reader, &rest);
    let nothing = reader.orderly("audit dead-webhooks -o yaml").ok();
    cluster.orderly("delete -f - --yes").stdin(nothing).fails(1, "no object was given");
    reader.orderly("audit dead-webhook").fails(1, "there is no family");
    reader.orderly("audit dead-webhooks -n default").fails(1, "leave out -n");
}

#[test]
fn objects_that_are_stuck_for_one_reason_are_one_finding() {
    let ns = shared().namespace("one-cause");
    for target in (0..40).map(|number| format!("widget/w{number}")) {
        ns.finalized(&target);
        ns.delete(&target);
    }
    let audit = |flags: &str| ns.orderly(format!("audit -n {ns} --stuck-after 0s {flags}"));
    let text = audit("").ok();
    assert_eq!(text.matches(FINALIZER).count(), 1, "{text}");
    assert!(text.find("40 objects: Widget/w").unwrap() < text.find("likely leaks").unwrap(), "{text}");
    assert_eq!(audit("-o html").ok().matches(FINALIZER).count(), 1);
    assert_eq!(audit("-o json").json().items("/stuck").len(), 40);
}
