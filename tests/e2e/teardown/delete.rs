//! `orderly delete`, on a cluster with no server unless a test says otherwise.

use std::sync::LazyLock;

use crate::support::cases::clickhouse::{self, finalized, operator_objects};

use super::steps::*;
use crate::support::*;

fn bare() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::start);
    &CLUSTER
}

fn documents(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect::<Vec<_>>().concat()
}

/// A Secret, and then a finalized object that names it.
fn secret_first(ns: &Namespace) -> String {
    let objects = [ns.object("secret/key"), finalized(ns.object("widget/db"), "spec: {secretRef: {name: key}}")];
    for object in &objects {
        ns.create(object);
    }
    documents(&objects)
}

#[test]
fn a_secret_that_comes_before_its_user_in_the_file_outlasts_the_cleanup() {
    for (cluster, is_orderly) in [(&**bare(), false), (bare(), true), (shared(), true)] {
        let ns = cluster.namespace("file");
        let (file, operator) = (secret_first(&ns), ns.operator("widget", |api, _| alive(api, "secret/key")));

        if is_orderly {
            let receipt = ns.orderly("delete -f - --yes -o json").stdin(file).json();
            assert_eq!((receipt.text("/drained/0/names/0"), receipt.text("/deleted/0")), ("db", "Secret/key"));
        } else {
            ns.kubectl("delete -f - --wait=false").stdin(file).ok();
            eventually("the cleanup fails", || operator.last_error());
        }

        assert_eq!((ns.exists("secret/key"), ns.exists("widget/db")), (false, !is_orderly));
    }
}

#[test]
fn a_file_with_a_namespace_a_crd_and_their_operator_ends_clean_and_can_be_run_again() {
    let (name, group) = (unique("app"), format!("{}.example.com", unique("crd")));
    let (home, tenant) = (bare().namespace_named(&name, "{}"), bare().namespace("tenant"));
    let mut objects = vec![crd(&format!("{group}/v1"), "Database")];
    objects.extend(operator_objects(&home));
    for object in &objects {
        home.create(object);
    }
    objects.insert(0, home.object(&format!("namespace/{name}")));
    let database = json!({"apiVersion": format!("{group}/v1"), "kind": "Database", "metadata": {"name": "main"}});
    eventually("the kind is served", || tenant.try_create(finalized(database.clone(), "{}")).check());
    home.finalized("widget/made-by-hand");
    let operators = [(&tenant, &*format!("database.{group}")), (&home, "widget")]
        .map(|(scope, kind)| clickhouse::operator(&home, scope, kind, secs(1)));
    // As a Windows editor saves it.
    let file = scratch_file("app.yaml", format!("\u{feff}{}---\n", documents(&objects)).replace('\n', "\r\n"));

    home.orderly("delete --yes -f").arg(&file).ok();

    assert_eq!(operators.map(|operator| operator.cleaned()), [["Database/main"], ["Widget/made-by-hand"]]);
    home.wait_deleted();
    assert_mentions(&home.orderly("delete --yes -f").arg(&file).ok(), &["Deployment/operator was not found"]);
}

#[test]
fn nothing_is_deleted_without_a_yes_the_rights_and_a_file_that_is_right() {
    let ns = bare().namespace("file");
    let text = secret_first(&ns);
    let file = scratch_file("app.yaml", &text);
    let user = unique("user");
    ns.grant(&user, "get,list", "*");
    ns.grant(&user, "delete", "widgets");

    assert_mentions(
        &ns.orderly("delete --dry-run -f").arg(&file).ok(),
        &["1 object to drain", "Widget/db", "1 other object"],
    );
    ns.orderly("delete -f").arg(&file).stdin("n\n").fails(1, "nothing was changed");
    ns.orderly("delete -f -").stdin(&text).fails(1, "pass --yes");
    ns.as_user(&user).orderly("delete --yes -f").arg(&file).fails(1, "you may not delete Secret/key");
    ns.as_user(&user).orderly(format!("delete namespace {ns} --yes")).fails(4, "forbidden");
    ns.orderly("delete widget db").fails(1, "only `namespace NAME`");
    for (more, why) in [
        ("{apiVersion: test.orderly.dev/v1, kind: Wigdet, metadata: {name: a}}", "no kind"),
        ("{apiVersion: v1, kind: Secret, metadata: {generateName: a-}}", "no metadata.name"),
        ("{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: other}}", "but -n says"),
        ("{apiVersion: v1, kind: Secret, metadata: {name: ../a}}", "no object can have the name"),
        ("a: [", "not valid YAML"),
    ] {
        ns.orderly(format!("delete --yes -n {ns} -f -")).stdin(format!("{text}---\n{more}")).fails(1, why);
    }
    ns.patch("secret/key", "metadata: {annotations: {orderly.dev/protect: audit}}");
    ns.orderly(format!("delete namespace {ns} --yes")).fails(1, "audit");

    ns.assert_intact(&["secret/key", "widget/db"]);
}

