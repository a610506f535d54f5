//! Ansible's `kubernetes.core.k8s`, with `state: absent` and `wait: true`.

use super::{software::python, tenant::*, *};

fn play(ns: &Namespace, has_orderly: bool) -> Output {
    // In plain Kubernetes no wait would be long enough.
    let variables = json!({"target": ns.name, "wait_seconds": if has_orderly { 90 } else { 10 }});
    let ansible = python(ns).line("-m ansible playbook --inventory localhost, --extra-vars").arg(variables.to_string());
    // The module keeps a cache of the cluster's kinds in the temporary folder.
    let ansible = ansible.env("TMPDIR", scratch_dir());
    ansible.arg(repository("tests/e2e/real/playbook.yaml")).output()
}

const TIMED_OUT: &str = "Timed out waiting on resource";

fn deletes_a_namespace(cleanup: Duration) {
    beside_plain("ansible", |ns, has_orderly| {
        let tenant = Tenant::new(ns, cleanup);

        let output = play(ns, has_orderly);

        if has_orderly {
            assert!(output.code == Some(0) && output.says("changed=1"), "{output}");
            assert!(!ns.exists(&ns.target()));
        } else {
            output.fails(2, TIMED_OUT);
        }
        tenant.assert_outcome(has_orderly);
    });
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn a_quick_drain_succeeds() {
    deletes_a_namespace(QUICK);
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn a_slow_drain_succeeds() {
    deletes_a_namespace(SLOW);
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn a_drain_that_outlasts_the_retries_fails_the_task_and_finishes_by_itself() {
    beside_plain("ansible", |ns, has_orderly| {
        let tenant = Tenant::new(ns, ENDLESS);

        play(ns, has_orderly).fails(2, if has_orderly { "will finish by itself" } else { TIMED_OUT });

        tenant.end_cleanup();
        tenant.assert_outcome(has_orderly);
        if has_orderly {
            assert!(play(ns, has_orderly).ok().contains("changed=0"));
        }
    });
}
