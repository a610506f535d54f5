//! Watches the metadata of the kinds that rules match, and keeps only the objects that match a rule.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use tokio_util::task::AbortOnDropHandle;

use super::Reconciler;
use super::cache::{Entry, Key, Object};
use crate::api::{GroupKind, Meta, Resource, keys};
use crate::inventory::{Event, Scope};
use crate::ownership::decide::reconcile::settles_at;
use crate::ownership::decide::{Action, Dependent, Environment, OwnershipAnnotations, RuleSet, evaluate};
use crate::runtime::tasks;
use crate::util::{duration, hash};

/// The UID and generation of each rule for a kind.
type RuleVersions = Vec<(String, i64)>;

#[derive(Default)]
pub struct DependentWatches(HashMap<GroupKind, (Arc<Resource>, RuleVersions, AbortOnDropHandle<()>)>);

impl DependentWatches {
    /// Unmatched objects are not remembered, so a kind whose rules have changed is listed afresh.
    pub fn follow_rules(&mut self, reconciler: &Arc<Reconciler>) {
        let (rule_set, mapper) = (reconciler.rules.lock().0.clone(), reconciler.context.discovery.cached());
        let mut old = std::mem::take(&mut self.0);
        for (kind, resource) in rule_set.kinds().filter_map(|kind| Some((kind, mapper.preferred(kind).ok()?))) {
            let rules =
                rule_set.rules().filter(|rule| rule.matcher.kinds.iter().any(|named| named.group_kind() == *kind));
            let versions: RuleVersions = rules.map(|rule| (rule.uid.clone(), rule.generation)).collect();
            let unchanged = old.remove(kind).filter(|(watched, known, _)| watched == resource && *known == versions);
            let start = || {
                tasks::spawn_scoped("dependent watch", watch(reconciler.clone(), resource.clone(), rule_set.clone()))
            };
            self.0.insert(kind.clone(), unchanged.unwrap_or_else(|| (resource.clone(), versions, start())));
        }
        for (resource, _, task) in old.into_values() {
            drop(task);
            reconciler.of_kind(&resource).iter().for_each(|key| reconciler.remove(key));
        }
    }
}

async fn watch(reconciler: Arc<Reconciler>, resource: Arc<Resource>, rule_set: Arc<RuleSet>) {
    let mut events = reconciler.context.cluster.watch_metas(&resource, &Scope::all());
    let (mut is_first, mut unlisted) = (true, HashSet::new());
    while let Some(event) = events.next().await {
        match event {
            Event::Init => {
                unlisted = reconciler.of_kind(&resource);
                // The first list follows a change of rules. A reconcile that is running may still go by the old ones.
                for key in unlisted.iter().filter(|key| is_first && reconciler.queue.is_processing(key)) {
                    reconciler.cache.lock().record(key, "", None);
                }
                is_first = false;
            }
            Event::Apply(meta) => {
                unlisted.remove(&Object::new(&resource, &meta));
                reconciler.on_apply(&resource, &meta, &rule_set);
            }
            Event::Delete(meta) => reconciler.remove(&Object::new(&resource, &meta)),
            Event::InitDone => std::mem::take(&mut unlisted).iter().for_each(|key| reconciler.remove(key)),
        }
    }
}

/// Changes with the object and with the rules that apply to it, so that an edit to any other rule costs it nothing.
pub fn reconciled_version(resource_version: &str, dependent: &Dependent<'_>) -> String {
    let matched = || dependent.matches.iter().map(|matched| &matched.rule);
    let recorded = dependent.env.rules.get(dependent.object.annotation(keys::RULE));
    let rules = matched().chain(recorded.filter(|recorded| matched().all(|rule| rule.name != recorded.name)));
    let versions: Vec<_> = rules.map(|rule| (&rule.uid, rule.generation)).collect();
    format!("{:x}", hash((resource_version, versions)))
}

impl Reconciler {
    /// Queues the object, unless it needs neither a lookup nor a write.
    fn on_apply(&self, resource: &Arc<Resource>, meta: &Meta, rule_set: &RuleSet) {
        let matched = rule_set.matching(&resource.kind, meta);
        if matched.is_empty() && !OwnershipAnnotations::any_on(meta) {
            return self.remove(&Object::new(resource, meta));
        }
        let (namespace, now) = (self.namespaces.lock().get(&meta.namespace).cloned(), Timestamp::now());
        // Until the namespace is known, it is not known which rules with a namespace selector apply.
        let rules_are_known =
            namespace.is_some() || matched.iter().all(|matched| matched.rule.matcher.namespace_selector.is_empty());
        let mapper = self.context.discovery.cached();
        let env = Environment::new(&self.context.own_namespace, rule_set, &mapper).in_namespace(namespace.as_deref());
        let dependent = Dependent::new(&resource.kind, meta, &matched, env);
        let version = if rules_are_known {
            reconciled_version(&meta.resource_version, &dependent)
        } else {
            meta.resource_version.clone()
        };
        let Some(key) = self.cache.lock().insert(Object::new(resource, meta), &version) else { return };
        let evaluation = evaluate(&dependent, now).ok();
        if let Some(evaluation) = evaluation.filter(|_| rules_are_known && !self.queue.is_processing(&key)) {
            let is_done = evaluation.decision.action == Action::Nothing;
            self.cache.lock().record(&key, if is_done { &version } else { "" }, Some(evaluation.states(&dependent)));
            self.owner_watches.subscriptions.lock().retain(&key, &[]);
            self.queue.forget(&key);
            self.queue.enqueue_after(&key, None);
            if is_done {
                return;
            }
        }
        match duration::between(now, settles_at(meta)) {
            Duration::ZERO => self.queue.enqueue(key),
            wait => self.queue.enqueue_after(&key, Some(wait)),
        }
    }

    /// A change of a namespace's labels can change which rules apply in it.
    pub(super) fn on_namespace(&self, event: Event<Meta>) {
        match event {
            Event::Apply(Meta { name, labels, .. }) => {
                let slim = Arc::new(Meta { name: name.clone(), labels, ..Meta::default() });
                if self.namespaces.lock().insert(name.clone(), slim.clone()).is_some_and(|before| before != slim) {
                    self.enqueue_where(|key, _| *key.namespace == *name);
                }
            }
            Event::Delete(namespace) => drop(self.namespaces.lock().remove(&namespace.name)),
            Event::Init | Event::InitDone => {}
        }
    }

    fn remove(&self, object: &Object) {
        let Some(key) = self.cache.lock().remove(object) else { return };
        self.owner_watches.subscriptions.lock().retain(&key, &[]);
        self.queue.remove(&key);
    }

    fn of_kind(&self, resource: &Resource) -> HashSet<Key> {
        self.cache.lock().keys(|key, _| key.resource.kind == resource.kind).into_iter().collect()
    }

    pub(super) fn enqueue_where(&self, test: impl Fn(&Key, &Entry) -> bool) {
        for key in self.cache.lock().keys(test) {
            self.queue.enqueue(key);
        }
    }
}