#[test]
fn a_kind_that_is_hidden_in_one_namespace_is_still_drained_in_another() {
    let (open, closed, user) = (bare().namespace("open"), bare().namespace("closed"), unique("user"));
    open.grant(&user, "get,list,watch,delete", "*");
    closed.grant(&user, "get,list,delete", "widgets");
    let listed = [open.make("secret/key"), open.make("widget/db"), closed.make("widget/db")];
    let dependent = json!({"metadata": {"ownerReferences": [listed[1].reference()]}});
    open.finalized_with("gadget/disk", dependent);
    let deleted = Instant::now();
    let operator = open.operator("gadget", move |api, _| {
        if deleted.elapsed() > secs(3) { alive(api, "secret/key") } else { Err("not yet".into()) }
    });

    open.as_user(&user).orderly("delete -f - --yes").stdin(documents(&listed)).ok();

    assert_eq!(operator.cleaned(), ["Gadget/disk"]);
    assert!(!open.exists("secret/key") && !closed.exists("widget/db"));
}

#[test]
fn a_cleanup_that_does_not_end_in_time_keeps_what_it_needs() {
    let ns = bare().namespace("file");
    let file = secret_first(&ns);

    let output = ns.orderly("delete -f - --yes --timeout=1s").stdin(file).fails(1, "did not end in time");
    assert!(output.says("Widget/db") && !output.says("could not be read"), "{output}");
    ns.orderly(format!("delete namespace {ns} --yes --timeout=1s")).fails(1, "did not end in time");

    assert!(ns.is_active() && ns.exists("secret/key"));
}

#[test]
fn a_finalizer_that_waits_for_what_only_its_listed_namespace_takes_ends_as_with_kubectl() {
    // Only an installation has policies.
    for (cluster, is_orderly) in [(&**bare(), false), (shared(), true)] {
        let ns = cluster.namespace("file");
        ns.make_with("gadget/unlisted", "spec: {widgetRef: {name: db}}");
        let file = documents(&[ns.object(&ns.target())]) + &secret_first(&ns);
        let operator = ns.operator("widget", move |api, _| {
            (if is_orderly { alive(api, "secret/key") } else { Ok(()) })?;
            if api.exists("gadget/unlisted") { Err("it is still used".into()) } else { Ok(()) }
        });

        if is_orderly {
            ns.policy("widenAfter: 1s");
            ns.orderly("delete -f - --yes --timeout=60s").stdin(file).ok();
        } else {
            ns.kubectl("delete -f - --ignore-not-found").stdin(file).ok();
        }

        ns.wait_deleted();
        assert_eq!(operator.cleaned(), ["Widget/db"]);
    }
}

#[test]
fn a_namespace_is_drained_in_order_with_a_server_or_without() {
    for cluster in [&**bare(), shared()] {
        let ns = cluster.namespace("client");
        ns.finalized("widget/store");
        ns.finalized_with("gadget/bucket", "spec: {widgetRef: {name: store}}");
        ns.wait_for("serviceaccount/default", |_| true);
        let operator = ns.operator("widget,gadget", |api, _| api.try_token("default").check());

        assert_mentions(
            &ns.orderly(format!("delete namespace {ns} --yes")).ok(),
            &[&format!("Namespace/{ns} deleted")],
        );

        assert_eq!(operator.cleaned(), ["Gadget/bucket", "Widget/store"]);
        ns.wait_deleted();
    }
}
