//! Past each limit comes a refusal, and other callers are still served.

use std::{iter, thread};

use super::harmless_review;
use crate::support::*;

const CONNECTIONS: usize = 2048;
const PER_ADDRESS: usize = 1024;

fn head(length: usize) -> String {
    request_head("/own", length)
}

#[test]
fn connections_are_limited_for_each_address_and_in_all() {
    allow_many_connections();
    let cluster = private();
    let (replica, review) = (cluster.replica(), harmless_review());
    let dial = replica.dialer();
    let open = |host| {
        let mut connection = dial(host);
        connection.post("/own", &review).ok().filter(|code| *code == 200).map(|_| connection)
    };
    let fill = |host| -> Vec<_> {
        let until_refused = || iter::from_fn(|| open(host)).take(CONNECTIONS).collect::<Vec<_>>();
        thread::scope(|scope| {
            let clients = [(); 16].map(|()| scope.spawn(until_refused));
            clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
        })
    };

    let mut first = fill(2);
    assert_eq!(first.len(), PER_ADDRESS);
    // These announce large bodies, and never send them.
    for connection in &mut first[..20] {
        connection.send(&head(7 << 20)).unwrap();
    }
    assert!(open(3).is_some(), "another address is served");
    for mut connection in first.drain(..20) {
        assert_eq!(connection.status().unwrap(), 408);
    }

    // The API server holds a few.
    let others = [fill(3), fill(4)];
    let total = first.len() + others.iter().map(Vec::len).sum::<usize>();
    assert!((CONNECTIONS - 32..=CONNECTIONS).contains(&total), "{total}");
    // One more is not turned away, which would let the API server's request through. It waits for room.
    let mut waiting = dial(2);
    assert_eq!(first.last_mut().unwrap().post("/own", &review).unwrap(), 200);
    replica.admin_get("/livez").ok();

    drop(first);
    assert_eq!(waiting.post("/own", &review).unwrap(), 200);
}

#[test]
fn a_low_limit_on_open_files_is_raised_above_the_limit_on_connections() {
    allow_many_connections();
    let (cluster, https, admin) = (Setup::default().replicas(0).start(), Port::claim(), Port::claim());
    let serve = format!("ulimit -Sn 256; exec \"$0\" serve --listen={https} --admin-listen={admin}");
    let shell = Run::new("sh").isolated().env("KUBECONFIG", cluster.kubeconfig());
    let server = shell.args(["-c", &serve]).arg(executable()).spawn();
    server.wait_until("it serves", || server.stderr().contains("serving"));

    let limits = std::fs::read_to_string(format!("/proc/{}/limits", server.id())).unwrap();
    let soft = limits.lines().find_map(|line| line.strip_prefix("Max open files")?.split_whitespace().next());
    assert!(soft.unwrap().parse::<usize>().unwrap() >= 4 * CONNECTIONS, "{limits}");
}

#[test]
fn slow_clients_are_cut_off() {
    let dial = shared().replica().dialer();
    let [no_handshake, mut half_a_head, mut half_a_body] = [(); 3].map(|()| dial(5));
    half_a_head.send("POST /own HTTP/1.1\r\nhost: ord").unwrap();
    half_a_body.send(&(head(1000) + "{")).unwrap();

    assert_eq!(dial(5).post("/own", &harmless_review()).unwrap(), 200);

    assert_eq!(half_a_body.status().unwrap(), 408);
    for connection in [no_handshake, half_a_head, half_a_body] {
        connection.wait_closed();
    }
}

#[test]
fn an_oversized_head_or_announced_body_is_refused_unread() {
    let dial = shared().replica().dialer();
    let mut large_body = dial(6);
    large_body.send(&head(1 << 40)).unwrap();
    assert_eq!(large_body.status().unwrap(), 413);

    // A server that refuses before it has read everything may reset the connection over its answer.
    let code = eventually("an answer arrives", || {
        let mut large_head = dial(6);
        large_head.send(&format!("POST /own HTTP/1.1\r\nfiller: {}", "a".repeat(40 << 10)))?;
        large_head.status()
    });
    assert_eq!(code, 431);
    assert_eq!(dial(6).post("/own", &harmless_review()).unwrap(), 200);
}

#[test]
fn deep_nesting_is_skipped_or_refused_and_never_recursed_into() {
    let replica = shared().replica();
    let nested = "[".repeat(20_000) + &"]".repeat(20_000);
    for (route, object, code) in [
        ("/own", json!({"metadata": {"name": "a"}, "data": "NESTED"}), 200),
        ("/own", json!({"metadata": {"name": "a", "labels": "NESTED"}}), 400),
        ("/check", json!({"metadata": {"name": "a"}, "spec": "NESTED"}), 400),
        ("/teardowns/stamp", json!({"metadata": {"name": "a"}, "spec": {"abandon": "NESTED"}}), 400),
    ] {
        let body = review(json!({"object": object})).to_string().replace("\"NESTED\"", &nested);
        let reply = replica.post(route, body);
        assert_eq!(reply.code, code, "{object}: {reply}");
    }
    replica.post("/own", harmless_review()).ok();
}

#[test]
fn reviews_share_a_limited_memory_and_a_deletion_is_drained_while_it_is_full() {
    let cluster = private();
    let (replica, ns) = (cluster.replica(), cluster.namespace("crowded"));
    ns.finalized("widget/a");
    let dense = |values| review(json!({"object": {"spec": vec![0; values]}})).to_string();
    // A server that refuses before it has read everything may reset the connection over its answer.
    let answer = |body: &str| eventually("an answer arrives", || replica.dialer()(7).post("/own", body));
    assert_eq!(answer(&dense(270_000)), 413);

    let (large, mut stalled) = (dense(240_000), Vec::new());
    eventually("another large review finds no room", || {
        let mut connection = replica.dialer()(7);
        connection.send(&(head(large.len() + 1) + &large)).ok();
        stalled.push(connection);
        answer(&dense(30_000)) == 503
    });

    assert_eq!(answer(&harmless_review()), 200);
    ns.try_delete_namespace().refused(429, "Widget/a");
    eventually("stalled reviews give their room back", || answer(&large) == 200);
}

#[test]
fn a_rule_that_is_slow_to_compile_runs_out_of_time_and_holds_up_no_other_review() {
    let cluster = private();
    let replica = cluster.replica();
    // Each of these classes is case-folded one code point at a time.
    let labels: Value = (0..16).map(|index| (format!("l{index}"), r"(?i)\p{Any}".repeat(90))).collect();
    let rule = json!({
        "apiVersion": "orderly.dev/v1alpha1", "kind": "OwnershipRule", "metadata": {"name": "slow"},
        "spec": {"mode": "Warn", "match": {"kinds": [{"apiVersion": "v1", "kind": "Secret"}], "labels": labels}},
    });

    let reply = replica.post("/check?timeout=100ms", review(json!({"object": rule})).to_string());

    assert!(reply.code == 500 && reply.text.contains("ran out of time"), "{reply}");
    replica.post("/own", harmless_review()).ok();
    replica.admin_get("/livez").ok();
}

#[test]
fn a_review_that_names_no_namespace_lists_none() {
    let ns = shared().namespace("unnamed");
    let warnings = |name: &str| {
        let old = json!({"metadata": {"name": name}, "spec": {"finalizers": ["kubernetes"]}});
        let reply = shared().replica().post("/namespaces/finalize", review(json!({"oldObject": old})).to_string());
        reply.json()["response"]["warnings"].take()
    };
    eventually("a named one is looked at", || warnings(&ns.name).to_string().contains("orderly abandon"));
    assert_eq!(warnings(""), Value::Null);
}
