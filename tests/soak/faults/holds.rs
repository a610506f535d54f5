//! Prunes that delete a finalized object and, at once, the credentials, the store and the operator that its cleanup needs.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    thread,
};

use fastrand::Rng;
use parking_lot::Mutex;

use super::audit::Audit;
use crate::{
    Scale,
    client::{in_parallel, like_client_go, sleep_until},
    report::{Report, figure, heading},
    support::*,
};

const GROUP: &str = "holds.soak.orderly.dev";
const HOLDER: &str = "install/app";
const NEEDED: [&str; 10] = [
    "secret/key",
    "serviceaccount/tenant",
    "role/tenant",
    "rolebinding/tenant",
    "install/store",
    "secret/token",
    "deployment/operator",
    "serviceaccount/operator",
    "role/operator",
    "rolebinding/operator",
];

#[derive(Clone, Copy, PartialEq)]
enum Prune {
    Everything,
    /// The Secret is the garbage collector's to delete.
    Foreground,
    /// As Argo CD does, with the object's DELETE last.
    Parallel,
    /// The others stay, and must lose their labels.
    OnlyTheObject,
}

struct Case {
    namespace: String,
    prune: Prune,
    due: Duration,
}

pub struct Holds {
    api: Api,
    cases: Vec<Case>,
    /// By namespace: whether the cleanup found all that it needed.
    outcomes: Arc<Mutex<HashMap<String, bool>>>,
    _operator: Operator,
}

pub fn install_crd() -> Value {
    crd(&format!("{GROUP}/v1"), "Install")
}

/// None while the API server cannot say.
fn exists(api: &Api, target: &str) -> Option<bool> {
    let reply = api.try_get(target);
    (reply.is_ok() || is_absent(&reply)).then(|| reply.is_ok())
}

fn is_absent(reply: &Reply) -> bool {
    reply.code == 404 && reply.text.contains("\"name\"")
}

impl Case {
    fn create(&self, api: &Api, cleanup_seconds: u64) {
        api.make(&format!("namespace/{}", self.namespace));
        let api = api.within(&self.namespace);
        let named = (self.prune != Prune::Foreground).then_some("key");
        let spec = json!({"serviceAccountName": "tenant", "secretName": named, "installRef": {"name": "store"}, "cleanupSeconds": cleanup_seconds});
        let holder = api.finalized_with(HOLDER, json!({"spec": spec}));
        let owners = named.is_none().then(|| [merged(holder.reference(), "blockOwnerDeletion: true")]);
        api.make_with(NEEDED[0], json!({"metadata": {"ownerReferences": owners}}));
        api.make(NEEDED[1]);
        api.make(NEEDED[2]);
        let binding = "{roleRef: {kind: Role, name: tenant}, subjects: [{kind: ServiceAccount, name: tenant}]}";
        api.make_with(NEEDED[3], binding);
        api.make_with(NEEDED[4], "spec: {tokenSecretRef: {name: token}}");
        api.make(NEEDED[5]);
        api.make_with(NEEDED[6], "spec: {template: {spec: {serviceAccountName: operator}}}");
        api.make(NEEDED[7]);
        api.make_with(NEEDED[8], json!({"rules": [{"apiGroups": [GROUP], "resources": ["*"], "verbs": ["*"]}]}));
        api.make_with(NEEDED[9], binding.replace("tenant", "operator"));
    }

    fn pruned(&self) -> &'static [&'static str] {
        match self.prune {
            Prune::Everything | Prune::Parallel => &NEEDED,
            Prune::Foreground => &NEEDED[1..],
            Prune::OnlyTheObject => &[],
        }
    }

    /// As Flux does: one object after another, and all that failed again at the next interval.
    fn run(&self, api: &Api, deadline: Instant) {
        let argo = api.as_member("system:serviceaccount:argocd:argocd-application-controller", &["system:masters"]);
        let api = if self.prune == Prune::Parallel { &argo } else { api };
        let policy = if self.prune == Prune::Foreground { "Foreground" } else { "Background" };
        let is_deleted = |target: &str| {
            let reply =
                like_client_go(deadline, || api.try_delete_with(target, json!({"propagationPolicy": policy}))).0;
            reply.is_ok() || is_absent(&reply)
        };
        let delete_all = |mut left: Vec<&str>| {
            left.retain(|target| !is_deleted(target));
            while !left.is_empty() && Instant::now() < deadline {
                thread::sleep(secs(1));
                left.retain(|target| !is_deleted(target));
            }
        };
        if self.prune == Prune::Parallel {
            thread::scope(|scope| {
                for target in self.pruned().iter().chain([&HOLDER]) {
                    scope.spawn(|| delete_all(vec![*target]));
                }
            });
        } else {
            [vec![HOLDER], self.pruned().to_vec()].into_iter().for_each(delete_all);
        }
    }
}

