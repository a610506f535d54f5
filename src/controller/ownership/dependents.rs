//! Watches the metadata of the kinds that rules match, and keeps only what a rule claims.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use jiff::Timestamp;
use tokio_util::task::AbortOnDropHandle;

use super::Reconciler;
use super::index::{Index, Object, Outcome};
use super::signals::hash;
use crate::api::keys;
use crate::api::meta::{GroupKind, Meta};
use crate::cluster::watch::{Change, Scope};
use crate::controller::Context;
use crate::decide::duration;
use crate::decide::ownership::case::{Case, Setting};
use crate::decide::ownership::judge::settles_at;
use crate::decide::ownership::marks::Marks;
use crate::decide::ownership::rulebook::Rulebook;
use crate::decide::ownership::ruling::rule_on;
use crate::decide::ownership::verdict::Action;
use crate::decide::resource::Resource;

/// The UID and generation of each rule for a kind.
type Edition = Vec<(String, i64)>;

#[derive(Default)]
pub struct Watches(HashMap<GroupKind, (Arc<Resource>, Edition, AbortOnDropHandle<()>)>);

impl Watches {
    /// Unmatched objects are not remembered, so a kind whose rules have changed is listed afresh.
    pub fn follow_rules(&mut self, reconciler: &Arc<Reconciler>) {
        let (rulebook, catalog) = (reconciler.rules.lock().0.clone(), reconciler.context.discovery.cached());
        let mut old = std::mem::take(&mut self.0);
        for (kind, resource) in rulebook.kinds().filter_map(|kind| Some((kind, catalog.preferred(kind).ok()?))) {
            let rules =
                rulebook.rules().filter(|rule| rule.matcher.kinds.iter().any(|named| named.group_kind() == *kind));
            let edition: Edition = rules.map(|rule| (rule.uid.clone(), rule.generation)).collect();
            let unchanged = old.remove(kind).filter(|(watched, known, _)| watched == resource && *known == edition);
            let start =
                || AbortOnDropHandle::new(tokio::spawn(watch(reconciler.clone(), resource.clone(), rulebook.clone())));
            self.0.insert(kind.clone(), unchanged.unwrap_or_else(|| (resource.clone(), edition, start())));
        }
        for (resource, _, task) in old.into_values() {
            drop(task);
            reconciler.update(|index| {
                index.begin_listing(&resource, true);
                index.end_listing(&resource);
            });
        }
    }
}

async fn watch(reconciler: Arc<Reconciler>, resource: Arc<Resource>, rulebook: Arc<Rulebook>) {
    let mut changes = reconciler.context.cluster.watch_metas(&resource, &Scope::all());
    let mut is_first = true;
    while let Some(change) = changes.next().await {
        reconciler.update(|index| match change {
            Change::Listing => index.begin_listing(&resource, std::mem::take(&mut is_first)),
            Change::Seen(meta) => triage(index, &resource, &meta, &rulebook, &reconciler.context),
            Change::Gone(meta) => index.remove(&object(&resource, &meta)),
            Change::Listed => index.end_listing(&resource),
        });
    }
}

fn object(resource: &Arc<Resource>, meta: &Meta) -> Object {
    Object { namespace: meta.namespace.as_str().into(), name: meta.name.as_str().into(), resource: resource.clone() }
}

/// Changes with the object and with the rules that apply to it, so that an edit to any other rule costs it nothing.
pub fn judged_version(resource_version: &str, case: &Case<'_>) -> String {
    let marked = case.setting.rules.get(case.object.annotation(keys::RULE));
    let rules = case
        .claims
        .iter()
        .map(|claim| &claim.rule)
        .chain(marked.filter(|rule| case.claims.iter().all(|claim| claim.rule.name != rule.name)));
    let edition: Vec<_> = rules.map(|rule| (&rule.uid, rule.generation)).collect();
    format!("{:x}", hash((resource_version, edition)))
}

/// An object that needs no answer and no write is settled here, and costs no request.
fn triage(index: &mut Index, resource: &Arc<Resource>, meta: &Meta, rulebook: &Rulebook, context: &Context) {
    let matched = rulebook.matching(&resource.kind, meta);
    if matched.is_empty() && !Marks::any_on(meta) {
        return index.remove(&object(resource, meta));
    }
    let (namespace, now) = (index.namespace(&meta.namespace), Timestamp::now());
    let is_placed =
        namespace.is_some() || matched.iter().all(|matched| matched.rule.matcher.namespace_selector.is_empty());
    let catalog = context.discovery.cached();
    let setting =
        Setting { namespace: namespace.as_deref(), ..Setting::new(&context.own_namespace, rulebook, &catalog) };
    let case = Case::new(&resource.kind, meta, &matched, setting);
    // With the namespace not known yet, neither are the rules that apply.
    let version = if is_placed { judged_version(&meta.resource_version, &case) } else { meta.resource_version.clone() };
    let Some(key) = index.note_seen(object(resource, meta), &version) else { return };
    let ruling = rule_on(&case, now).ok().filter(|_| is_placed && !index.is_running(&key));
    let is_settled = ruling.as_ref().is_some_and(|ruling| ruling.verdict.action == Action::Nothing);
    if let Some(ruling) = ruling {
        let version = if is_settled { version } else { String::new() };
        index.record(&key, Outcome { standings: Some(ruling.standings(&case)), version, ..Outcome::default() });
    }
    match duration::between(now, settles_at(meta)) {
        _ if is_settled => {}
        wait if wait.is_zero() => index.wake(key),
        wait => index.set_timer(&key, Some(wait)),
    }
}
