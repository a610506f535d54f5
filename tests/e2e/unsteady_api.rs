//! An API server that is busy, or has only just started.

use std::{collections::HashSet, fs};

use parking_lot::Mutex;

use crate::support::*;

/// Relays this identity's calls, except those that `intercept` answers. Returns a kubeconfig that leads through it.
fn relay(api: &Api, intercept: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static) -> (Server, String) {
    let (http, upstream) = (Http::tls(api.ca(), "localhost", None), api.url().to_owned());
    let server = Server::http(move |request| {
        // Only whole answers can be relayed, and a watch has no end.
        if request.path.contains("watch=true") {
            return Response::new(503, "");
        }
        intercept(request).unwrap_or_else(|| {
            let headers = ["accept", "authorization", "content-type"].map(|name| (name, request.header(name)));
            let reply =
                http.send(&request.method, &format!("{upstream}{}", request.path), &headers, request.body.to_vec());
            Response::new(reply.code, reply.text)
        })
    });
    let kubeconfig = fs::read_to_string(api.kubeconfig()).unwrap().replace(api.url(), &server.url);
    (server, scratch_file("kubeconfig", kubeconfig))
}

/// Fails the first call of each kind.
fn fail_once() -> impl Fn(&Request) -> Option<Response> {
    let failed = Mutex::new(HashSet::new());
    move |request| failed.lock().insert((request.method.clone(), request.path.clone())).then(|| Response::new(500, ""))
}

#[test]
fn a_replica_starts_though_each_of_its_calls_first_fails() {
    let orderly = Setup::default().replicas(0).start();
    let (_relay, kubeconfig) = relay(&orderly.within(SYSTEM_NAMESPACE).as_service_account("orderly"), fail_once());

    let replica = orderly.spawn_replica(&format!("'--kubeconfig={kubeconfig}'"));

    replica.wait_until("it serves", || replica.log().contains(r#""message":"serving""#));
}

#[test]
fn a_look_outlasts_a_failure_of_each_list() {
    let ns = shared().namespace("unsteady");
    ns.finalized("widget/a");
    let (_relay, kubeconfig) = relay(&ns, fail_once());

    let plan = orderly(format!("plan {ns}")).env("KUBECONFIG", kubeconfig).ok();

    assert!(plan.contains("Widget/a"), "{plan}");
}

/// For a moment after its start, the API server serves custom resources that discovery does not show.
#[test]
fn a_look_finds_kinds_that_discovery_does_not_show_yet() {
    let ns = shared().namespace("undiscovered");
    ns.finalized("widget/a");
    let empty = json!({"kind": "APIGroupDiscoveryList", "items": []});
    let (_relay, kubeconfig) =
        relay(&ns, move |request| (request.path == "/apis").then(|| Response::json(200, &empty)));

    let plan = orderly(format!("plan {ns}")).env("KUBECONFIG", kubeconfig).ok();

    assert!(plan.contains("Widget/a"), "{plan}");
}

/// For a moment after its start, the API server answers 404 for every custom kind.
#[test]
fn a_404_that_names_no_object_is_not_taken_for_a_missing_teardown_or_policy() {
    let ns = shared().namespace("unserved");
    ns.finalized("widget/a");
    ns.start_teardown();
    let (_relay, kubeconfig) = relay(&ns, |request| {
        request.path.starts_with("/apis/orderly.dev/").then(|| Response::new(404, "404 page not found"))
    });

    for command in ["status", "plan"] {
        orderly(format!("{command} {ns}")).env("KUBECONFIG", &kubeconfig).fails(1, "404");
    }
}
