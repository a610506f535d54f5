//! What people are told about a drain. Other tests assert on fields, codes and names.
//!
//! Each has its own cluster, since a kind that another test breaks would be mentioned.
//! After a deliberate change, run these with `INSTA_UPDATE=always` and review the snapshots.

use insta::assert_snapshot;

use super::steps::*;
use crate::support::*;

/// Each command, with its exit code and all that it printed.
fn transcript(ns: &Namespace, lines: &[String]) -> String {
    let run = |line: &String| {
        let Output { code, stdout, stderr, .. } = ns.orderly(line).output();
        format!("$ orderly {line}\n{stdout}{stderr}[exit code {}]\n", code.unwrap())
    };
    ns.anonymize(&lines.iter().map(run).collect::<Vec<_>>().join("\n"))
}

#[test]
fn what_the_commands_say_with_no_drain() {
    let cluster = private();
    let ns = cluster.namespace("wording");
    // The plan counts it.
    ns.wait_for("configmap/kube-root-ca.crt", |_| true);
    let empty = transcript(&ns, &[format!("plan {ns}"), format!("status {ns}"), format!("cancel {ns}")]);

    ns.finalized_with("widget/hen", "spec: {widgetRef: {name: egg}}");
    ns.finalized_with("widget/egg", "spec: {widgetRef: {name: hen}}");
    ns.finalized_with("gadget/odd", in_wave("last"));
    ns.patch(&ns.target(), "metadata: {labels: {orderly.dev/teardown: skip}}");
    let lines = [format!("plan {ns}"), "plan none".into(), "abandon widget/hen --reason test --yes".into()];

    assert_snapshot!(format!("{empty}\n{}", transcript(&ns, &lines)));
}

#[test]
fn what_is_refused_during_a_drain() {
    let cluster = private();
    let ns = cluster.namespace("wording");
    ns.finalized("widget/slow");
    ns.start_teardown();
    ns.wait_deleting("widget/slow");
    let teardown = ns.teardown();
    let edit = |patch: &str| ns.try_patch(&teardown, patch);
    let retry = format!("{}?timeout=4s", ns.path(&ns.target()));

    let mut said = vec![
        eventually("a retry is answered", || {
            Some(ns.request("DELETE", &retry, &Value::Null).denied(429)).filter(|said| said.contains("Widget/slow"))
        }),
        ns.try_make("widget/another").denied(403),
        ns.try_patch(&format!("{teardown}/status"), "status: {remaining: 0}").denied(403),
        // Kubernetes' own part of this one differs between its versions.
        edit("spec: {requester: {username: somebody}}").refused(422, "").rsplit(": ").next().unwrap().to_owned(),
        edit("metadata: {annotations: {orderly.dev/abandon: 'yes'}}").denied(400),
        ns.orderly(format!("abandon {ns} --object widget/typo --reason test --yes")).fails(1, "").stderr,
    ];
    edit("spec: {abandon: [{reason: test, kind: Gizmo}]}").ok();
    said.push(edit("spec: {abandon: []}").denied(400));
    edit("spec: {action: Cancel}").ok();
    ns.wait_phase("Cancelled");
    said.extend([edit("spec: {action: HandOver}").denied(400), ns.delete_once().denied(409)]);

    let lines: Vec<_> = said.iter().map(|line| line.trim_end()).collect();
    assert_snapshot!(ns.anonymize(&lines.join("\n")));
}
