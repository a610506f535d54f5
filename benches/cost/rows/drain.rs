//! Draining objects in waves, against a client that deletes them concurrently in the same order.
//!
//! Each run lasts from the first DELETE until the namespace is Terminating.

use std::{
    collections::HashSet,
    sync::mpsc::{self, Sender},
    thread,
};

use crate::{
    Options,
    report::{Row, figure, thousands},
    rig::{
        counters, median, namespaces,
        stage::{self, Stage},
        timed,
        usage::{CpuClock, Threads},
        wire::{Endpoint, METADATA, fan_out},
    },
    support::*,
};

const WAVES: usize = 5;
const WAVE: &str = "orderly.dev/teardown-wave";
/// For the client, and again for the operator.
const CONNECTIONS: usize = 16;
const API_VERSION: &str = "test.orderly.dev/v1";

/// Removes each finalizer the moment its watch shows the deletion. Checks the order, and reports each wave's end.
fn operate(endpoint: &Endpoint, path: &str, events: impl Iterator<Item = Value>, per_wave: usize, ended: &Sender<()>) {
    thread::scope(|scope| {
        let worker = |_| {
            let ((sender, names), mut connection) = (mpsc::channel::<String>(), endpoint.connect());
            scope.spawn(move || {
                let patch = json!({"metadata": {"finalizers": null}});
                for name in names {
                    connection.ok(&endpoint.request("PATCH", &format!("{path}/{name}"), &patch));
                }
            });
            sender
        };
        let workers: Vec<_> = (0..CONNECTIONS).map(worker).collect();
        let (mut seen, mut gone) = (HashSet::new(), 0);
        for event in events {
            let object = &event["object"];
            if event["type"] == "DELETED" {
                gone += 1;
                if gone % per_wave == 0 {
                    ended.send(()).unwrap();
                }
                if gone == WAVES * per_wave {
                    return;
                }
            } else if object.is_deleting() && seen.insert(object.name().to_owned()) {
                assert_eq!(object.annotation(WAVE), (gone / per_wave).to_string(), "deleted out of order");
                workers[seen.len() % CONNECTIONS].send(object.name().to_owned()).unwrap();
            }
        }
        panic!("the watch ended early");
    });
}

/// Fills a new namespace and drains it. Gives the seconds that this takes, Orderly's CPU seconds, and the number of lists.
fn run(stage: &Stage, per_wave: usize, by_orderly: bool) -> [f64; 3] {
    let name = unique("drain");
    let (api, target) = (stage.within(&name), format!("namespace/{name}"));
    let labels = if by_orderly { json!({}) } else { json!({"orderly.dev/teardown": "skip"}) };
    api.make_with(&target, json!({"metadata": {"labels": labels}}));
    let (admin, client, path) = (Endpoint::of(&api), Endpoint::of(&stage.as_orderly()), api.path("widget"));

    let create = |index: usize| {
        let annotations = json!({WAVE: (index / per_wave).to_string()});
        let metadata = json!({"name": format!("w{index}"), "annotations": annotations, "finalizers": [FINALIZER]});
        admin.request("POST", &path, &json!({"apiVersion": API_VERSION, "kind": "Widget", "metadata": metadata}))
    };
    let delete =
        |index| client.request("DELETE", &format!("{path}/w{index}"), &json!({"propagationPolicy": "Background"}));
    let all = 0..WAVES * per_wave;
    fan_out(&mut admin.connect_many(CONNECTIONS), &all.clone().map(create).collect::<Vec<_>>());
    let (deletes, mut connections) = (all.map(delete).collect::<Vec<_>>(), client.connect_many(CONNECTIONS));

    let list = api.request("GET", &format!("{path}?limit=1"), &Value::Null).ok();
    let from_now = format!("watch=true&resourceVersion={}", list.text("/metadata/resourceVersion"));
    let events = admin.connect().watch(&admin.get(&format!("{path}?{from_now}"), METADATA));
    let watch = format!("{}?{from_now}&fieldSelector=metadata.name={name}", api.path("namespace"));
    let mut namespace = admin.connect().watch(&admin.get(&watch, METADATA));

    let (lists, clock) = (counters::lists(stage), CpuClock::start(Threads::all(stage.replica.id())));
    let (ended, ends) = mpsc::channel();
    let milliseconds = thread::scope(|scope| {
        let (admin, path) = (&admin, &path);
        scope.spawn(move || operate(admin, path, events, per_wave, &ended));
        timed(|| {
            if by_orderly {
                // Orderly holds this request, and then asks for it again.
                scope.spawn(|| eventually("the DELETE is let through", || api.try_delete(&target).check()));
            }
            for wave in deletes.chunks(per_wave) {
                if !by_orderly {
                    fan_out(&mut connections, wave);
                }
                ends.recv().expect("the operator sees the wave end");
            }
            if !by_orderly {
                api.delete(&target);
            }
            assert!(namespace.any(|event| event["object"].is_deleting()));
        })
    });
    let figures = [milliseconds / 1e3, clock.microseconds() / 1e6, counters::lists(stage) - lists];
    assert_eq!(api.names("widget"), [""; 0]);
    namespaces::finalize(&api, &name);
    figures
}

pub fn measure(options: &Options) -> Vec<Row> {
    let cluster = stage::cluster("drain");
    cluster.install_crds(&[crd(API_VERSION, "Widget")]);
    let kinds = namespaces::grow_to(&cluster, options.count(60, 40)).len();
    let (stage, per_wave) = (Stage::start(&cluster, &[]), options.count(200, 4));
    run(&stage, 2, true);
    // In turns, so that a drift falls on both.
    let runs =
        [false, true, true, false, false, true].map(|by_orderly| (by_orderly, run(&stage, per_wave, by_orderly)));
    let of = |side: bool, at: usize| median(runs.iter().filter(|run| run.0 == side).map(|run| run.1[at]).collect());
    let (client, orderly) = (of(false, 0), of(true, 0));
    let measured = format!(
        "Medians of 3, {kinds} kinds: Orderly {} s, with {} s of its own CPU and {} lists; a client with {CONNECTIONS} connections {} s",
        figure(orderly),
        figure(of(true, 1)),
        of(true, 2),
        figure(client)
    );
    let work = format!("Draining {} objects in {WAVES} waves, against a client", thousands(WAVES * per_wave));
    vec![Row::new(work, measured, orderly / client, 1.3, "×")]
}
