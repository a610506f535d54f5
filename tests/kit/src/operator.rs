//! Stand-in operators.

use std::{
    collections::HashSet,
    panic,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{api::Api, fixtures::FINALIZER, object::Object};

const PERIOD: Duration = Duration::from_millis(200);

/// A loop on a thread of its own. Dropping it stops the loop, and passes on its panic.
#[must_use = "the loop stops when this is dropped"]
pub struct Background(Option<(Sender<()>, JoinHandle<()>)>);

/// Runs `action` now, and then five times a second.
pub fn repeat(mut action: impl FnMut() + Send + 'static) -> Background {
    let (stop, stopped) = mpsc::channel();
    let thread = thread::spawn(move || {
        action();
        while stopped.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
            action();
        }
    });
    Background(Some((stop, thread)))
}

impl Drop for Background {
    fn drop(&mut self) {
        let (stop, thread) = self.0.take().unwrap();
        drop(stop);
        if let Err(panic) = thread.join()
            && !thread::panicking()
        {
            panic::resume_unwind(panic);
        }
    }
}

#[derive(Default)]
struct Record {
    cleaned: Vec<String>,
    uids: HashSet<String>,
    last_error: Option<String>,
}

/// Removes its finalizer from a deleted object only once the cleanup has succeeded.
#[must_use = "the operator stops when this is dropped"]
pub struct Operator {
    record: Arc<Mutex<Record>>,
    _loop: Background,
}

impl Operator {
    /// `Kind/name` of each object whose cleanup succeeded, in that order.
    pub fn cleaned(&self) -> Vec<String> {
        self.record.lock().cleaned.clone()
    }

    /// Why a cleanup last failed.
    pub fn last_error(&self) -> Option<String> {
        self.record.lock().last_error.clone()
    }
}

impl Api {
    /// An operator of `kinds` (`"widget,gadget"`) in this namespace, for [`FINALIZER`]. It calls
    /// `cleanup` on each object that is being deleted, again and again until that succeeds.
    pub fn operator(
        &self,
        kinds: &str,
        cleanup: impl FnMut(&Api, &Value) -> Result<(), String> + Send + 'static,
    ) -> Operator {
        self.operator_for(kinds, FINALIZER, cleanup)
    }

    /// The same for the finalizers that begin with `prefix`.
    pub fn operator_for(
        &self,
        kinds: &str,
        prefix: &str,
        mut cleanup: impl FnMut(&Api, &Value) -> Result<(), String> + Send + 'static,
    ) -> Operator {
        let record = Arc::<Mutex<Record>>::default();
        let (api, kinds, prefix, shared) = (self.clone(), kinds.to_owned(), prefix.to_owned(), record.clone());
        let reconcile = move || {
            for kind in kinds.split(',') {
                // Like a real operator, it outlasts an API server that is away.
                for object in api.try_select(kind, "").unwrap_or_default() {
                    if let Err(error) = finalize(&api, kind, &object, &prefix, &mut cleanup, &shared) {
                        shared.lock().last_error = Some(error);
                    }
                }
            }
        };
        Operator { record, _loop: repeat(reconcile) }
    }
}

fn finalize(
    api: &Api,
    kind: &str,
    object: &Value,
    prefix: &str,
    cleanup: &mut dyn FnMut(&Api, &Value) -> Result<(), String>,
    record: &Mutex<Record>,
) -> Result<(), String> {
    let (ours, others): (Vec<_>, Vec<_>) = object.finalizers().into_iter().partition(|name| name.starts_with(prefix));
    if !object.is_deleting() || ours.is_empty() {
        return Ok(());
    }
    let api = api.within(object.text("/metadata/namespace"));
    if !record.lock().uids.contains(object.uid()) {
        cleanup(&api, object)?;
        let mut record = record.lock();
        record.uids.insert(object.uid().to_owned());
        record.cleaned.push(object.id());
    }
    let metadata = json!({"finalizers": others, "resourceVersion": object["metadata"]["resourceVersion"]});
    api.try_patch(&format!("{kind}/{}", object.name()), json!({"metadata": metadata})).check()
}
