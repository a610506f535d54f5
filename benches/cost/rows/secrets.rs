//! Memory and adoption time with many Secrets, each with a 4 KB annotation.

use std::{sync::OnceLock, thread};

use super::idle::AuditLog;
use crate::{
    Options,
    report::{Row, figure, thousands},
    rig::{
        namespaces,
        seed::{self, PER_NAMESPACE, PER_OWNER, Population},
        stage::Stage,
    },
    support::*,
};

const PATIENCE: Duration = secs(1800);

/// Orderly is not idle before this: it reads discovery six more times in the 81 s after a change of CRDs.
const START_UP: Duration = secs(85);

/// Less than the shortest name takes to keep, and more than the allocator's noise.
const NOTHING_BYTES: f64 = 32.0;

#[derive(Clone, Copy)]
struct Settled {
    matched: usize,
    adopted: usize,
    /// From the chart's installation to the first adoption, and from there to the last.
    lead_seconds: f64,
    adoption_seconds: f64,
    memory: Memory,
}

impl Settled {
    fn milliseconds_each(&self) -> f64 {
        self.adoption_seconds * 1e3 / self.adopted as f64
    }

    fn describe_memory(&self) -> String {
        format!("peak {} MB, {} MB of heap at rest", figure(self.memory.peak), figure(self.memory.anonymous))
    }

    fn describe_adoption(&self) -> String {
        format!(
            "{} adopted among {} in {} s ({} ms each), after {} s to install, start and list",
            thousands(self.adopted),
            thousands(self.matched),
            figure(self.adoption_seconds),
            figure(self.milliseconds_each()),
            figure(self.lead_seconds)
        )
    }
}

/// Starts Orderly on a cluster that has these Secrets, and waits until every matched one is owned.
fn settle(population: Population) -> (Settled, Stage, AuditLog) {
    let (audit, began) = (AuditLog::new(), Instant::now());
    let cluster = Cluster::bare("secrets", &audit.api_flags(), |etcd| population.write(etcd));
    let cached = format!("{}?resourceVersion=0", cluster.path("secret"));
    eventually_within(PATIENCE, "the API server has read them", || {
        cluster.request("GET", &cached, &Value::Null).check()
    });
    eprintln!("  the control plane has its Secrets after {:.0?}", began.elapsed());

    let installed = jiff::Timestamp::now();
    let stage = Stage::start(&cluster, &[seed::rule()]);
    let matched = population.adopted + population.unadopted;
    eventually_within(PATIENCE, "every matched Secret is owned", || {
        assert!(stage.replica.is_running(), "Orderly has ended");
        stage.get(&format!("ownershiprule/{}", seed::RULE))["status"]["owned"] == matched
    });
    let memory = Memory::of(stage.replica.id());

    let patches = audit.patches_of_secrets();
    assert_eq!(patches.len(), population.unadopted, "it writes to the Secrets that had no owner, and to no other");
    let (namespace, name) = population.last();
    let (api, owner) = (stage.within(&namespace), name.rsplit_once('-').unwrap().0);
    let reference = api.get(&format!("configmap/{owner}")).reference();
    assert_eq!(api.get(&format!("secret/{name}"))["metadata"]["ownerReferences"], json!([reference]));

    let (first, last) = (patches[0], patches[patches.len() - 1]);
    let settled = Settled {
        matched,
        adopted: population.unadopted,
        lead_seconds: first.duration_since(installed).as_secs_f64(),
        adoption_seconds: last.duration_since(first).as_secs_f64(),
        memory,
    };
    (settled, stage, audit)
}

/// Measured once in a run, since two groups need it.
fn small(options: &Options) -> Settled {
    static SMALL: OnceLock<Settled> = OnceLock::new();
    *SMALL.get_or_init(|| settle(Population { unadopted: options.count(10_000, 20), ..Population::default() }).0)
}

