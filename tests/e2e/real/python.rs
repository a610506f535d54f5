//! The Python clients. None waits for a deletion, so in plain Kubernetes each reports success for one that hangs.

use super::{software::python, tenant::*, *};

fn delete(ns: &Namespace, client: &str) -> Output {
    python(ns).arg(scratch_file("delete.py", include_str!("delete.py"))).arg(client).arg(&ns.name).output()
}

fn succeeds(client: &str, cleanup: Duration) {
    beside_plain("python", |ns, has_orderly| {
        let tenant = Tenant::new(ns, cleanup);

        delete(ns, client).ok();

        assert!(!ns.is_active());
        tenant.assert_outcome(has_orderly);
    });
}

fn gives_up(client: &str) {
    beside_plain("python", |ns, has_orderly| {
        let tenant = Tenant::new(ns, ENDLESS);

        let output = delete(ns, client);

        if has_orderly {
            output.fails(1, "will finish by itself");
            assert!(ns.is_active());
        } else {
            output.ok();
        }
        tenant.end_cleanup();
        tenant.assert_outcome(has_orderly);
    });
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn every_client_sees_a_quick_drain_succeed() {
    for client in ["kubernetes", "kubernetes_asyncio", "kr8s"] {
        succeeds(client, QUICK);
    }
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn kubernetes_retries_through_a_slow_drain() {
    succeeds("kubernetes", SLOW);
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn kubernetes_asyncio_gives_up_on_a_slow_drain_which_finishes_by_itself() {
    gives_up("kubernetes_asyncio");
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn kr8s_gives_up_on_a_slow_drain_which_finishes_by_itself() {
    gives_up("kr8s");
}
