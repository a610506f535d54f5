//! What it costs Orderly when the one Pod that uses a Secret comes and goes, among few and among many other Pods.

use super::idle::AuditLog;
use crate::{
    Options,
    report::{Row, figure, thousands},
    rig::{
        stage::{self, Stage},
        usage::{CpuClock, Threads},
        wire::{Endpoint, fan_out},
    },
    support::*,
};

const CYCLES: usize = 15;

/// Fills a namespace, and gives the function that makes the Secret's user come and go once.
fn prepare(stage: &Stage, bystanders: usize) -> impl Fn() {
    let name = unique("used");
    stage::pods(stage, &name, 0);
    let api = stage.within(&name);
    let endpoint = Endpoint::of(&api);
    let create = |index| endpoint.request("POST", &api.path("pod"), &api.object(&format!("pod/bystander-{index}")));
    fan_out(&mut endpoint.connect_many(8), &(0..bystanders).map(create).collect::<Vec<_>>());
    api.make("secret/shared");
    move || {
        let wait_until_used = |is_used: bool| {
            api.wait_for("secret/shared", |secret| {
                let tracking = secret.annotation("orderly.dev/tracking");
                tracking.contains(r#""seen":true"#) && tracking.contains("absentSince") != is_used
            });
        };
        api.make_with("pod/user", "spec: {volumes: [{name: v, secret: {secretName: shared}}]}");
        wait_until_used(true);
        api.delete("pod/user");
        wait_until_used(false);
    }
}

pub fn measure(options: &Options) -> Vec<Row> {
    let audit = AuditLog::new();
    let cluster = Cluster::bare("used-by", &audit.api_flags(), |_| ());
    let rule = stage::rule("used", json!({"name": "shared"}), &json!({"usedBy": {}}));
    let stage = Stage::start(&cluster, &[merged(rule, "spec: {collect: {ownerGoneFor: 1h}}")]);
    let counts = [10, options.count(3000, 20)];
    let cycles = counts.map(|bystanders| prepare(&stage, bystanders));
    // The first cycle starts the watches.
    for cycle in &cycles {
        cycle();
    }
    let (lists, mut spent) = (audit.lists_of_pods(), [0.0; 2]);
    for side in (0..2 * CYCLES).map(|turn| turn % 2) {
        let clock = CpuClock::start(Threads::all(stage.replica.id()));
        cycles[side]();
        spent[side] += clock.microseconds() / 1e3;
    }
    let [few, many] = spent.map(figure);
    let measured =
        format!("{CYCLES} cycles: {many} ms, against {few} ms; lists of Pods: {}", audit.lists_of_pods() - lists);
    let work = format!("CPU when a user comes and goes, among {} Pods against {}", thousands(counts[1]), counts[0]);
    vec![Row::new(work, measured, spent[1] / spent[0], 1.2, "×")]
}
