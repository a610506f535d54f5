//! `orderly audit` with no rule, and `orderly plan`, on 100,000 objects, against a client that only lists their metadata.

use std::thread;

use serde::Deserialize;

use crate::{
    Options,
    report::{Row, figure, thousands},
    rig::{
        median,
        seed::Population,
        timed,
        wire::{Endpoint, METADATA_LIST},
    },
    support::*,
};

const PATIENCE: Duration = secs(1800);
const ROUNDS: usize = 3;
const MEMORY_POLL: Duration = Duration::from_millis(5);

#[derive(Deserialize)]
struct Page {
    metadata: Value,
}

/// In pages of 500, as kubectl does. It skips the items unparsed.
fn list(endpoint: &Endpoint, path: &str) {
    let (mut connection, mut next) = (endpoint.connect(), String::new());
    loop {
        let query = form_urlencoded::Serializer::new(String::new()).append_pair("continue", &next).finish();
        let body = connection.ok(&endpoint.get(&format!("{path}?limit=500&{query}"), METADATA_LIST));
        serde_json::from_slice::<Page>(&body).unwrap().metadata.text("/continue").clone_into(&mut next);
        if next.is_empty() {
            return;
        }
    }
}

/// What it printed, its milliseconds, and its peak megabytes.
fn run(api: &Api, line: &str) -> (String, f64, f64) {
    let (began, process, mut peak) = (Instant::now(), api.orderly(line).spawn(), 0.0);
    while let Some(memory) = Memory::if_running(process.id()) {
        peak = memory.peak;
        thread::sleep(MEMORY_POLL);
    }
    let milliseconds = began.elapsed().as_secs_f64() * 1e3;
    (process.join().ok(), milliseconds, peak)
}

pub fn measure(options: &Options) -> Vec<Row> {
    // With their owners and namespaces, these make 100,000.
    let [adopted, unadopted, unmatched] = [25_000, 25_000, 45_000].map(|count| options.count(count, 20));
    let cluster = Cluster::bare("audit", "", |etcd| Population { unmatched, adopted, unadopted }.write(etcd));
    let cached = format!("{}?resourceVersion=0", cluster.path("secret"));
    eventually_within(PATIENCE, "the API server has read them", || {
        cluster.request("GET", &cached, &Value::Null).check()
    });
    let endpoint = Endpoint::of(&cluster);

    let (json, _, json_peak) = run(&cluster, "audit -o json");
    let report: Value = serde_json::from_str(&json).unwrap();
    let leaks: usize = report.items("/families").iter().map(|family| family.items("/objects").len()).sum();
    assert_eq!((leaks, &report["unlisted"]), (unadopted + unmatched + (adopted + unadopted) / 10, &json!([])));
    // The worst case: all of them go.
    let namespaces = cluster.names("namespace").into_iter().filter(|name| name.starts_with("team-"));
    let namespaces: Vec<_> = namespaces.map(|name| cluster.object(&format!("namespace/{name}"))).collect();
    let file = scratch_file("all.json", json!({"apiVersion": "v1", "kind": "List", "items": namespaces}).to_string());
    let round = |_| {
        let listing = timed(|| {
            for kind in ["secrets", "configmaps", "namespaces"] {
                list(&endpoint, &format!("/api/v1/{kind}"));
            }
        });
        let (text, milliseconds, peak) = run(&cluster, "audit");
        assert!(text.contains(&format!("Likely leaks: {leaks} ")), "{text}");
        let (text, plan_milliseconds, plan_peak) = run(&cluster, &format!("plan -f {file}"));
        assert!(text.contains(&format!("{} Secrets", adopted + unadopted + unmatched)), "{text}");
        [listing, milliseconds, peak, plan_milliseconds, plan_peak]
    };
    let rounds: Vec<[f64; 5]> = (0..ROUNDS).map(round).collect();
    let [listing, time, plan_time] = [0, 1, 3].map(|at| median(rounds.iter().map(|round| round[at]).collect()));
    let [peak, plan_peak] = [2, 4].map(|at| rounds.iter().map(|round| round[at]).fold(0.0, f64::max));

    let all = thousands(usize::try_from(report["scanned"].as_u64().unwrap()).unwrap());
    let times =
        |time: f64| format!("Medians of {ROUNDS}: {} s, against {} s", figure(time / 1e3), figure(listing / 1e3));
    let memory =
        format!("{} of them leaks: {} MB for text, {} MB for JSON", thousands(leaks), figure(peak), figure(json_peak));
    vec![
        Row::new(
            format!("audit of {all} objects, against listing their metadata"),
            times(time),
            time / listing,
            2.0,
            "×",
        ),
        Row::new("Its peak memory", memory, peak.max(json_peak), 100.0, " MB"),
        Row::new(
            "plan that destroys them all, against listing their metadata",
            times(plan_time),
            plan_time / listing,
            2.0,
            "×",
        ),
        Row::new("That plan's peak memory", "As text".to_owned(), plan_peak, 100.0, " MB"),
    ]
}
