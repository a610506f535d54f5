//! What the clients delete: a namespace with a Widget, whose cleanup needs a Secret and a token.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{unstick, wait_drained, wait_stuck};
use crate::support::*;

/// A cleanup that goes on until [`Tenant::end_cleanup`].
pub const ENDLESS: Duration = Duration::MAX;

pub struct Tenant<'a> {
    ns: &'a Namespace,
    cleanup: Arc<Mutex<Duration>>,
    operator: Operator,
}

impl<'a> Tenant<'a> {
    /// The operator is a stand-in that runs elsewhere, and so outlives the namespace.
    pub fn new(ns: &'a Namespace, cleanup: Duration) -> Self {
        ns.make("secret/credentials");
        ns.finalized_with("widget/db", "spec: {secretRef: {name: credentials}}");
        let cleanup = Arc::new(Mutex::new(cleanup));
        let (takes, mut begun) = (cleanup.clone(), None);
        let operator = ns.operator("widget", move |api, _| {
            if begun.get_or_insert_with(Instant::now).elapsed() < *takes.lock() {
                return Err("still at work".into());
            }
            let credentials = api.try_token("default").check().and(api.try_get("secret/credentials").check());
            credentials.map_err(|error| format!("no credentials: {error}"))
        });
        Self { ns, cleanup, operator }
    }

    pub fn end_cleanup(&self) {
        *self.cleanup.lock() = Duration::ZERO;
    }

    /// With Orderly the cleanup succeeds and the namespace goes. Without it, neither ever happens.
    #[track_caller]
    pub fn assert_outcome(&self, has_orderly: bool) {
        if has_orderly {
            wait_drained(self.ns);
            assert_eq!(self.operator.cleaned(), ["Widget/db"]);
        } else {
            wait_stuck(self.ns, "widget/db");
            self.end_cleanup();
            eventually("the cleanup fails", || self.operator.last_error().filter(|it| it.contains("no credentials")));
            self.ns.wait_gone("secret/credentials");
            assert!(self.operator.cleaned().is_empty());
            unstick(self.ns, "widget/db");
        }
    }
}