impl Holds {
    pub fn prepare(api: &Api, rng: &mut Rng, scale: Scale, period: Duration) -> Self {
        let mut cases = Vec::new();
        for (prune, count) in
            [(Prune::Everything, 20), (Prune::Parallel, 20), (Prune::Foreground, 20), (Prune::OnlyTheObject, 20)]
        {
            for _ in 0..scale.of(count) {
                let case = Case { namespace: unique("pruned"), prune, due: period.mul_f64(rng.f64() * 0.9) };
                cases.push((case, rng.u64(1..20)));
            }
        }
        in_parallel(&cases, |(case, seconds)| case.create(api, *seconds));
        let outcomes = Arc::<Mutex<HashMap<String, bool>>>::default();
        let (shared, mut began) = (outcomes.clone(), HashMap::new());
        // As Flux does, it lets go of an object that it cannot clean up.
        let operator = api.within("").operator("install", move |api, holder| {
            let namespace = holder.text("/metadata/namespace").to_owned();
            let elapsed = began.entry(namespace.clone()).or_insert_with(Instant::now).elapsed();
            if elapsed < secs(holder["spec"]["cleanupSeconds"].as_u64().unwrap()) {
                return Err("still cleaning up".into());
            }
            let found: Option<Vec<bool>> = NEEDED.iter().map(|target| exists(api, target)).collect();
            shared.lock().insert(namespace, !found.ok_or("the API server is away")?.contains(&false));
            Ok(())
        });
        Self {
            api: api.clone(),
            cases: cases.into_iter().map(|(case, _)| case).collect(),
            outcomes,
            _operator: operator,
        }
    }

    pub fn run(&self, start: Instant, deadline: Instant) {
        thread::scope(|scope| {
            for case in &self.cases {
                scope.spawn(move || {
                    sleep_until(start + case.due);
                    case.run(&self.api.within(&case.namespace), deadline);
                });
            }
        });
    }

    /// The namespaces in which something that should go is still there.
    fn unfinished(&self) -> impl Iterator<Item = &String> {
        let is_unfinished = |case: &&Case| {
            let going = if case.prune == Prune::OnlyTheObject { &[][..] } else { &NEEDED };
            going.iter().chain([&HOLDER]).any(|target| exists(&self.api.within(&case.namespace), target) != Some(false))
        };
        self.cases.iter().filter(is_unfinished).map(|case| &case.namespace)
    }

    fn labelled(&self) -> Vec<String> {
        let kinds = NEEDED.iter().filter_map(|target| Some(target.split_once('/')?.0));
        let objects = kinds.flat_map(|kind| self.api.within("").select(kind, "orderly.dev/held"));
        objects.map(|object| format!("{}/{}", object.text("/metadata/namespace"), object.id())).collect()
    }

    pub fn are_settled(&self) -> bool {
        self.unfinished().next().is_none() && self.labelled().is_empty()
    }

    pub fn judge(&self, audit: &Audit, report: &mut Report) {
        heading(format_args!("{} prunes of a finalized object and what it needs", self.cases.len()));
        let (outcomes, unheard): (_, HashSet<String>) = (self.outcomes.lock().clone(), audit.unheld());
        let done = outcomes.values().filter(|is_done| **is_done).count();
        report.require("cleanups that had all that they needed", done, done > 0);
        let lost = outcomes.iter().filter(|(_, is_done)| !**is_done).map(|(namespace, _)| namespace);
        let (excused, slipped): (Vec<_>, Vec<_>) = lost.partition(|namespace| unheard.contains(*namespace));
        figure("lost one when a call to Orderly failed, by the audit log", excused.len());
        report.none("lost one for any other reason", slipped);
        let kept = self.cases.iter().filter(|case| case.prune == Prune::OnlyTheObject);
        let is_short = |case: &&Case| NEEDED.iter().any(|target| !self.api.within(&case.namespace).exists(target));
        report.none("short of an object that nobody deleted", kept.filter(is_short).map(|case| &case.namespace));
        report.none("unfinished at the end", self.unfinished());
        report.none("labels left at the end", self.labelled());
    }
}
