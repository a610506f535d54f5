//! A stand-in operator for the whole cluster. Each cleanup needs a fresh token of the object's namespace.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, mpsc},
    thread,
};

use parking_lot::Mutex;

use crate::{
    client::persist,
    mirror::{Change, Mirror},
    support::*,
};

pub const KINDS: [&str; 3] = ["Widget", "Gadget", "Gizmo"];

/// Names the object whose cleanup must be over before this one is deleted. Orderly does not read it.
pub const AFTER: &str = "test.orderly.dev/after";

/// How long the cleanup works before it asks for its token, which gives a wrong order time to show.
pub const MILLISECONDS: &str = "test.orderly.dev/milliseconds";

const WORKERS: usize = 16;

/// What became of one namespace's objects, by name.
#[derive(Clone, Default)]
pub struct Account {
    pub deleted: BTreeSet<String>,
    pub cleaned: BTreeSet<String>,
    /// No token could be had any more. The finalizer is dropped all the same, so that the run ends.
    pub lost: BTreeSet<String>,
    pub out_of_order: BTreeSet<String>,
}

/// By namespace.
pub type Ledger = Arc<Mutex<BTreeMap<String, Account>>>;

pub fn crds() -> Vec<Value> {
    KINDS.map(|kind| crd("test.orderly.dev/v1", kind)).into()
}

/// Stops when dropped.
pub struct Operator {
    pub ledger: Ledger,
    _mirrors: [Mirror; 3],
}

impl Operator {
    pub fn start(api: &Api) -> Self {
        let ledger = Ledger::default();
        let (queue, work) = mpsc::channel();
        let work = Arc::new(Mutex::new(work));
        for _ in 0..WORKERS {
            let (api, ledger, work) = (api.clone(), ledger.clone(), work.clone());
            let next = move || work.lock().recv();
            thread::spawn(move || {
                while let Ok(object) = next() {
                    clean(&api, &object, &ledger);
                }
            });
        }
        let mirrors = KINDS.map(|kind| {
            let (ledger, queue) = (ledger.clone(), queue.clone());
            Mirror::start(api, kind, move |change, object| {
                if (change == Change::Gone || object.is_deleting()) && note_deleted(object, &ledger) {
                    queue.send(object.clone()).unwrap();
                }
            })
        });
        Self { ledger, _mirrors: mirrors }
    }

    pub fn account(&self, namespace: &str) -> Account {
        self.ledger.lock().get(namespace).cloned().unwrap_or_default()
    }
}

/// Whether this is news.
fn note_deleted(object: &Value, ledger: &Ledger) -> bool {
    let mut ledger = ledger.lock();
    let account = ledger.entry(object.text("/metadata/namespace").into()).or_default();
    let after = object.annotation(AFTER);
    if !after.is_empty() && !account.cleaned.contains(after) {
        account.out_of_order.insert(object.name().into());
    }
    account.deleted.insert(object.name().into())
}

fn clean(api: &Api, object: &Value, ledger: &Ledger) {
    let namespace = object.text("/metadata/namespace");
    let api = api.within(namespace);
    thread::sleep(Duration::from_millis(object.annotation(MILLISECONDS).parse().unwrap_or(0)));
    let has_token = eventually("a token is given, or refused for good", || {
        let reply = api.try_token("default");
        let is_final = reply.is_ok() || reply.code == 404 || reply.text.contains("being terminated");
        if is_final { Ok(reply.is_ok()) } else { Err(reply) }
    });
    // Before the finalizer goes, so that nothing which waits for the object can be ahead of the ledger.
    ledger.lock().entry(namespace.into()).and_modify(|account| {
        if has_token { &mut account.cleaned } else { &mut account.lost }.insert(object.name().into());
    });
    persist(404, || api.try_patch(&object.id(), json!({"metadata": {"finalizers": null}})));
}
