//! The real Python clients, and a real kopf operator. They need Python 3 with `venv`.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::thread;

use super::{diagnosis::reason_of, steps::*};
use crate::support::*;

fn file(name: &str) -> String {
    repository(&format!("tests/e2e/teardown/python/{name}"))
}

fn python(api: &Api) -> Run {
    static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
        let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python");
        Run::new("python3").line("-m venv").arg(&home).ok();
        Run::new(home.join("bin/pip")).line("install --quiet --requirement").arg(file("requirements.txt")).ok();
        home.join("bin/python")
    });
    Run::new(&*PYTHON).isolated().env("KUBECONFIG", api.kubeconfig()).env("PYTHONDONTWRITEBYTECODE", "1")
}

fn delete_with(client: &str, cleanup: Duration) -> String {
    let ns = shared().namespace("python");
    ns.finalized("widget/a");
    let mut first_seen = None;
    let operator = ns.operator("widget", move |api, _| {
        let is_done = first_seen.get_or_insert_with(Instant::now).elapsed() > cleanup;
        if is_done { api.try_token("default").check() } else { Err("still at work".into()) }
    });
    let process = python(&ns).arg(file("delete.py")).arg(client).arg(&ns.name).spawn();
    eventually_within(secs(200), "the client ends", || !process.is_running());
    ns.wait_phase("Completed");
    assert_eq!(operator.cleaned(), ["Widget/a"]);
    process.wait().ok()
}

#[test]
#[ignore = "installs Python packages: cargo test --test e2e python -- --ignored"]
fn every_client_sees_a_short_drain_succeed_and_only_one_retries_a_long_one() {
    let cases = [
        ("kubernetes", 12, "success"),
        ("kubernetes_asyncio", 12, "success"),
        ("kr8s", 12, "success"),
        ("kubernetes", 40, "success"),
        ("kubernetes_asyncio", 40, "will finish by itself"),
        ("kr8s", 40, "will finish by itself"),
    ];
    thread::scope(|scope| {
        for (client, seconds, seen) in cases {
            scope.spawn(move || assert_mentions(&delete_with(client, secs(seconds)), &[seen]));
        }
    });
}

#[test]
#[ignore = "installs Python packages: cargo test --test e2e python -- --ignored"]
fn a_real_kopf_operators_failure_is_the_reason() {
    let ns = impatient_namespace("kopf");
    ns.make("widget/stuck");
    ns.make_with("secret/stuck", "stringData: {password: hunter2}");
    let kopf = python(&ns).line(format!("-m kopf run --standalone --namespace {ns}")).arg(file("handlers.py")).spawn();
    for target in ["widget/stuck", "secret/stuck"] {
        kopf.wait_until("kopf has added its finalizer", || !ns.get(target).finalizers().is_empty());
    }
    ns.wait_for("secret/stuck", |secret| secret["metadata"]["annotations"].to_string().contains("aHVudGVyMg"));
    ns.delete("secret/stuck");

    ns.start_teardown();

    let blocked = ns.wait_blocked("Widget/stuck", "kopf handler erase has failed");
    for reason in [blocked.text("/reason"), &reason_of(&ns, "secret/stuck")] {
        assert!(reason.starts_with("kopf handler erase") && reason.ends_with(": the bucket is not empty"), "{reason}");
    }
    assert!(!shared().log().contains("aHVudGVyMg"));
}
