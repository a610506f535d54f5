//! CPU for a review with 500 rules against 5, on two clusters so that the two can take turns.

use std::thread;

use crate::{
    Options,
    report::Row,
    rig::{
        load::{CONNECTIONS, Contestant, race},
        stage::{self, Stage},
        usage::Threads,
    },
    support::*,
};

const FEW: usize = 5;

/// All are for Secrets, and the one that matches is the last by name.
fn rules(count: usize) -> Vec<Value> {
    let other = |index: usize| {
        let matching = match index % 4 {
            0 => json!({"name": format!("app{index}-.+")}),
            1 => json!({"name": format!("[a-z]+-[0-9]+-tls{index}")}),
            2 => json!({"labels": {"app.kubernetes.io/name": format!("app{index}")}}),
            _ => json!({"annotations": {format!("example.com/app{index}"): ".+"}}),
        };
        let owner = json!({"object": {"apiVersion": "v1", "kind": "ConfigMap", "name": "$(name)"}});
        stage::rule(&format!("other-{index}"), matching, &owner)
    };
    (1..count).map(other).chain([stage::requester_rule()]).collect()
}

pub fn measure(options: &Options) -> Vec<Row> {
    let many = options.count(500, 2 * FEW);
    let start = |count| {
        let stage = Stage::start(&stage::cluster("rules"), &rules(count));
        (stage.webhook(), stage::pods(&stage, "bench", 1), stage)
    };
    let stages = thread::scope(|scope| {
        [FEW, many].map(|count| scope.spawn(move || start(count))).map(|started| started.join().unwrap())
    });
    let contestants = stages.each_ref().map(|(endpoint, pods, stage)| Contestant {
        threads: Threads::all(stage.replica.id()),
        endpoint,
        path: "/own",
        pods,
    });
    let scores = race(options, &contestants, 4 << 10, 10);
    let measured = format!("{CONNECTIONS} connections: {} with {many} rules; {} with {FEW}", scores[1], scores[0]);
    let work = format!("CPU for a review, {many} rules against {FEW}");
    vec![Row::new(work, measured, scores[1].cpu() / scores[0].cpu(), 1.2, "×")]
}
