//! Namespaces that are deleted, among others that must stay whole.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use fastrand::Rng;
use parking_lot::Mutex;

use super::audit::Audit;
use crate::{
    Scale,
    client::{in_parallel, like_client_go, sleep_until},
    operator::{KINDS, Operator},
    report::{Report, figure, heading},
    support::*,
    tenants::{OBJECTS, Tenant, Witness, total},
};

const REQUIRED: &str = "required";
const REFUSAL: &str = "interns may not delete namespaces";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Request {
    /// Until the namespace is Terminating.
    Delete,
    /// Until the client is told that the deletion will finish by itself.
    DeleteAndLeave,
    /// By a user whom RBAC allows, and an admission policy refuses.
    Forbidden,
    StalePrecondition,
    DryRun,
    Nothing,
}

const MIX: [(Request, &str, u32); 7] = [
    (Request::Delete, "awaited", 75),
    (Request::DeleteAndLeave, "left", 75),
    (Request::Delete, REQUIRED, 150),
    (Request::Forbidden, "forbidden", 20),
    (Request::StalePrecondition, "stale", 10),
    (Request::DryRun, "dry", 10),
    (Request::Nothing, "control", 10),
];

struct Case {
    tenant: Tenant,
    request: Request,
    due: Duration,
}

pub struct Deletions {
    api: Api,
    cases: Vec<Case>,
    operator: Operator,
    witness: Witness,
    answered: AtomicUsize,
    /// The namespaces whose client was told that they were not drained.
    warned: Mutex<HashSet<String>>,
}

impl Deletions {
    pub fn prepare(api: &Api, rng: &mut Rng, scale: Scale, period: Duration) -> Self {
        let mut cases = Vec::new();
        for (request, prefix, count) in MIX {
            for index in 0..scale.of(count) {
                let tenant = Tenant::ordered(format!("{prefix}-{index}"), rng);
                cases.push(Case { tenant, request, due: period.mul_f64(rng.f64() * 0.9) });
            }
        }
        in_parallel(&cases, |case| {
            case.tenant.create(api);
            if case.tenant.name.starts_with(REQUIRED) {
                api.patch(&case.tenant.target(), "metadata: {labels: {orderly.dev/teardown: required}}");
            }
        });
        for user in ["pipeline", "intern"] {
            api.within("").grant(user, "delete", "namespaces");
        }
        forbid_interns(api);
        let operator = Operator::start(api);
        let witness = Witness::start(api, &operator);
        Self { api: api.clone(), cases, operator, witness, answered: AtomicUsize::new(0), warned: Mutex::default() }
    }

    /// Each client runs its command again until it has its answer, as a pipeline would.
    pub fn run(&self, start: Instant, deadline: Instant) {
        thread::scope(|scope| {
            for case in &self.cases {
                scope.spawn(move || {
                    sleep_until(start + case.due);
                    while Instant::now() < deadline {
                        if self.is_answered(case, deadline) {
                            self.answered.fetch_add(1, Ordering::Relaxed);
                            return;
                        }
                        thread::sleep(secs(1));
                    }
                });
            }
        });
    }

    fn is_answered(&self, case: &Case, deadline: Instant) -> bool {
        let send = |user, options: &str| self.api.as_user(user).try_delete_with(&case.tenant.target(), options);
        let retried = |user, options| like_client_go(deadline, || send(user, options)).0;
        let is_deleted = |reply: &Reply| {
            if reply.is_ok() && reply.warnings().concat().contains("Orderly does not drain") {
                self.warned.lock().insert(case.tenant.name.clone());
            }
            reply.is_ok() || reply.code == 404
        };
        match case.request {
            Request::Delete => is_deleted(&retried("pipeline", "{}")),
            Request::DeleteAndLeave => {
                let reply = send("pipeline", "{}");
                is_deleted(&reply) || reply.text.contains("will finish by itself")
            }
            Request::Forbidden => retried("intern", "{}").text.contains(REFUSAL),
            Request::StalePrecondition => retried("pipeline", "preconditions: {resourceVersion: '1'}").code == 409,
            Request::DryRun => retried("pipeline", "dryRun: [All]").is_ok(),
            Request::Nothing => true,
        }
    }

    fn tenants(&self, should_go: bool) -> impl Iterator<Item = &Tenant> {
        let goes = |case: &Case| matches!(case.request, Request::Delete | Request::DeleteAndLeave);
        self.cases.iter().filter(move |case| goes(case) == should_go).map(|case| &case.tenant)
    }

    fn is_over(&self, tenant: &Tenant) -> bool {
        self.witness.history(tenant).is_gone
            && self.witness.record(tenant).is_none_or(|record| record.phase().starts_with("Completed"))
    }

