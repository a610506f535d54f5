//! `collect.saveFor` and `orderly restore`.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::kit::*;
use crate::support::*;

const MARKER: &str = "MARKER-PRIVATE-KEY";
const SAVING: &str = "collect: {ownerGoneFor: 1s, saveFor: 7d}";

fn make_pair(ns: &Api, name: &str, data: &[u8]) -> Value {
    ns.make(&format!("widget/{name}"));
    let fields = json!({"data": {"key": BASE64_STANDARD.encode(data)}, "metadata": {"labels": {"app": "shop"}}});
    ns.make_with(&format!("secret/{name}"), fields)
}

fn random(bytes: usize) -> Vec<u8> {
    std::iter::repeat_with(|| fastrand::u8(..)).take(bytes).collect()
}

fn saved(ns: &Namespace) -> Vec<String> {
    let listed = ns.orderly(format!("restore -n {ns} -o json")).json();
    listed.items("/objects").iter().map(|row| row.text("/name").to_owned()).collect()
}

#[track_caller]
fn wait_event(ns: &Namespace, reason: &str, words: &str) {
    eventually(&format!("a {reason} Event says {words}"), || {
        ns.events(reason).iter().any(|event| event.text("/message").contains(words))
    });
}

#[test]
fn what_the_collector_or_a_reference_deletes_comes_back_the_same_and_stays() {
    for (owner, reason) in [(WIDGET, "GarbageCollected"), (TRACKED_WIDGET, "Collected")] {
        let ns = shared().namespace("undo");
        let rule = ns.rule(merged(secrets(&[owner], SAVING), "collect: {neverOwnedFor: 1s}"));
        let before = make_pair(&ns, "a", MARKER.as_bytes());
        ns.delete("widget/a");
        ns.wait_gone("secret/a");
        wait_event(&ns, reason, "orderly restore");
        assert_eq!(saved(&ns), ["a"]);

        ns.orderly("restore secret/a").stdin("n\n").fails(1, "nothing was changed");
        assert!(!ns.exists("secret/a"));
        let said = ns.orderly("restore secret/a --yes").ok();
        let after = ns.get("secret/a");
        assert_eq!([&after["data"], &after["metadata"]["labels"]], [&before["data"], &before["metadata"]["labels"]]);
        assert!(after.owners().is_empty() && after.annotation("orderly.dev/keep") == "true", "{after:#}");
        ns.collect_control("secret/control");
        assert_eq!(ns.get("secret/a").uid(), after.uid());

        let edited = ns.patch("secret/a", "stringData: {key: newer}");
        ns.orderly("restore secret/a --yes").fails(1, "never overwritten");
        let both = ns.orderly(format!("restore --rule {rule} --yes -o json")).json();
        let results: Vec<_> = both.items("/objects").iter().map(|row| row.text("/result")).collect();
        assert_eq!((results, ns.get("secret/a")), (vec!["exists", "restored"], edited));
        ns.orderly("restore secret/other --yes").fails(1, "no copy of \"other\"");

        let audit = shared().orderly(format!("audit --all -n {SYSTEM_NAMESPACE} -o json")).ok();
        assert!(!audit.contains("orderly-saved"));
        let (events, status) =
            (json!(ns.list("event")).to_string(), ns.get(&format!("ownershiprule/{rule}")).to_string());
        for shown in [said, events, status, audit, shared().log(), ns.orderly("restore -o yaml").ok()] {
            assert!(!shown.contains(MARKER) && !shown.contains(before.text("/data/key")));
        }
    }
}

