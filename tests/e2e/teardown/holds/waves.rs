//! Argo CD sends all the DELETEs of a wave at once, in the foreground. What a cleanup needs may come first.

use std::thread;

use super::*;

/// Those that are listed first are sent first.
fn delete_at_once(client: &Api, targets: &[String]) {
    thread::scope(|scope| {
        for target in targets {
            // On a busy machine Orderly may have no time to record it, and asks for a retry.
            let is_settled = |reply: Reply| reply.code < 500 && !reply.message().ends_with("Try again");
            scope
                .spawn(move || eventually("it is answered", || is_settled(client.try_delete_with(target, FOREGROUND))));
        }
    });
}

fn argo(ns: &Namespace) -> Api {
    let name = format!("system:serviceaccount:{ns}:argocd-application-controller");
    ns.as_member(&name, &["system:masters"])
}

#[test]
fn twenty_cleanups_have_the_secret_that_was_deleted_at_the_same_instant() {
    beside_plain(|ns, has_orderly| {
        let mut targets = Vec::new();
        for name in (0..20).map(|number| format!("p{number}")) {
            ns.make(&format!("secret/{name}"));
            widget_naming(ns, &name, &name);
            targets.extend([format!("secret/{name}"), format!("widget/{name}")]);
        }

        delete_at_once(&argo(ns), &targets);

        let kept = ns.list("secret").iter().filter(|secret| !secret.is_deleting()).count();
        assert_eq!(kept, if has_orderly { 20 } else { 0 });
        let _operator = ns.operator("widget", |_, _| Ok(()));
        eventually("all is gone", || ns.list("widget").is_empty() && ns.list("secret").is_empty());
    });
}

#[test]
fn an_operator_and_its_resource_go_in_one_wave_with_their_namespace_or_without() {
    for has_namespace in [false, true] {
        beside_plain(|ns, has_orderly| {
            install_operator(ns, ns);
            ns.finalized("widget/a");
            let mut targets = Vec::from_iter(has_namespace.then(|| ns.target()));
            targets.extend(OPERATOR.into_iter().chain(["widget/a"]).map(String::from));

            delete_at_once(&argo(ns), &targets);

            assert_eq!(are_alive(ns, &OPERATOR).is_ok(), has_orderly);
            ns.clean_up("widget/a");
            for target in &targets {
                ns.wait_gone(target);
            }
        });
    }
}

#[test]
fn a_delete_that_no_other_follows_goes_through_although_its_object_keeps_changing() {
    let ns = shared().namespace("holds");
    ns.make("configmap/pruned");
    ns.finalized("widget/stays");
    let api = ns.within(&ns.name);
    let _writer = repeat(move || drop(api.try_patch("configmap/pruned", json!({"data": {"at": unique("write")}}))));

    argo(&ns).try_delete_with("configmap/pruned", FOREGROUND).ok();

    ns.wait_gone("configmap/pruned");
}

#[test]
fn a_needed_secret_waits_for_a_slow_delete_of_its_resource_and_another_secret_does_not() {
    let ns = shared().namespace("holds");
    ns.make("secret/needed");
    ns.make("secret/other");
    widget_naming(&ns, "a", "needed");
    let (argo, began) = (argo(&ns), Instant::now());

    thread::scope(|scope| {
        scope.spawn(|| delete_at_once(&argo, &["secret/needed".into()]));
        argo.try_delete_with("secret/other", FOREGROUND).ok();
        // As if its review were stuck at another replica, for longer than Orderly waits on a mere guess.
        thread::sleep(secs(3).saturating_sub(began.elapsed()));
        delete_at_once(&argo, &["widget/a".into()]);
    });

    assert!(!ns.get("secret/needed").is_deleting());
    ns.clean_up("widget/a");
    ns.wait_gone("secret/needed");
}
