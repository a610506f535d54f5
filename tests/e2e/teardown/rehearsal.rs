//! Only a real DELETE that would be accepted starts a drain.

use std::thread;

use super::{hook::*, steps::*};
use crate::support::*;

/// It allows every dry run, and takes this long to deny the real DELETE.
fn lenient_with_dry_runs(ns: &Namespace, pause: Duration) -> Hook {
    Hook::judging(ns, "DELETE namespaces", move |request| {
        thread::sleep(if is_dry_run(request) { Duration::ZERO } else { pause });
        (!is_dry_run(request)).then_some("this namespace is precious")
    })
}

#[test]
fn a_webhook_that_allows_dry_runs_and_denies_the_delete_loses_nothing() {
    for pause in [0, 400, 2000].map(Duration::from_millis) {
        beside_plain(|ns, _| {
            ns.finalized("widget/a");
            let _guard = lenient_with_dry_runs(ns, pause);

            ns.kubectl(format!("delete namespace {ns}")).fails(1, "precious");
            ns.orderly(format!("delete namespace {ns} --yes")).fails(1, "precious");

            assert!(!ns.exists(&ns.teardown()));
            ns.assert_intact(&["widget/a"]);
        });
    }
}

#[test]
fn a_slow_webhook_that_allows_the_delete_lets_the_drain_start() {
    let ns = shared().namespace("slow");
    ns.finalized("widget/a");
    let _other = Hook::judging(&ns, "DELETE namespaces", |_| {
        thread::sleep(Duration::from_millis(700));
        None
    });
    let operator = ns.operator("widget", |api, _| api.try_token("default").check());

    ns.kubectl(format!("delete namespace {ns} --wait=false")).ok();

    assert_eq!(operator.cleaned(), ["Widget/a"]);
}

#[test]
fn with_no_server_the_command_drains_nothing_that_another_webhook_may_protect() {
    let cluster = Cluster::start();
    let ns = cluster.namespace("guarded");
    ns.finalized("widget/a");
    let _guard = lenient_with_dry_runs(&ns, Duration::ZERO);

    ns.orderly(format!("delete namespace {ns} --yes")).fails(1, "guard.test.orderly.dev may refuse");

    ns.assert_intact(&["widget/a"]);
}

#[test]
fn the_answer_to_a_delete_with_a_version_precondition_is_its_outcome() {
    beside_plain(|ns, _| {
        ns.finalized("widget/a");
        let delete = |version: &str| {
            let options = json!({"preconditions": {"resourceVersion": version}});
            eventually("Orderly is not busy", || {
                Some(ns.try_delete_with(&ns.target(), &options)).filter(|reply| reply.code != 429)
            })
        };
        let stale = ns.get(&ns.target()).text("/metadata/resourceVersion").to_owned();
        let current = ns.patch(&ns.target(), "metadata: {labels: {a: b}}").text("/metadata/resourceVersion").to_owned();

        delete(&stale).refused(409, "recondition");
        ns.assert_intact(&["widget/a"]);

        delete(&current).ok();
        assert!(!ns.is_active());
        ns.clean_up("widget/a");
    });
}