pub fn ten_thousand(options: &Options) -> Vec<Row> {
    let small = small(options);
    let measured = format!(
        "{PER_NAMESPACE} in a namespace, {PER_OWNER} for an owner: {}; {}",
        small.describe_memory(),
        small.describe_adoption()
    );
    vec![Row::new(
        format!("Memory with {} matched Secrets", thousands(small.matched)),
        measured,
        small.memory.peak,
        40.0,
        " MB",
    )]
}

/// Adds CRDs and namespaces. One deletion starts the watches that only holds need.
fn grow(stage: &Stage, kinds: usize, namespaces: usize) {
    namespaces::grow_to(stage, namespaces::collections(stage).len() + kinds - 1);
    stage.install_crds(&[crd("test.orderly.dev/v1", "Widget")]);
    for index in stage.names("namespace").len()..namespaces {
        stage.make(&format!("namespace/empty-{index}"));
    }
    let api = stage.within("default");
    eventually("Orderly is asked about a Widget", || {
        let target = format!("widget/{}", unique("w"));
        api.finalized(&target);
        api.try_delete_with(&target, "propagationPolicy: Foreground").ok();
        stage.replica.count("orderly_reviews_total", "route=needs,outcome=allowed") > 0
    });
}

pub fn hundred_thousand(options: &Options) -> Vec<Row> {
    let (small, all) = (small(options), options.count(100_000, 200));
    // The API server's work on 100,000 patches would take most of the run.
    let unadopted = if options.adopt_all { all } else { all / 5 };
    let (large, stage, audit) = settle(Population { adopted: all - unadopted, unadopted, unmatched: 0 });
    let (kinds, namespaces) = (options.count(300, 10), options.count(2000, 10));
    grow(&stage, kinds, namespaces);
    thread::sleep(options.period(START_UP, Duration::ZERO));
    let cluster = format!("{kinds} CRDs, {} namespaces and {} owned Secrets", thousands(namespaces), thousands(all));
    let (idle, at_rest) = (audit.idle_row(options, &cluster), Memory::of(stage.replica.id()));
    let bytes_each = (large.memory.peak - small.memory.peak) * 1e6 / (large.matched - small.matched) as f64;
    let (few, all) = (thousands(small.matched), thousands(all));
    let memory = format!("{all}: {}. {few}: {}", large.describe_memory(), small.describe_memory());
    let adoption = format!("{}. {}", large.describe_adoption(), small.describe_adoption());
    let growth = large.milliseconds_each() / small.milliseconds_each();
    vec![
        Row::new(format!("Memory for each further Secret, up to {all}"), memory, bytes_each, 1000.0, " B"),
        // Linear, within what a busier API server and a shared machine add.
        Row::new(format!("Time for an adoption, among {all} against {few}"), adoption, growth, 1.2, "×"),
        idle,
        Row::new(
            "Peak memory with those",
            format!("{} MB of heap at rest", figure(at_rest.anonymous)),
            at_rest.peak,
            100.0,
            " MB",
        ),
    ]
}

/// Both counts fill the pages of a list, so the difference is only what stays. A few matched Secrets
/// come last, to show when the list has been read. The heap at rest moves by 2 MB between runs, so the
/// counts must be far apart.
pub fn unmatched(options: &Options) -> Vec<Row> {
    let counts = [options.count(5_000, 20), options.count(150_000, 200)];
    let [few, many] = counts.map(|unmatched| settle(Population { unmatched, adopted: 0, unadopted: PER_OWNER }).0);
    let bytes_each = (many.memory.anonymous - few.memory.anonymous) * 1e6 / (counts[1] - counts[0]) as f64;
    let [low, high] = counts.map(thousands);
    let measured = format!("{high}: {}. {low}: {}", many.describe_memory(), few.describe_memory());
    vec![Row::new("Memory for each unmatched Secret", measured, bytes_each, NOTHING_BYTES, " B")]
}
