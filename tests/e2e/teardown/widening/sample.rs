//! The simulation's first namespaces, on the real control plane. Each must end as the simulation says.

use std::collections::{BTreeSet, HashMap};
use std::{fs, thread};

use super::super::steps::owned_by;
use crate::support::*;

const SAMPLE: &str = "src/sim/drain/difference/snapshots/sample.snap";
const KINDS: &str = "widget gadget iamserviceaccountkey secret configmap persistentvolumeclaim deployment service";

// The default timers and a slow cleanup, shortened in the same order.
const TIMERS: &str = "{widenAfter: 6s, evictAfter: 45s}";
const SLOW: Duration = Duration::from_secs(20);
const HUNG_AFTER: Duration = Duration::from_secs(100);

type Snapshot = HashMap<(String, String), Value>;

struct Case {
    ns: Namespace,
    sample: Value,
    /// `plain` or `drained`.
    way: &'static str,
    deleted_at: HashMap<usize, Instant>,
    cleaned: BTreeSet<usize>,
}

fn target(sample: &Value, index: usize) -> String {
    format!("{}/o{index}", sample["objects"][index].text("/kind").split('.').next().unwrap().to_lowercase())
}

fn indices(list: &Value) -> impl Iterator<Item = usize> {
    serde_json::from_value::<Vec<usize>>(list.clone()).unwrap().into_iter()
}

fn index(value: &Value) -> Option<usize> {
    serde_json::from_value(value.clone()).ok()
}

impl Case {
    fn new(orderly: &Installation, sample: &Value, way: &'static str) -> Self {
        let label = if way == "plain" { "skip" } else { "enabled" };
        let labels = json!({"metadata": {"labels": {"orderly.dev/teardown": label}}});
        let ns = orderly.namespace_named(&format!("{way}-{}", sample["seed"]), labels);
        ns.make("serviceaccount/operator");
        ns.grant(&format!("system:serviceaccount:{ns}:operator"), "patch", "*");
        let objects = sample.items("/objects");
        let create = |(at, object): (usize, &Value)| {
            let finalizers = Vec::from_iter(object["cleanup"].is_object().then_some(FINALIZER));
            let mut fields = json!({"metadata": {"finalizers": finalizers}});
            if object["spec"].is_object() {
                fields["spec"] = object["spec"].clone();
            }
            ns.make_with(&target(sample, at), fields)
        };
        let created: Vec<Value> = objects.iter().enumerate().map(create).collect();
        for (at, object) in objects.iter().enumerate() {
            if let Some(owner) = index(&object["owner"]) {
                ns.patch(&target(sample, at), owned_by(&created[owner]));
            }
        }
        Self { ns, sample: sample.clone(), way, deleted_at: HashMap::new(), cleaned: BTreeSet::new() }
    }

    /// One turn of every operator, by the same rules as in the simulation.
    fn operate(&mut self, all: &Snapshot, is_terminating: bool) {
        let live = |at: usize| all.get(&(self.ns.name.clone(), format!("o{at}")));
        let objects = self.sample.items("/objects");
        if is_terminating && (0..objects.len()).filter_map(live).any(|object| !object.is_deleting()) {
            return;
        }
        for (at, cleanup) in objects.iter().map(|object| &object["cleanup"]).enumerate() {
            let Some(object) = live(at).filter(|object| object.is_deleting()) else { continue };
            let since = *self.deleted_at.entry(at).or_insert_with(Instant::now);
            if index(&cleanup["operator"]).is_some_and(|operator| live(operator).is_none()) {
                continue;
            }
            let has = |wanted: &str| cleanup.items("/traits").contains(&json!(wanted));
            for other in indices(&cleanup["gone"]).filter(|_| has("DeletesDependents")) {
                let is_own = |other: &Value| other.text("/metadata/ownerReferences/0/uid") == object.uid();
                if live(other).is_some_and(|other| is_own(other) && !other.is_deleting()) {
                    self.ns.try_delete(&target(&self.sample, other)).check().ok();
                }
            }
            let is_waiting = indices(&cleanup["gone"]).any(|other| live(other).is_some())
                || (has("Slow") && since.elapsed() < SLOW)
                || (has("WaitsForTerminating") && !is_terminating);
            let succeeds = indices(&cleanup["present"]).all(|other| live(other).is_some());
            if !is_waiting && (succeeds || has("GivesUp")) {
                let kept: Vec<_> = object.finalizers().into_iter().filter(|name| *name != FINALIZER).collect();
                let metadata = json!({"finalizers": kept, "resourceVersion": object["metadata"]["resourceVersion"]});
                let is_done = self.ns.try_patch(&target(&self.sample, at), json!({"metadata": metadata})).is_ok();
                self.cleaned.extend((is_done && succeeds).then_some(at));
            }
        }
    }
}

