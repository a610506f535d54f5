//! What people are told about ownership. Other tests assert on fields, codes and names.
//!
//! After a deliberate change, run these with `INSTA_UPDATE=always` and review the snapshots.

use insta::assert_snapshot;

use super::kit::*;
use crate::support::*;

#[test]
fn why_an_object_stays() {
    let ns = shared().namespace("wording");
    let rule = |name: &str, owner: &str, collect: &str| {
        named(name, &merged(secrets(&[owner], collect), json!({"match": {"name": format!("{name}(-.*)?")}})))
    };
    let jobs = merged(rule("running", WIDGET, EAGER), "spec: {match: {kinds: [{apiVersion: batch/v1, kind: Job}]}}");
    ns.make_with("pod/p", json!({"spec": mounting("eager-mounted")}));
    ns.make_with("widget/w", "spec: {anyField: searched}");
    ns.install_confined(json!([
        jobs,
        rule("eager", WIDGET, EAGER),
        rule("prompt", WIDGET, PROMPT),
        rule("tracked", TRACKED_WIDGET, PROMPT),
        rule("searched", "{usedBy: {}}", EAGER),
        rule("unnamed", &WIDGET.replace("$(name)", "'$(label:widget)'"), EAGER),
        rule("unserved", "{declared: {}}", EAGER),
    ]));
    for name in ["eager-owned", "eager-orphaned", "tracked"] {
        ns.make(&format!("widget/{name}"));
        ns.make(&format!("secret/{name}"));
    }
    for target in ["secret/eager-mounted", "secret/prompt", "secret/searched", "secret/unnamed", "secret/unmatched"] {
        ns.make(target);
    }
    ns.make("job/running");
    ns.make_with("secret/eager-kept", KEEP);
    ns.make_with("secret/eager-restored", "metadata: {labels: {velero.io/restore-name: r}}");
    ns.make_with("secret/unserved", "metadata: {annotations: {orderly.dev/owner: unserved/a}}");
    ns.kubectl("delete widget eager-orphaned --cascade=orphan").ok();
    ns.wait_kept_for("secret/eager-mounted", "Pod/p");
    ns.wait_kept_for("job/running", "Job");
    ns.wait_tracked("secret/searched");

    let secrets = ns.names("secret").into_iter().map(|name| format!("secret/{name}"));
    let why = |target: String| format!("{target}\n  {}", ns.explain(&target).text("/why"));
    let said: Vec<_> = secrets.chain(["job/running".to_owned()]).map(why).collect();
    assert_snapshot!(ns.anonymize(&said.join("\n")));
}

#[test]
fn why_an_object_is_refused() {
    let ns = shared().namespace("wording");
    let gone = ns.make("gadget/gone").reference();
    ns.delete("gadget/gone");
    let cases = [
        ("named", secrets(&[WIDGET], "{}"), json!({})),
        ("used", secrets(&["{usedBy: {}}"], "{}"), json!({})),
        ("any", yaml("match: {kinds: [{apiVersion: v1, kind: Secret}]}"), json!({})),
        ("dangling", secrets(&[WIDGET], "{}"), json!({"ownerReferences": [gone]})),
        (
            "unknown",
            secrets(&["{declared: {}}"], "failurePolicy: Fail"),
            json!({"annotations": {"orderly.dev/owner": "unserved/a"}}),
        ),
    ];

    let said = cases.map(|(name, spec, metadata)| {
        ns.rule(named(name, &merged(spec, json!({"mode": "Deny", "match": {"name": name}}))));
        ns.try_make_with(&format!("secret/{name}"), json!({"metadata": metadata})).denied(403)
    });

    assert_snapshot!(ns.anonymize(&said.join("\n")).replace(gone.text("/uid"), "UID"));
}

#[test]
fn what_release_says() {
    let ns = shared().namespace("wording");
    let rule = ns.rule(named("rule", &secrets(&[WIDGET], "{}")));
    ns.make("widget/a");
    ns.make("secret/a");
    let release = || ns.orderly(format!("release --rule {rule} -n {ns} --dry-run"));

    let refusal = release().fails(1, &rule).stderr;
    ns.edit_rule(&rule, "mode: Report");

    assert_snapshot!(ns.anonymize(&format!("{refusal}\n{}", release().ok())));
}
