//! Owners outside the cluster. The AWX tests cover the ways in which such a service fails.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use jiff::{SignedDuration, Timestamp};

use super::kit::*;
use crate::support::*;

fn owner(server: &Server, more: &str) -> String {
    let urls = json!({"url": format!("{}/things/$(name)", server.url), "canaryUrl": format!("{}/canary", server.url), "interval": "1s"});
    json!({"external": merged(urls, more)}).to_string()
}

fn asked(server: &Server, path: &str) -> usize {
    server.requests().iter().filter(|request| request.path == path).count()
}

#[test]
fn only_404_and_410_mean_absent() {
    let ns = shared().namespace("codes");
    let server =
        Server::http(|request| Response::new(request.path.rsplit('/').next().unwrap().parse().unwrap_or(200), ""));
    let rule = ns.rule(secrets(&[&owner(&server, "{}")], EAGER));
    for code in [200, 204, 301, 400, 401, 403, 429, 500, 503, 404, 410] {
        ns.make(&format!("secret/{code}"));
    }

    ns.wait_counts(&rule, "{owned: 2, unknown: 7, collected: 2}");
    assert!(!ns.exists("secret/404") && !ns.exists("secret/410"));
}

#[test]
fn it_is_not_asked_during_admission_and_cannot_fail_a_create() {
    let ns = shared().namespace("unasked");
    let server = Server::http(|request| Response::new(if request.path == "/canary" { 200 } else { 404 }, ""));
    ns.rule(secrets(&[&owner(&server, "{}")], "mode: Deny"));

    ns.dry_create(ns.object("secret/dry")).ok();
    ns.make("secret/stored");
    eventually("the reconciler asks", || asked(&server, "/things/stored") > 0);
    assert_eq!(asked(&server, "/things/dry"), 0);
}

#[test]
fn an_owner_that_returned_since_it_was_last_asked_for_is_found_by_the_last_check() {
    let ns = shared().namespace("last-check");
    let has_returned = AtomicBool::new(false);
    let server = Server::http(move |request| {
        let is_there = match request.path.as_str() {
            "/things/returns" => has_returned.swap(true, Ordering::Relaxed),
            path => path == "/canary",
        };
        Response::new(if is_there { 200 } else { 404 }, "")
    });
    ns.rule(secrets(&[&owner(&server, "interval: 1h")], EAGER));
    ns.make("secret/returns");

    ns.collect_control("secret/control");
    ns.wait_tracked("secret/returns");
}

#[test]
fn a_service_that_is_not_trusted_or_has_no_token_is_not_asked() {
    let ns = shared().namespace("untrusted");
    let server = Server::https(|request| Response::new(if request.path == "/canary" { 200 } else { 404 }, ""));
    let rule = |name: &str, more: Value| {
        let rule =
            ns.rule(merged(secrets(&[&owner(&server, &more.to_string())], EAGER), json!({"match": {"name": name}})));
        ns.make(&format!("secret/{name}"));
        rule
    };
    let doubtful = [
        rule("other-ca", json!({"caBundle": Authority::generate().pem()})),
        rule("no-token", json!({"caBundle": server.ca, "tokenSecretRef": {"name": unique("missing"), "key": "token"}})),
    ];
    // As a Windows editor saves it.
    rule("control", json!({"caBundle": format!("\u{feff}{}", server.ca.replace('\n', "\r\n"))}));

    ns.wait_gone("secret/control");
    for rule in doubtful {
        ns.wait_counts(&rule, "{unknown: 1, collected: 0}");
    }
    assert_eq!(asked(&server, "/things/other-ca") + asked(&server, "/things/no-token"), 0);
}

#[test]
fn the_time_that_a_slow_answer_takes_is_not_part_of_the_period() {
    let ns = shared().namespace("slow");
    let server = Server::http(|request| {
        if request.path != "/canary" {
            return Response::new(404, "");
        }
        thread::sleep(secs(3));
        Response::new(200, "")
    });
    ns.rule(secrets(&[&owner(&server, "interval: 1h")], "collect: {neverOwnedFor: 1h}"));
    ns.make("secret/a");

    let mut unasked_at = Timestamp::now();
    eventually("the canary is asked", || {
        let now = Timestamp::now();
        (asked(&server, "/canary") == 0).then(|| unasked_at = now).is_none()
    });
    assert!(ns.wait_clock("secret/a") >= unasked_at + SignedDuration::from_secs(3));
}
