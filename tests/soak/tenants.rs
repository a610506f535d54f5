//! Namespaces with finalized objects, and a witness of how each one ends.

use std::{collections::BTreeMap, sync::Arc};

use fastrand::Rng;
use parking_lot::Mutex;

use crate::{
    mirror::{Change, Mirror},
    operator::{AFTER, MILLISECONDS, Operator},
    support::*,
};

/// In every tenant.
pub const OBJECTS: usize = 3;

pub struct Tenant {
    pub name: String,
    objects: [(&'static str, Value); OBJECTS],
}

impl Tenant {
    /// Its objects must go one by one: the first refers to the second, and the third is of a later wave.
    pub fn ordered(name: String, rng: &mut Rng) -> Self {
        let mut slow = |fields| merged(yaml(fields), annotated(MILLISECONDS, &rng.u32(..400).to_string()));
        let third = slow("metadata: {annotations: {orderly.dev/teardown-wave: '1'}}");
        let objects = [
            ("widget/first", slow("spec: {gadgetRef: {name: second}}")),
            ("gadget/second", merged(slow("spec: {}"), annotated(AFTER, "first"))),
            ("gizmo/third", merged(third, annotated(AFTER, "second"))),
        ];
        Self { name, objects }
    }

    /// Its objects can go together.
    pub fn unordered(name: String, rng: &mut Rng) -> Self {
        let objects = ["widget/a", "gadget/b", "gizmo/c"];
        Self { name, objects: objects.map(|target| (target, annotated(MILLISECONDS, &rng.u32(..400).to_string()))) }
    }

    pub fn create(&self, api: &Api) {
        let namespace = api.namespace_named(&self.name, json!({}));
        for (target, fields) in &self.objects {
            namespace.finalized_with(target, fields);
        }
    }

    pub fn target(&self) -> String {
        format!("namespace/{}", self.name)
    }
}

fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

#[derive(Clone, Copy, Default)]
pub struct History {
    /// It was latched, or lost an object, while it was Active.
    pub drain_began: bool,
    pub terminating_at: Option<Instant>,
    /// Every cleanup was over when it went Terminating.
    pub was_drained: bool,
    pub is_gone: bool,
}

pub struct Witness {
    histories: Arc<Mutex<BTreeMap<String, History>>>,
    teardowns: Mirror,
    _namespaces: Mirror,
}

impl Witness {
    pub fn start(api: &Api, operator: &Operator) -> Self {
        let histories = Arc::<Mutex<BTreeMap<String, History>>>::default();
        let (shared, ledger) = (histories.clone(), operator.ledger.clone());
        let namespaces = Mirror::start(api, "namespace", move |change, namespace| {
            let mut histories = shared.lock();
            let history = histories.entry(namespace.name().into()).or_default();
            history.is_gone = change == Change::Gone;
            if !history.is_gone && !namespace.is_deleting() {
                history.drain_began |= namespace.label("orderly.dev/draining") == "true";
            } else if history.terminating_at.is_none() {
                let account = ledger.lock().get(namespace.name()).cloned().unwrap_or_default();
                history.terminating_at = Some(Instant::now());
                history.was_drained = account.cleaned.len() == OBJECTS;
                history.drain_began |= !account.cleaned.is_empty();
            }
        });
        Self { histories, teardowns: Mirror::start(api, "teardown", |_, _| {}), _namespaces: namespaces }
    }

    pub fn history(&self, tenant: &Tenant) -> History {
        self.histories.lock().get(&tenant.name).copied().unwrap_or_default()
    }

    pub fn record(&self, tenant: &Tenant) -> Option<Value> {
        self.teardowns
            .objects()
            .values()
            .find(|teardown| teardown["spec"]["namespace"]["name"] == *tenant.name)
            .cloned()
    }

    /// Its name, and what its Teardown says.
    pub fn describe(&self, tenant: &Tenant) -> String {
        let status =
            self.record(tenant).map(|record| format!("{}, {}", record.phase(), record.text("/status/message")));
        format!("{}: {}", tenant.name, status.as_deref().unwrap_or("no Teardown"))
    }
}

/// The sum of the counts in a list of a Teardown's status, such as `deleted`.
pub fn total(record: &Value, list: &str) -> usize {
    record.items(&format!("/status/{list}")).iter().map(|entry| number(&entry["count"])).sum()
}

pub fn number(value: &Value) -> usize {
    value.as_u64().unwrap_or(0).try_into().unwrap()
}
