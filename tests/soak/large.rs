//! One namespace with thousands of finalized objects: drained, and then abandoned.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use fastrand::Rng;

use crate::{
    Scale,
    client::{in_parallel, like_client_go, wait_until},
    mirror::Mirror,
    operator::{self, Operator},
    report::{Report, figure, heading},
    support::*,
    tenants::{number, total},
};

const ETCD_LIMIT: usize = 1536 << 10;

/// The longest that Kubernetes allows, which makes the largest record.
const NAME_LENGTH: usize = 253;

pub fn run(rng: &mut Rng, scale: Scale, report: &mut Report) {
    let orderly = Setup::default().install(&Cluster::tailored("large", &operator::crds(), "", ""));
    figure("logs", orderly.logs().display());
    let name = |_| (0..NAME_LENGTH).map(|_| rng.lowercase()).collect();
    let names: Vec<String> = (0..scale.of(5000)).map(name).collect();
    drained(&orderly, &names, scale, report);
    abandoned(&orderly, &names, scale, report);
}

fn drained(api: &Api, names: &[String], scale: Scale, report: &mut Report) {
    heading(format_args!("{} objects with names of {NAME_LENGTH} characters, and a working operator", names.len()));
    let operator = Operator::start(api);
    let case = Case::prepare(api, names, scale);
    let (reply, tries) = like_client_go(case.deadline, || case.ns.try_delete_namespace());
    report.require("the client's last answer", format_args!("{} at try {tries}", reply.code), reply.is_ok());

    let record = case.conclude("Completed", report);
    let account = operator.account(&case.ns.name);
    report.equal("cleanups done", account.cleaned.len(), names.len());
    report.none("cleanups lost", account.lost);
    report.equal("recorded as deleted", total(&record, "deleted"), names.len());
    report.equal("recorded as abandoned", number(&record["status"]["abandonedCount"]), 0);
}

fn abandoned(api: &Api, names: &[String], scale: Scale, report: &mut Report) {
    heading("The same with a dead operator, and then `orderly abandon`");
    let case = Case::prepare(api, names, scale);
    case.ns.policy("blockedAfter: 1s");
    case.ns.start_teardown();
    let blocked = |record: &Value| number(&record["status"]["blockedCount"]);
    let record = case.wait_for(|record| blocked(record) == names.len());
    report.equal("reported as blocked", blocked(&record), names.len());
    case.ns.orderly(format!("abandon {} --reason 'the operator is gone' --yes", case.ns)).ok();

    let record = case.conclude("CompletedWithResidue", report);
    let latest = record.items("/status/abandoned").iter().filter(|entry| entry["removed"] == true).count();
    report.equal("recorded as deleted", total(&record, "deleted"), names.len());
    report.equal("recorded as abandoned", number(&record["status"]["abandonedCount"]), names.len());
    report.equal("in its entries and groups", latest + total(&record, "abandonedEarlier"), names.len());
    let grouped: usize = record.items("/status/abandonedEarlier").iter().map(|group| group.items("/names").len()).sum();
    figure("of which by name", latest + grouped);
}

struct Case {
    ns: Namespace,
    teardowns: Mirror,
    peak_bytes: Arc<AtomicUsize>,
    start: Instant,
    deadline: Instant,
}

impl Case {
    fn prepare(api: &Api, names: &[String], scale: Scale) -> Self {
        let ns = api.namespace("large");
        in_parallel(names, |name| drop(ns.finalized(&format!("widget/{name}"))));
        let peak_bytes = Arc::<AtomicUsize>::default();
        let (peak, uid) = (peak_bytes.clone(), ns.uid.clone());
        // etcd holds a custom resource as this same JSON.
        let teardowns = Mirror::start(api, "teardown", move |_, record| {
            if record.text("/spec/namespace/uid") == uid {
                peak.fetch_max(record.to_string().len(), Ordering::Relaxed);
            }
        });
        let start = Instant::now();
        Self { ns, teardowns, peak_bytes, start, deadline: start + scale.limit(150) }
    }

    /// The Teardown, once it satisfies the condition or the time is up.
    fn wait_for(&self, condition: impl Fn(&Value) -> bool) -> Value {
        let name = self.ns.teardown().replace("teardown/", "");
        wait_until(self.deadline, || self.teardowns.objects().get(&name).is_some_and(&condition));
        self.ns.get(&self.ns.teardown())
    }

    fn conclude(&self, phase: &str, report: &mut Report) -> Value {
        let record = self.wait_for(|record| record.phase().starts_with("Completed"));
        let is_gone = !self.ns.exists(&self.ns.target());
        report.require("namespace gone after", format_args!("{:.0?}", self.start.elapsed()), is_gone);
        report.equal("phase", record.phase(), phase);
        report.equal("objects left", self.ns.list("widget").len(), 0);
        let peak = self.peak_bytes.load(Ordering::Relaxed);
        let size = format!("{} KiB, {}% of etcd's 1.5 MiB", peak >> 10, peak * 100 / ETCD_LIMIT);
        report.require("peak size of the Teardown (at most half the limit)", size, peak <= ETCD_LIMIT / 2);
        record
    }
}
