//! Secret data, the secret path and tokens reach no log, Event, metric, status or output.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{CONFIGURATIONS, widget_rule};
use crate::support::*;

const MARKER: &str = "marker-in-secret-data";
const TOKEN: &str = "marker-in-a-token";

/// A Secret as `kubectl apply` leaves it: with its data once more in an annotation.
fn marked(ns: &Namespace, name: &str, part: &str) -> Value {
    let secret = merged(ns.object(&format!("secret/{name}")), json!({"stringData": {"password": MARKER}}));
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": secret.to_string()});
    merged(secret, json!({"metadata": {"labels": {"part": part}, "annotations": annotations}}))
}

fn rule_for(part: &str, fields: impl Manifest) -> Value {
    merged(merged(widget_rule(), json!({"match": {"labels": {"part": part}}})), fields)
}

/// Another webhook, which refuses each change to the Secrets of one part, and quotes them.
fn refuse_changes(ns: &Namespace, part: &str) -> Server {
    let webhook = Server::https(|request| {
        let quote = request.json()["request"]["oldObject"].take();
        let quote = format!("{} {}", quote["data"], quote["metadata"]["annotations"]);
        request.admit(json!({"allowed": false, "status": {"code": 403, "message": quote}, "warnings": [MARKER]}))
    });
    let entry = json!({
        "name": "refuser.test.orderly.dev",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": webhook.client_config(),
        "objectSelector": {"matchLabels": {"part": part}},
        "rules": [{"operations": ["UPDATE", "DELETE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]}],
    });
    ns.make_with(&format!("validatingwebhookconfiguration/{ns}"), json!({"webhooks": [entry]}));
    ns.wait_webhooks();
    webhook
}

struct Search {
    cluster: Installation,
    needles: Vec<String>,
}

impl Search {
    fn new(cluster: Installation) -> Self {
        let paths = cluster.within(SYSTEM_NAMESPACE).get("secret/orderly-webhook-path");
        let path = |key| String::from_utf8(BASE64_STANDARD.decode(paths["data"][key].as_str().unwrap()).unwrap());
        let plain = [MARKER.into(), TOKEN.into(), path("current").unwrap(), path("next").unwrap()];
        let needles = plain.into_iter().flat_map(|text: String| [BASE64_STANDARD.encode(&text), text]).collect();
        Self { cluster, needles }
    }

    #[track_caller]
    fn assert_clean(&self, place: &str, text: &str) {
        let leak = text.lines().find(|line| self.needles.iter().any(|needle| line.contains(needle)));
        assert_eq!(leak, None, "in {place}");
    }

    #[track_caller]
    fn run(&self, ns: &Namespace, command: &str, code: i32) {
        for format in ["text", "json"] {
            let output = ns.orderly(format!("{command} -o {format}")).output();
            assert_eq!(output.code, Some(code), "{output}");
            self.assert_clean(command, &output.to_string());
        }
    }

    #[track_caller]
    fn sweep(&self) {
        self.assert_clean("the log", &self.cluster.log());
        self.assert_clean("the metrics", &self.cluster.replica().admin_get("/metrics").text);
        let everywhere = self.cluster.within("");
        for object in ["event", "ownershiprule", "teardown", "namespace"].iter().flat_map(|kind| everywhere.list(kind))
        {
            self.assert_clean(&object.id(), &object.to_string());
        }
        for secret in everywhere.list("secret") {
            for key in ["orderly.dev/reference", "orderly.dev/tracking"] {
                self.assert_clean(key, secret.annotation(key));
            }
        }
    }
}

#[test]
fn no_path_leaks_secret_data_the_secret_path_or_a_token() {
    let search = Search::new(Setup::default().helm("--set log.level=trace").start());
    std::thread::scope(|scope| {
        for path in [ownership, external_owner, drain, malformed_reviews] {
            let search = &search;
            scope.spawn(move || path(search));
        }
    });

    search.cluster.delete(CONFIGURATIONS[0]);
    eventually("the registration fails", || search.cluster.replica().failed_registrations() > 0);
    search.sweep();
    assert!(search.cluster.log().contains("\"TRACE\""));
}

fn ownership(search: &Search) {
    let ns = search.cluster.namespace("ownership");
    let rule = ns.rule(rule_for("adopted|refused", "collect: {neverOwnedFor: 2s}"));
    ns.rule(rule_for("denied", "mode: Deny"));
    ns.rule(rule_for("warned", "mode: Warn"));
    let refuser = refuse_changes(&ns, "refused");
    ns.make("widget/at-once");
    assert_eq!(ns.create(marked(&ns, "at-once", "adopted")).owners(), ["Widget/at-once"]);
    for (name, part) in [("later", "adopted"), ("never", "adopted"), ("unchangeable", "refused")] {
        ns.create(marked(&ns, name, part));
    }
    ns.make("widget/later");
    ns.make("widget/unchangeable");
    search.assert_clean("a denial", &ns.try_create(marked(&ns, "denied", "denied")).refused(403, "OwnershipRule"));
    let [warning] = ns.try_create(marked(&ns, "warned", "warned")).warnings().try_into().unwrap();
    search.assert_clean("a warning", &warning);

    ns.wait_for("secret/later", |secret| secret.owners() == ["Widget/later"]);
    ns.wait_gone("secret/never");
    eventually("an adoption is refused", || !refuser.requests().is_empty());
    eventually("the collection is on record", || !ns.events("Collected").is_empty());
    for command in ["audit --all", "explain secret/later", "explain secret/unchangeable", "status secret/later"] {
        search.run(&ns, command, 0);
    }
    ns.delete(&format!("ownershiprule/{rule}"));
    search.run(&ns, &format!("release --rule {rule}"), 0);
}

fn external_owner(search: &Search) {
    let ns = search.cluster.namespace("external");
    let service = Server::https(|request| Response::new(500, request.header("authorization")));
    let tokens = json!({"stringData": {"sound": TOKEN, "unsendable": format!("{TOKEN}\n{TOKEN}")}});
    search.cluster.within(SYSTEM_NAMESPACE).make_with("secret/tokens", tokens);
    for key in ["sound", "unsendable"] {
        let external = json!({
            "url": format!("{}/owners/$(name)", service.url),
            "canaryUrl": format!("{}/canary", service.url),
            "caBundle": service.ca,
            "tokenSecretRef": {"name": "tokens", "key": key},
        });
        let rule = ns.rule(rule_for(key, json!({"owners": [{"external": external}]})));
        ns.create(marked(&ns, key, key));
        ns.wait_for(&format!("ownershiprule/{rule}"), |rule| rule["status"]["unknown"] == 1);
        search.run(&ns, &format!("explain secret/{key}"), 0);
    }
    assert_eq!(service.requests()[0].header("authorization"), format!("Bearer {TOKEN}"));
    service.stop();
    search.run(&ns, &format!("audit -n {ns}"), 0);
}

fn drain(search: &Search) {
    let ns = search.cluster.namespace("drain");
    for (name, part) in [("stuck", "plain"), ("guarded", "guarded")] {
        ns.create(merged(marked(&ns, name, part), json!({"metadata": {"finalizers": [FINALIZER]}})));
    }
    ns.delete("secret/guarded");
    let refuser = refuse_changes(&ns, "guarded");
    search.run(&ns, &format!("plan {ns}"), 0);
    search.run(&ns, "status secret/guarded", 0);
    search.run(&ns, "abandon secret/guarded --reason test --yes", 1);
    // The API server passes on the body of a webhook's error.
    refuser.answer(|request| Response::new(500, request.json()["request"]["oldObject"]["data"].to_string()));
    search.run(&ns, "status secret/guarded", 0);
    search.run(&ns, "abandon secret/guarded --reason test --yes", 1);
    let rehearsal = ns.try_delete_with(&ns.target(), "dryRun: [All]");
    search.assert_clean("a dry run", &format!("{rehearsal} {:?}", rehearsal.warnings()));

    let client = ns.kubectl(format!("delete namespace {ns}")).spawn();
    ns.wait_for("secret/stuck", Object::is_deleting);
    search.run(&ns, &format!("status {ns}"), 0);
    let abandon = ns.orderly(format!("abandon {ns} --reason test --yes")).output();
    search.assert_clean("abandon", &abandon.to_string());
    abandon.ok();
    ns.wait_gone("secret/stuck");
    search.run(&ns, &format!("status {ns}"), 0);
    search.sweep();

    ns.delete(&format!("validatingwebhookconfiguration/{ns}"));
    let deletion = client.wait();
    search.assert_clean("kubectl's output", &deletion.to_string());
    deletion.ok();
}

fn malformed_reviews(search: &Search) {
    let (replica, secret_path) = (search.cluster.replica(), search.cluster.secret_path());
    let whole = review(json!({"object": {"metadata": {"name": "a"}, "stringData": {"password": MARKER}}})).to_string();
    let bodies = [
        MARKER.to_owned(),
        format!("\"{MARKER}\""),
        whole[..whole.len() - 2].to_owned(),
        review(json!({"object": MARKER})).to_string(),
        review(json!({"dryRun": MARKER})).to_string(),
        merged(review(json!({})), json!({"kind": MARKER})).to_string(),
    ];
    let client = replica.client(None);
    for route in ["/own", "/forget", "/enforce", "/namespaces/create", &secret_path] {
        for body in &bodies {
            let reply = client.post(&replica.url(route), body.as_str());
            assert!(route == "/namespaces/create" || reply.code == 400, "{reply}");
            search.assert_clean("a reply", &reply.text);
        }
    }
    for (method, path, code) in [("POST", format!("{secret_path}/more"), 404), ("GET", secret_path, 405)] {
        let reply = client.send(method, &replica.url(&path), &[], Vec::new());
        assert_eq!(reply.code, code);
        search.assert_clean("a reply", &reply.text);
    }
}
