//! What tenants write stays text: in a URL, in a selector, in CEL and on a terminal.

use super::widget_rule;
use crate::support::*;

fn annotated(ns: &Namespace, name: &str, value: &str) -> Value {
    merged(ns.object(&format!("secret/{name}")), json!({"metadata": {"annotations": {"owner": value}}}))
}

fn owned_by(owner: &Value) -> Value {
    merged(widget_rule(), json!({"match": {"annotations": {"owner": "(?s).+"}}, "owners": [owner]}))
}

#[test]
fn an_annotation_cannot_steer_a_url_of_the_api_server() {
    let ns = shared().namespace("hostile-name");
    let object = json!({"apiVersion": "test.orderly.dev/v1", "kind": "Widget", "name": "$(annotation:owner)"});
    ns.rule(owned_by(&json!({"object": object})));
    ns.make("widget/a");
    ns.make("gadget/a");
    let owners = |value| ns.dry_create(annotated(&ns, "a", value)).ok().owners();

    assert_eq!(owners("a"), ["Widget/a"]);
    for value in ["a?watch=false", "a#", "a/status", "a/", "%61", "../gadgets/a", "..", ".", "a\n", "a b", "a\0"] {
        assert_eq!(owners(value), [""; 0], "{value:?}");
    }
}

#[test]
fn an_annotation_cannot_steer_the_url_of_an_external_owner() {
    let (ns, service) = (shared().namespace("hostile-url"), Server::https(|_| Response::new(200, "")));
    ns.rule(owned_by(&json!({"external": {
        "url": format!("{}/owners/$(annotation:owner)/state", service.url),
        "canaryUrl": format!("{}/canary", service.url),
        "caBundle": service.ca,
    }})));
    for (index, value) in ["..", ".", "../admin", "a?all=1#", "a b\r\nx: y", "%2e%2e"].into_iter().enumerate() {
        ns.create(annotated(&ns, &format!("s{index}"), value));
    }

    ns.orderly(format!("audit -n {ns}")).ok();

    let mut paths: Vec<_> = service.requests().into_iter().map(|request| request.path).collect();
    paths.sort();
    paths.dedup();
    let values = ["%252e%252e", "a%20b%0D%0Ax%3A%20y", "a%3Fall%3D1%23"];
    assert_eq!(paths, values.map(|value| format!("/owners/{value}/state")));
}

#[test]
fn an_annotation_cannot_widen_a_selector() {
    let ns = shared().namespace("hostile-selector");
    let labels = json!({"app": "$(annotation:owner)"});
    ns.rule(owned_by(&json!({"object": {"apiVersion": "test.orderly.dev/v1", "kind": "Widget", "labels": labels}})));
    ns.make_with("widget/found", "metadata: {labels: {app: a, tier: web}}");
    let finds_it = |value| {
        ns.create(annotated(&ns, "a", value));
        let explanation = ns.orderly("explain secret/a").ok();
        ns.delete("secret/a");
        explanation.contains("Widget/found")
    };

    assert!(finds_it("a"));
    for value in ["a,tier=web", "a,tier", "=a", " a", "a&labelSelector=tier"] {
        assert!(!finds_it(value), "{value:?}");
    }
}

#[test]
fn a_pattern_cannot_change_the_expression_that_filters_for_it() {
    let ns = shared().namespace("hostile-cel");
    let text = "\\\") || true || (\"' \n\u{2028}\u{1f600}";
    ns.rule(merged(widget_rule(), json!({"match": {"annotations": {"owner": regex::escape(text)}}})));
    ns.make("widget/a");
    assert_eq!(ns.dry_create(annotated(&ns, "a", text)).ok().owners(), ["Widget/a"]);

    // A copy of the entry shows what the API server lets through its filter.
    let witness = Server::https(|request| request.admit(json!({"allowed": true})));
    let configuration = ns.get("mutatingwebhookconfiguration/orderly");
    let is_ours = |entry: &&Value| entry["namespaceSelector"].to_string().contains(&ns.name);
    let mut entry = configuration.items("/webhooks").iter().find(is_ours).unwrap().clone();
    entry["clientConfig"] = witness.client_config();
    let copy = format!("mutatingwebhookconfiguration/{ns}");
    ns.make_with(&copy, json!({"webhooks": [entry]}));
    ns.wait_webhooks();
    ns.dry_create(annotated(&ns, "other", "anything")).ok();
    ns.dry_create(annotated(&ns, "a", text)).ok();
    ns.delete(&copy);

    let sent: Vec<_> = witness.requests().iter().map(|request| request.json()["request"]["name"].take()).collect();
    assert_eq!(sent, ["a"]);
}

/// Clears the screen, sets the title, overwrites the line and reverses the text.
const ESCAPES: &str = "evil\x1b[2J\x1b]0;title\x07\r\u{9b}1m\u{202e}";

#[test]
fn names_annotations_and_events_cannot_steer_a_terminal() {
    let ns = shared().namespace("hostile-terminal");
    let object = json!({"apiVersion": "test.orderly.dev/v1", "kind": "Widget", "name": "$(annotation:owner)"});
    let kinds =
        json!([{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role"}, {"apiVersion": "v1", "kind": "Secret"}]);
    ns.rule(merged(owned_by(&json!({"object": object})), json!({"match": {"kinds": kinds}})));
    let annotations = json!({"owner": ESCAPES, "orderly.dev/teardown-wave": ESCAPES});
    ns.finalized_with("secret/a", json!({"metadata": {"annotations": {"owner": "evil\u{202e}"}}}));
    // RBAC's names may hold nearly anything.
    ns.finalized_with("role/a", json!({"metadata": {"name": ESCAPES, "annotations": annotations}}));
    let widget = ns.finalized("widget/stuck");
    ns.delete("widget/stuck");
    let involved = merged(widget.reference(), json!({"namespace": ns.name}));
    ns.make_with(
        "event/a",
        json!({"type": "Warning", "reason": "Failed", "message": ESCAPES, "involvedObject": involved}),
    );

    let commands =
        [format!("audit -n {ns} --all"), "explain secret/a".into(), format!("plan {ns}"), "status widget/stuck".into()];
    let lines = commands.iter().flat_map(|command| ["text", "json", "yaml"].map(|form| format!("{command} -o {form}")));
    for line in lines.chain([format!("plan {ns} -o mermaid")]) {
        let output = ns.orderly(&line).output();
        let shown = format!("{}{}", output.stdout, output.stderr);
        let steers = |letter: char| (letter.is_control() && letter != '\n') || letter == '\u{202e}';
        assert!(output.code == Some(0) && shown.contains("evil") && !shown.contains(steers), "{line}: {shown:?}");
    }
}

#[test]
fn a_drain_deletes_objects_by_their_exact_names() {
    let ns = shared().namespace("hostile-drain");
    let long = "a".repeat(300);
    let names = ["a?dryRun=All", "a#b", "a b", ESCAPES, &long];
    for name in names {
        ns.finalized_with("role/a", json!({"metadata": {"name": name}}));
    }

    let _client = ns.kubectl(format!("delete namespace {ns}")).spawn();

    eventually("each is being deleted", || ns.list("role").iter().all(Object::is_deleting));
    assert!(ns.is_active());
}
