//! Hundreds of namespaces deleted at once, on a cluster with hundreds of CRDs.

use std::{sync::Arc, thread};

use fastrand::Rng;
use parking_lot::Mutex;

use crate::{
    Scale,
    client::{in_parallel, like_client_go, wait_until},
    operator::{self, Operator},
    report::{Report, figure, heading, spread},
    support::*,
    tenants::{OBJECTS, Tenant, Witness},
};

const KINDS_IN_A_GROUP: usize = 10;
const BASELINE: Duration = secs(5);

/// Kubernetes makes two calls for each kind in each Terminating namespace. Ten at a time would
/// take a small machine for themselves.
const MANAGER_FLAGS: &str = "--concurrent-namespace-syncs=1";

pub fn run(rng: &mut Rng, scale: Scale, report: &mut Report) {
    let filler =
        |index| crd(&format!("group{}.test.orderly.dev/v1", index / KINDS_IN_A_GROUP), &format!("Kind{index}"));
    let mut crds = operator::crds();
    crds.extend((crds.len()..scale.of(300)).map(filler));
    let orderly = Setup::default().replicas(2).install(&Cluster::tailored("crowd", &crds, "", MANAGER_FLAGS));
    figure("logs", orderly.logs().display());
    let tenants: Vec<_> = (0..scale.of(200)).map(|index| Tenant::unordered(format!("tenant-{index}"), rng)).collect();
    in_parallel(&tenants, |tenant| tenant.create(&orderly));
    orderly.within("").grant("pipeline", "delete", "namespaces");
    let operator = Operator::start(&orderly);
    let witness = Witness::start(&orderly, &operator);

    // The API server has one queue for the deleting clients and another for Orderly. Each gets a bystander.
    let home = orderly.namespace("bystanders");
    home.make("configmap/counter");
    home.grant("bystander", "patch", "configmaps");
    home.grant(&format!("system:serviceaccount:{home}:default"), "patch", "configmaps");
    let bystanders = [("A user", home.as_user("bystander")), ("A service account", home.as_service_account("default"))]
        .map(|(who, api)| (who, Bystander::start(api)));
    thread::sleep(BASELINE);

    let (start, client) = (Instant::now(), orderly.as_user("pipeline"));
    let deadline = start + scale.limit(900);
    let answers: Vec<_> = thread::scope(|scope| {
        let delete = |tenant: &Tenant| like_client_go(deadline, || client.try_delete(&tenant.target()));
        let clients: Vec<_> = tenants.iter().map(|tenant| scope.spawn(move || delete(tenant))).collect();
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    });
    let is_unfinished = |tenant: &&Tenant| witness.history(tenant).terminating_at.is_none();
    wait_until(deadline, || !tenants.iter().filter(is_unfinished).any(|tenant| witness.record(tenant).is_some()));

    heading(format_args!("{} namespaces at once, {} CRDs, 2 replicas", tenants.len(), crds.len()));
    let times: Vec<_> =
        tenants.iter().filter_map(|tenant| Some(witness.history(tenant).terminating_at? - start)).collect();
    report.equal("finished, which here means drained and Terminating", times.len(), tenants.len());
    figure("after", spread(times));
    figure("of which Kubernetes had removed", tenants.iter().filter(|tenant| witness.history(tenant).is_gone).count());
    report.none("unfinished", tenants.iter().filter(is_unfinished).map(|tenant| witness.describe(tenant)));
    let slipped = tenants.iter().filter(|tenant| !is_unfinished(tenant) && !witness.history(tenant).was_drained);
    report.none("slipped through undrained", slipped.map(|tenant| witness.describe(tenant)));
    let cleaned = tenants.iter().map(|tenant| operator.account(&tenant.name).cleaned.len()).sum();
    report.equal("cleanups done", cleaned, tenants.len() * OBJECTS);
    judge_clients(&answers, report);
    for (who, bystander) in bystanders {
        heading(format_args!("{who} that writes five times a second, with no retries"));
        bystander.judge(start, report);
    }
}

fn judge_clients(answers: &[(Reply, usize)], report: &mut Report) {
    heading("The clients, which retry as client-go does");
    let replies = || answers.iter().map(|(reply, _)| reply);
    let is_promised = |reply: &&Reply| reply.text.contains("will finish by itself");
    figure("told that it is deleted", replies().filter(|reply| reply.is_ok()).count());
    figure("told that it is gone already", replies().filter(|reply| reply.code == 404).count());
    figure("out of tries, and told that it will finish by itself", replies().filter(is_promised).count());
    let others = replies().filter(|reply| !(reply.is_ok() || reply.code == 404 || is_promised(reply)));
    report.none("told anything else", others.map(|reply| format!("{} {}", reply.code, reply.message())));
    figure("most tries", answers.iter().map(|(_, tries)| *tries).max().unwrap());
}

struct Call {
    at: Instant,
    took: Duration,
    result: Result<(), String>,
}

struct Bystander {
    calls: Arc<Mutex<Vec<Call>>>,
    writer: Background,
}

impl Bystander {
    fn start(api: Api) -> Self {
        let calls = Arc::<Mutex<Vec<Call>>>::default();
        let shared = calls.clone();
        let writer = repeat(move || {
            let at = Instant::now();
            let result = api.try_patch("configmap/counter", json!({"data": {"value": unique("value")}})).check();
            shared.lock().push(Call { at, took: at.elapsed(), result });
        });
        Self { calls, writer }
    }

    fn judge(self, start: Instant, report: &mut Report) {
        drop(self.writer);
        let calls = self.calls.lock();
        let (quiet, crowded) = calls.split_at(calls.partition_point(|call| call.at < start));
        for (when, calls) in [("before", quiet), ("meanwhile", crowded)] {
            figure(&format!("{when}, {} calls", calls.len()), spread(calls.iter().map(|call| call.took).collect()));
        }
        report.none("failures", calls.iter().filter_map(|call| call.result.as_ref().err()));
    }
}
