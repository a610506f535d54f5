//! The control plane works, and leaves nothing behind.

use std::{env, fs, path::Path, thread};

use crate::support::*;

#[test]
fn the_control_plane_collects_runs_jobs_and_survives_a_restart() {
    let cluster = Cluster::start();
    let ns = cluster.namespace("plane");
    let widget = ns.finalized("widget/a");
    ns.make_with("secret/a", json!({"metadata": {"ownerReferences": [widget.reference()]}}));
    let operator = ns.operator("widget", |api, _| api.try_token("default").check());
    ns.kubectl("delete widget a").ok();
    ns.wait_gone("secret/a");
    assert_eq!(operator.cleaned(), ["Widget/a"]);

    ns.make("job/work");
    ns.finish_job("work");
    assert_eq!(ns.get("job/work")["status"]["succeeded"], 1);

    let user = ns.as_user("reader");
    user.kubectl("get jobs").fails(1, "forbidden");
    ns.grant("reader", "list", "jobs");
    assert_eq!(user.names("job"), ["work"]);

    cluster.restart_api_server();
    cluster.wait_webhooks();
    assert!(ns.exists("job/work"));
}

/// The test runs itself in a second process, which holds a child and a folder until it is killed.
#[test]
fn children_and_scratch_files_go_when_the_tests_are_killed() {
    const REPORT: &str = "ORDERLY_TEST_VICTIM_REPORT";
    if let Some(report) = env::var_os(REPORT) {
        let child = Run::new("sleep").arg("300").spawn();
        child.signal(Signal::STOP);
        fs::write(report, json!({"pid": child.id().to_string(), "dir": scratch_dir()}).to_string()).unwrap();
        child.wait();
        return;
    }
    // Not SIGINT, which whatever a shell starts in the background ignores.
    for signal in [Signal::KILL, Signal::TERM] {
        let report = scratch_file("report", "");
        let this_test = Run::new(env::current_exe().unwrap()).args(["--exact", thread::current().name().unwrap()]);
        let victim = this_test.env(REPORT, &report).spawn();
        let held: Value = victim.wait_until("it has a child", || serde_json::from_slice(&fs::read(&report).unwrap()));
        let is_alive = || {
            let state = Run::new("ps").line("-o stat= -p").arg(held.text("/pid")).output().stdout;
            !state.trim().is_empty() && !state.contains('Z')
        };
        assert!(is_alive());

        victim.signal(signal);

        eventually("the child is gone", || !is_alive());
        eventually("the folder is gone", || !Path::new(held.text("/dir")).exists());
    }
}