/// What only Kubernetes' own finalizers hold counts as gone.
fn snapshot(api: &Api) -> Snapshot {
    let all = KINDS.split(' ').flat_map(|kind| api.list(kind));
    let held = all.filter(|object| !object.is_deleting() || object.finalizers().contains(&FINALIZER));
    held.map(|object| ((object.text("/metadata/namespace").to_owned(), object.name().to_owned()), object)).collect()
}

#[test]
#[ignore = "takes minutes: cargo test --test e2e widening::sample -- --ignored --nocapture"]
fn the_real_control_plane_ends_each_namespace_as_the_simulation_does() {
    let orderly = private();
    let everywhere = orderly.within("");
    orderly.install(merged(orderly.object("teardownpolicy/timers"), json!({"spec": yaml(TIMERS)})));
    let text = fs::read_to_string(repository(SAMPLE)).unwrap();
    let samples: Vec<Value> = text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    assert!(samples.len() >= 60);
    let ways = samples.iter().flat_map(|sample| [(sample, "plain"), (sample, "drained")]);
    let mut cases: Vec<Case> = ways.map(|(sample, way)| Case::new(&orderly, sample, way)).collect();

    let (mut waiting, mut changed_at, mut before) = (0..cases.len(), Instant::now(), (0, 0, 0));
    let namespaces = loop {
        if let Some(case) = waiting.next().map(|next| &cases[next]) {
            if case.way == "plain" {
                case.ns.try_delete_namespace().ok()
            } else {
                case.ns.start_teardown()
            };
        }
        let namespaces = everywhere.list("namespace");
        let all = snapshot(&everywhere);
        for case in &mut cases {
            let is_active = namespaces.iter().any(|found| found.name() == case.ns.name && !found.is_deleting());
            case.operate(&all, !is_active);
        }
        let now = (namespaces.len(), all.len(), all.values().filter(|object| object.is_deleting()).count());
        if std::mem::replace(&mut before, now) != now {
            changed_at = Instant::now();
        } else if changed_at.elapsed() > HUNG_AFTER {
            break namespaces;
        }
        thread::sleep(Duration::from_millis(300));
    };

    let (mut differing, mut counts) = (Vec::new(), HashMap::<_, u32>::new());
    for Case { ns, sample, way, cleaned, .. } in &cases {
        let is_gone = namespaces.iter().all(|found| found.name() != ns.name);
        let outcome = json!({"is_gone": is_gone, "cleaned": cleaned});
        let simulated = sample.items(&format!("/{way}"));
        *counts.entry((way, if is_gone { "gone" } else { "hung" })).or_default() += 1;
        *counts.entry((way, "had one possible outcome")).or_default() += u32::from(simulated.len() == 1);
        differing
            .extend((!simulated.contains(&outcome)).then(|| format!("{ns}: {outcome}, simulated: {}", sample[way])));
    }
    println!("{} namespaces, each deleted both ways: {counts:?}", samples.len());
    assert!(differing.is_empty(), "{}", differing.join("\n"));
}