#[test]
fn a_rule_without_save_for_saves_nothing_and_a_copy_expires() {
    let ns = shared().namespace("expiry");
    let rule = ns.rule(secrets(&[WIDGET], "{}"));
    make_pair(&ns, "a", b"a");
    ns.delete("widget/a");
    ns.wait_gone("secret/a");
    assert_eq!(saved(&ns), NONE);

    ns.edit_rule(&rule, "collect: {saveFor: 10s}");
    make_pair(&ns, "b", b"b");
    ns.delete("widget/b");
    wait_event(&ns, "GarbageCollected", "orderly restore");
    eventually("the copy has expired", || saved(&ns).is_empty());

    let narrowed =
        ns.try_patch(&format!("ownershiprule/{rule}"), "spec: {match: {kinds: [{apiVersion: v1, kind: ConfigMap}]}}");
    assert!(narrowed.warnings().concat().contains("on a Secret stay in force"), "{narrowed}");
}

#[test]
fn an_object_near_the_size_limit_is_saved_or_else_kept() {
    let ns = shared().namespace("large");
    ns.rule(secrets(&[WIDGET], SAVING));
    let fits = make_pair(&ns, "fits", &random(990_000));
    make_pair(&ns, "too-large", &random((1 << 20) - 10));
    ns.delete("widget/fits");
    ns.delete("widget/too-large");

    ns.wait_gone("secret/fits");
    ns.orderly("restore secret/fits --yes").ok();
    assert!(ns.get("secret/fits")["data"] == fits["data"]);
    wait_event(&ns, "NotSaved", "does not fit");
    assert_eq!(ns.get("secret/too-large").owners(), NONE);
}

#[test]
fn a_job_comes_back_suspended_once_its_namespace_is_there_again() {
    let ns = shared().namespace("job");
    let rule = ns.rule(merged(secrets(&[WIDGET], SAVING), "match: {kinds: [{apiVersion: batch/v1, kind: Job}]}"));
    ns.make("widget/migrate");
    ns.make("job/migrate");
    ns.finish_job("migrate");
    ns.delete("widget/migrate");
    ns.wait_gone("job/migrate");
    ns.kubectl(format!("delete namespace {ns}")).ok();

    let restore = || ns.orderly(format!("restore --rule {rule} --yes"));
    restore().fails(1, "is gone; create it");
    ns.make(&ns.target());
    assert!(restore().ok().contains("suspended"));
    ns.wait_for("job/migrate", |job| job.condition("Suspended")["status"] == "True");
    assert_eq!(ns.names("pod"), NONE);
}

#[test]
fn nothing_goes_without_a_copy_while_the_store_is_full_or_orderly_is_down() {
    let cluster = Setup::default().helm("--set savedLimitMiB=1 --set teardown=off").start();
    let (ns, doomed) = (cluster.namespace("full"), cluster.namespace("doomed"));
    ns.rule(merged(secrets(&[WIDGET], SAVING), "match: {name: 'first|second|down'}"));
    doomed.rule(secrets(&[WIDGET], SAVING));
    for name in ["first", "second"] {
        make_pair(&ns, name, &random(600_000));
    }
    ns.delete("widget/first");
    ns.wait_gone("secret/first");
    ns.delete("widget/second");
    wait_event(&ns, "NotSaved", "limit of 1 MiB");
    assert!(ns.exists("secret/second") && cluster.replica().count("orderly_save_failures_total", "") > 0);
    cluster.within(SYSTEM_NAMESPACE).kubectl("delete secret -l orderly.dev/saved").ok();
    ns.wait_gone("secret/second");
    assert_eq!(saved(&ns), ["second"]);

    for (ns, name) in [(&ns, "down"), (&doomed, "a")] {
        assert_eq!(make_pair(ns, name, b"key").owners(), [format!("Widget/{name}")]);
    }
    cluster.kill();
    ns.delete("widget/down");
    ns.flush_garbage();
    // Neither a person nor the deletion of a namespace has to wait for Orderly.
    ns.try_delete_with("secret/down", "dryRun: [All]").ok();
    doomed.kubectl(format!("delete namespace {doomed}")).ok();
    assert!(ns.exists("secret/down"));

    cluster.add_replica("");
    ns.wait_gone("secret/down");
    assert_eq!(saved(&ns), ["down", "second"]);
}
