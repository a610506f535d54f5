//! The harness keeps its own promises.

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