    pub fn are_settled(&self) -> bool {
        self.tenants(true).all(|tenant| self.is_over(tenant))
    }

    pub fn judge(&self, audit: &Audit, calm: Instant, report: &mut Report) {
        let Self { witness, operator, .. } = self;
        let describe = |tenant: &&Tenant| witness.describe(tenant);
        let (begun, passed): (Vec<_>, Vec<_>) =
            self.tenants(true).partition(|tenant| witness.history(tenant).drain_began);
        heading(format_args!("{} namespace deletions, each of {OBJECTS} ordered objects", begun.len() + passed.len()));
        report.require("drains that began", begun.len(), !begun.is_empty());
        let ended_early = |tenant: &&&Tenant| witness.history(tenant).terminating_at.is_some_and(|at| at < calm);
        figure("  ended while the faults lasted", begun.iter().filter(ended_early).count());
        let accounts = || begun.iter().map(|tenant| (&tenant.name, operator.account(&tenant.name)));
        report.equal(
            "  cleanups done",
            accounts().map(|(_, account)| account.cleaned.len()).sum(),
            begun.len() * OBJECTS,
        );
        let lost =
            accounts().flat_map(|(ns, account)| account.lost.into_iter().map(move |name| format!("{ns}/{name}")));
        report.none("  cleanups lost", lost);
        let early = accounts().filter(|(_, account)| !account.out_of_order.is_empty());
        report.none("  drained out of order", early.map(|(namespace, _)| namespace));
        let cut_short = begun.iter().filter(|tenant| !witness.history(tenant).was_drained);
        report.none("  not drained before Terminating", cut_short.map(describe));
        let is_true = |record: Value| record.phase() == "Completed" && total(&record, "deleted") == OBJECTS;
        let misreported = begun.iter().filter(|tenant| !witness.record(tenant).is_some_and(is_true));
        report.none("  not recorded as Completed, with the true count", misreported.map(describe));

        let required = passed.iter().filter(|tenant| tenant.name.starts_with(REQUIRED));
        report.none("labelled required, and passed undrained", required.map(describe));
        let (failed_open, warned) = (audit.failed_open(), self.warned.lock());
        let (warned, passed): (Vec<_>, Vec<_>) = passed.into_iter().partition(|tenant| warned.contains(&tenant.name));
        figure("passed with a warning, as when no replica leads", warned.len());
        let (unheard, slipped): (Vec<_>, Vec<_>) =
            passed.into_iter().partition(|tenant| failed_open.contains(&tenant.name));
        figure("passed while no replica could be called, by the audit log", unheard.len());
        let is_clean = |tenant: &&&Tenant| witness.record(tenant).is_some_and(|record| record.phase() == "Completed");
        report.none("  recorded as clean all the same", unheard.iter().filter(is_clean).map(describe));
        report.none("got no drain for any other reason", slipped.iter().map(describe));
        let unfinished = self.tenants(true).filter(|tenant| !self.is_over(tenant));
        report.none("unfinished at the end", unfinished.map(|tenant| witness.describe(tenant)));

        heading(format_args!("{} namespaces refused, dry-run or left alone", self.tenants(false).count()));
        let harmed = self.tenants(false).filter(|tenant| !self.is_whole(tenant));
        report.none("deleted, latched, recorded or short of an object", harmed.map(|tenant| witness.describe(tenant)));
        report.equal("clients of any kind with no answer", self.cases.len() - self.answered.load(Ordering::Relaxed), 0);
    }

    fn is_whole(&self, tenant: &Tenant) -> bool {
        let history = self.witness.history(tenant);
        let objects = KINDS.iter().flat_map(|kind| self.api.within(&tenant.name).list(kind));
        !history.drain_began
            && history.terminating_at.is_none()
            && self.witness.record(tenant).is_none()
            && objects.filter(|object| !object.is_deleting()).count() == OBJECTS
    }
}

fn forbid_interns(api: &Api) {
    let rule = json!({"operations": ["DELETE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"]});
    let validation =
        json!({"expression": "request.userInfo.username != 'intern'", "message": REFUSAL, "reason": "Forbidden"});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
    api.make_with("validatingadmissionpolicy/interns", json!({"spec": spec}));
    api.make_with("validatingadmissionpolicybinding/interns", "spec: {policyName: interns, validationActions: [Deny]}");
    let (intern, trial) = (api.as_user("intern"), api.namespace("trial").target());
    eventually("the policy is in force", || intern.try_delete_with(&trial, "dryRun: [All]").text.contains(REFUSAL));
}
