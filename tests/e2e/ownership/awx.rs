//! AWX's image pull Secrets, whose true owner is a row in its database.

use super::kit::*;
use crate::support::*;

const TOKEN: &str = "awx-token-4c1f";

fn pull_secret(credential: u32) -> String {
    format!("secret/automation-1a2b3-image-pull-secret-{credential}")
}

/// Answers as AWX does. The token's user may read `visible`, and not `hidden`.
fn awx(visible: &'static [u32], hidden: &'static [u32]) -> impl Fn(&Request) -> Response + Send + Sync {
    move |request| {
        let path = request.path.as_str();
        let credential = path.strip_prefix("/api/v2/credentials/").and_then(|id| id.strip_suffix('/')?.parse().ok());
        let code = match credential {
            _ if !path.ends_with('/') => return Response::new(301, "").header("location", &format!("{path}/")),
            _ if path == "/api/v2/ping/" => 200,
            _ if request.header("authorization") != format!("Bearer {TOKEN}") => 401,
            Some(id) if visible.contains(&id) => 200,
            Some(id) if hidden.contains(&id) => 403,
            _ if path == "/api/v2/me/" => 200,
            _ => 404,
        };
        Response::json(code, &json!({}))
    }
}

/// Installs the rule that the docs show, pointed at this server. Returns its name and the token's Secret.
fn documented_rule(ns: &Namespace, server: &Server) -> (String, String) {
    let page = std::fs::read_to_string(repository("docs/reference/owners.md")).unwrap();
    let is_it = |block: &&str| block.starts_with("yaml") && block.contains("/api/v2/credentials/");
    let text = page.split("```").find(is_it).expect("the docs show the rule");
    let mut rule = yaml(&text["yaml".len()..].replace("https://awx.example.com", &server.url));
    let token = unique("awx");
    let external = &mut rule["spec"]["owners"][0]["external"];
    let key = external.text("/tokenSecretRef/key").to_owned();
    *external =
        merged(external.take(), json!({"caBundle": server.ca, "interval": "1s", "tokenSecretRef": {"name": token}}));
    let token = format!("secret/{token}");
    ns.within(SYSTEM_NAMESPACE).make_with(&token, json!({"stringData": {key: TOKEN}}));
    (ns.rule(merged(rule, json!({"spec": yaml(EAGER)}))), token)
}

#[test]
fn with_its_api_the_secret_goes_when_the_credential_does_and_never_because_awx_fails() {
    let ns = shared().namespace("awx");
    let server = Server::https(awx(&[1, 2, 3], &[]));
    let (rule, token) = documented_rule(&ns, &server);
    for credential in 1..=3 {
        ns.make(&pull_secret(credential));
    }
    // Another installation's numbers mean nothing to this one.
    ns.make("secret/automation-9f8e7-image-pull-secret-1");
    ns.wait_counts(&rule, "owned: 3");

    server.answer(awx(&[2], &[3]));
    ns.wait_gone(&pull_secret(1));
    ns.wait_counts(&rule, "{owned: 1, unknown: 1, collected: 1}");

    // Three answers span more than the rule's period.
    let survives = |mend: &dyn Fn()| {
        ns.wait_counts(&rule, "{owned: 0, unknown: 2, collected: 1}");
        let asked = || server.requests().iter().filter(|request| request.path.ends_with("/2/")).count();
        let before = asked();
        eventually("it is asked again", || asked() >= before + 3 || !ns.exists(&pull_secret(2)));
        assert_eq!(tracking(&ns.get(&pull_secret(2)))["absentSince"], Value::Null);
        mend();
        ns.wait_counts(&rule, "{owned: 1, unknown: 1, collected: 1}");
    };
    let mend_awx = || server.answer(awx(&[2], &[3]));

    server.answer(|_| Response::new(404, "default backend"));
    survives(&mend_awx);

    server.answer(|request| match request.path.as_str() {
        "/migrations_notran/" => Response::new(404, ""),
        "/api/v2/me/" => Response::new(200, ""),
        _ => Response::new(302, "").header("location", "/migrations_notran/"),
    });
    survives(&mend_awx);
    assert!(server.requests().iter().all(|request| request.path.starts_with("/api/v2/")), "a redirect was followed");

    let set_token =
        |value: &str| drop(ns.within(SYSTEM_NAMESPACE).patch(&token, json!({"stringData": {"token": value}})));
    set_token("expired");
    survives(&|| set_token(TOKEN));

    server.stop();
    ns.wait_counts(&rule, "{owned: 0, unknown: 2, collected: 1}");
    ns.wait_verdict(&pull_secret(2), "{state: unknown, action: none}");
    assert_eq!(ns.names("secret").len(), 3);
    assert!(!shared().log().contains(TOKEN));
}

#[test]
fn without_its_api_the_secret_goes_once_it_has_long_been_unused() {
    let ns = shared().namespace("awx-preset");
    ns.quick_preset("awx", "1s");
    ns.make_with("pod/automation-job-7", "spec: {imagePullSecrets: [{name: automation-1a2b3-image-pull-secret-1}]}");
    ns.make(&pull_secret(1));
    ns.make("secret/automation-hub-image-pull-secret");

    ns.collect_control(&pull_secret(2));
    ns.wait_tracked(&pull_secret(1));

    ns.delete("pod/automation-job-7");
    ns.wait_gone(&pull_secret(1));
    assert_eq!(ns.names("secret"), ["automation-hub-image-pull-secret"]);
}
