//! Flux's real kustomize-controller, with Orderly and with plain Kubernetes. The test serves its artifacts.
//!
//! `ORDERLY_TEST_CONTROLLERS=DIR cargo test --test e2e gitops:: -- --ignored` runs them. The folder must have the
//! program as `bin/kustomize-controller`, and in `crds/` the CRDs of that and of source-controller.

mod flux;

use std::thread;

use self::flux::Flux;
use crate::support::*;

const DEPLOY_LIMIT: Duration = secs(30);

fn namespace(name: &str, has_orderly: bool) -> Value {
    let labels = if has_orderly { json!({}) } else { json!({"orderly.dev/teardown": "skip"}) };
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

/// It names `secret/key`, and no operator ever removes its finalizer.
fn stuck_widget(ns: &Namespace) -> Value {
    let metadata = json!({"metadata": {"namespace": ns.name, "finalizers": [FINALIZER]}});
    merged(merged(ns.object("widget/stuck"), metadata), "spec: {secretRef: {name: key}}")
}

fn placed(ns: &Namespace, target: &str) -> Value {
    merged(ns.object(target), json!({"metadata": {"namespace": ns.name}}))
}

#[test]
#[ignore = "needs the controllers"]
fn a_kustomization_that_manages_its_own_namespace_goes_with_it_whichever_is_deleted_first() {
    let flux = Flux::start();
    let case = |has_orderly: bool, is_kustomization_first: bool, is_tenant: bool| {
        let (name, elsewhere) = (unique("own"), flux.cluster.namespace("elsewhere"));
        let ns = flux.cluster.namespace_named(&name, namespace(&name, has_orderly));
        flux.deploy(&ns, "apps", is_tenant, &[namespace(&name, has_orderly), placed(&elsewhere, "configmap/data")]);

        let began = Instant::now();
        if is_kustomization_first {
            ns.delete("kustomization/apps");
        } else {
            ns.kubectl(format!("delete namespace {ns} --wait=false")).ok();
        }

        eventually_within(secs(120), "the namespace is gone", || !ns.exists(&ns.target()));
        let took = began.elapsed();
        eprintln!("orderly={has_orderly} kustomization first={is_kustomization_first} tenant={is_tenant}: {took:.0?}");
        // Without Orderly, a tenant's account may go before Flux has used it.
        if has_orderly || !is_tenant {
            assert!(!elsewhere.exists("configmap/data"));
        }
        if has_orderly {
            ns.wait_phase("Completed");
        }
    };
    thread::scope(|scope| {
        for bits in 0..8 {
            scope.spawn(move || case(bits & 1 == 0, bits & 2 == 0, bits & 4 == 0));
        }
    });
}

#[test]
#[ignore = "needs the controllers"]
fn sixteen_stuck_deletions_do_not_delay_an_unrelated_commit() {
    let flux = Flux::start();
    for has_orderly in [false, true] {
        let home = flux.cluster.namespace("apps");
        // Each way of waiting, by the controller's own account and by a tenant's, has as many as Flux has workers.
        let deploy = |number: u32| {
            let name = unique("stuck");
            let ns = flux.cluster.namespace_named(&name, namespace(&name, has_orderly));
            let (is_tenant, has_namespace) = (number.is_multiple_of(2), number % 4 < 2);
            let last = if has_namespace { namespace(&name, has_orderly) } else { placed(&ns, "secret/key") };
            flux.deploy(&home, &name, is_tenant, &[stuck_widget(&ns), last]);
            (ns, has_namespace)
        };
        let stuck: Vec<_> = (0..16).map(deploy).collect();

        for (ns, _) in &stuck {
            home.delete(&format!("kustomization/{ns}"));
        }
        let (began, other) = (Instant::now(), flux.cluster.namespace("unrelated"));
        flux.commit(&home, "unrelated", false, &[placed(&other, "configmap/new")]);

        eventually_within(DEPLOY_LIMIT, "the unrelated commit is deployed", || other.exists("configmap/new"));
        eprintln!("orderly={has_orderly}: deployed after {:.1?}", began.elapsed());
        for (ns, has_namespace) in &stuck {
            ns.wait_for("widget/stuck", Object::is_deleting);
            assert!(!has_orderly || if *has_namespace { ns.is_active() } else { ns.exists("secret/key") });
            ns.patch("widget/stuck", "metadata: {finalizers: []}");
        }
        for (ns, has_namespace) in &stuck {
            ns.wait_gone(&if *has_namespace { ns.target() } else { "secret/key".to_owned() });
            let target = format!("kustomization/{ns}");
            eventually_within(secs(120), "Flux has come back", || !home.exists(&target));
        }
    }
}
