//! What the reconciler remembers: for each matched object, its standing and what would wake it. No metadata.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::signals::Topic;
use crate::api::meta::Meta;
use crate::cluster::watch::Change;
use crate::decide::duration::backoff;
use crate::decide::ownership::readiness::Tally;
use crate::decide::ownership::verdict::State;
use crate::decide::resource::Resource;

/// A larger backlog takes turns with other namespaces.
const MAX_BATCH: usize = 200;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_mins(5);
const LONGEST_TIMER: Duration = Duration::from_hours(24);

pub type Counts = HashMap<Arc<str>, Tally>;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Object {
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub resource: Arc<Resource>,
}

pub type Key = Arc<Object>;

/// The object's state under each rule that counts it.
pub type Standings = Box<[(Arc<str>, State)]>;

#[derive(Default)]
struct Entry {
    standings: Standings,
    topics: Vec<Topic>,
    timer: Option<Instant>,
    /// The `judged_version` of the last look, so that the echo of our own write causes no second look.
    version: Box<str>,
    failures: u8,
    is_listed: bool,
    is_ready: bool,
}

/// What a look at one object came to.
#[derive(Default)]
pub struct Outcome {
    /// None leaves them as they were.
    pub standings: Option<Standings>,
    pub topics: Vec<Topic>,
    pub version: String,
    pub again_in: Option<Duration>,
    pub has_failed: bool,
    /// Its deletion is still to be tried, so earlier failures still count.
    pub is_doomed: bool,
}

#[derive(Default)]
pub struct Index {
    entries: HashMap<Key, Entry>,
    subscribers: BTreeMap<Topic, BTreeSet<Key>>,
    timers: BTreeSet<(Instant, Key)>,
    /// By namespace, and taken in turns.
    ready: BTreeMap<Box<str>, VecDeque<Key>>,
    last_served: Box<str>,
    /// With the value of `signals` when each was given out.
    running: HashMap<Key, u64>,
    signals: u64,
    /// The topics that were signalled since the oldest running batch began, by their first, and when.
    recent: HashMap<Topic, u64>,
    counts: Counts,
    counts_changed: bool,
    /// Names and labels only.
    namespaces: HashMap<String, Arc<Meta>>,
}

impl Index {
    pub fn namespace(&self, name: &str) -> Option<Arc<Meta>> {
        self.namespaces.get(name).cloned()
    }

    /// A change of labels can change which rules apply.
    pub fn note_namespace(&mut self, change: Change<Meta>) {
        match change {
            Change::Seen(Meta { name, labels, .. }) => {
                let slim = Arc::new(Meta { name: name.clone(), labels, ..Meta::default() });
                if self.namespaces.insert(name.clone(), slim.clone()).is_some_and(|before| before != slim) {
                    self.wake_where(|key, _| *key.namespace == *name);
                }
            }
            Change::Gone(namespace) => drop(self.namespaces.remove(&namespace.name)),
            Change::Listing | Change::Listed => {}
        }
    }

    /// Gives the shared key, or None if this version has been judged already.
    pub fn note_seen(&mut self, object: Object, version: &str) -> Option<Key> {
        let key = self.entries.get_key_value(&object).map_or_else(|| Arc::new(object), |(key, _)| key.clone());
        let entry = self.entries.entry(key.clone()).or_default();
        entry.is_listed = true;
        (*entry.version != *version).then_some(key)
    }

    /// After a change of rules, a look that is under way may be by rules that no version will show.
    pub fn begin_listing(&mut self, resource: &Resource, rules_changed: bool) {
        for (key, entry) in self.entries.iter_mut().filter(|(key, _)| key.resource.kind == resource.kind) {
            entry.is_listed = false;
            if rules_changed && self.running.contains_key(key) {
                entry.version = Box::default();
            }
        }
    }

    pub fn end_listing(&mut self, resource: &Resource) {
        let unlisted =
            self.entries.iter().filter(|(key, entry)| key.resource.kind == resource.kind && !entry.is_listed);
        for key in unlisted.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.remove(&key);
        }
    }

    pub fn remove(&mut self, object: &Object) {
        if let Some(key) = self.entries.get_key_value(object).map(|(key, _)| key.clone()) {
            self.record(&key, Outcome { standings: Some(Box::default()), ..Outcome::default() });
            self.entries.remove(&key);
        }
    }

    pub fn record(&mut self, key: &Key, outcome: Outcome) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        entry.version = outcome.version.into();
        if outcome.has_failed {
            entry.failures = entry.failures.saturating_add(1);
        } else if !outcome.is_doomed {
            entry.failures = 0;
        }
        let retry = outcome.has_failed.then(|| backoff(entry.failures.into(), FIRST_RETRY, LONGEST_RETRY));
        let before = outcome
            .standings
            .filter(|new| *new != entry.standings)
            .map(|new| (std::mem::replace(&mut entry.standings, new.clone()), new));
        let (kept, dropped) =
            std::mem::take(&mut entry.topics).into_iter().partition(|topic| outcome.topics.contains(topic));
        entry.topics = kept;
        self.unsubscribe(key, dropped);
        if let Some((old, new)) = before {
            self.count(&old, u32::saturating_sub);
            self.count(&new, u32::saturating_add);
        }
        self.set_timer(key, outcome.again_in.into_iter().chain(retry).min());
    }

    fn count(&mut self, standings: &Standings, change: fn(u32, u32) -> u32) {
        for (rule, state) in standings {
            let tally = self.counts.entry(rule.clone()).or_default();
            (tally.matched, self.counts_changed) = (change(tally.matched, 1), true);
            let count = match state {
                State::Owned => &mut tally.owned,
                State::Ownerless => &mut tally.ownerless,
                State::Unknown => &mut tally.unknown,
                State::NotJudged => &mut tally.not_judged,
                State::LeftAlone => continue,
            };
            *count = change(*count, 1);
        }
    }

    pub fn take_counts(&mut self) -> Option<Counts> {
        std::mem::take(&mut self.counts_changed).then(|| {
            self.counts.retain(|_, tally| *tally != Tally::default());
            self.counts.clone()
        })
    }

    /// The answer may come from a list that the batch has read already, so a change since it began wakes the object too.
    pub fn subscribe(&mut self, key: &Key, topic: Topic) {
        if let Some(entry) = self.entries.get_mut(key).filter(|entry| !entry.topics.contains(&topic)) {
            entry.topics.push(topic);
            self.subscribers.entry(topic).or_default().insert(key.clone());
            let signalled =
                [&topic, topic.siblings().start()].map(|topic| self.recent.get(topic)).into_iter().max().flatten();
            if self.running.get(key).is_some_and(|begun| signalled > Some(begun)) {
                self.wake(key.clone());
            }
        }
    }

    fn unsubscribe(&mut self, key: &Key, topics: Vec<Topic>) {
        for topic in topics {
            if self.subscribers.get_mut(&topic).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.subscribers.remove(&topic);
            }
        }
    }

    pub fn has_subscribers(&self, source: u64) -> bool {
        self.subscribers.range(Topic::all_of(source)).next().is_some()
    }

    pub fn wake_subscribers(&mut self, topics: std::ops::RangeInclusive<Topic>) {
        if !self.running.is_empty() {
            self.signals += 1;
            self.recent.insert(*topics.start(), self.signals);
        }
        for key in self.subscribers.range(topics).flat_map(|(_, keys)| keys.iter().cloned()).collect::<Vec<_>>() {
            self.wake(key);
        }
    }

    /// A kind that was not served may be now.
    pub fn wake_doubtful(&mut self) {
        self.wake_where(|_, entry| entry.standings.iter().any(|(_, state)| *state == State::Unknown));
    }

    fn wake_where(&mut self, test: impl Fn(&Key, &Entry) -> bool) {
        for key in
            self.entries.iter().filter(|(key, entry)| test(key, entry)).map(|(key, _)| key.clone()).collect::<Vec<_>>()
        {
            self.wake(key);
        }
    }

    pub fn wake(&mut self, key: Key) {
        if self.entries.get_mut(&key).is_some_and(|entry| !std::mem::replace(&mut entry.is_ready, true)) {
            self.ready.entry(key.namespace.clone()).or_default().push_back(key);
        }
    }

    pub fn set_timer(&mut self, key: &Key, wait: Option<Duration>) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let new = wait.map(|wait| Instant::now() + wait.min(LONGEST_TIMER));
        if let Some(old) = std::mem::replace(&mut entry.timer, new) {
            self.timers.remove(&(old, key.clone()));
        }
        self.timers.extend(new.map(|at| (at, key.clone())));
    }

    pub fn next_timer(&self) -> Option<Duration> {
        self.timers.first().map(|(at, _)| at.saturating_duration_since(Instant::now()))
    }

    /// Ready objects of the next namespace. They are not given out again until `finish`.
    pub fn take_batch(&mut self) -> Option<Vec<Key>> {
        while let Some((_, key)) = self.timers.first().filter(|(at, _)| *at <= Instant::now()).cloned() {
            self.set_timer(&key, None);
            self.wake(key);
        }
        // One batch for each namespace at a time lets a backlog gather, and share its lists.
        let busy: HashSet<&str> = self.running.keys().map(|key| &*key.namespace).collect();
        let in_turn = self.ready.range::<str, _>((Excluded(&*self.last_served), Unbounded)).chain(&self.ready);
        self.last_served =
            in_turn.map(|(namespace, _)| namespace).find(|namespace| !busy.contains(&***namespace))?.clone();
        let keys = self.ready.get_mut(&self.last_served)?;
        let batch: Vec<Key> = std::iter::from_fn(|| keys.pop_front())
            .filter(|key| self.entries.get_mut(key).is_some_and(|entry| std::mem::take(&mut entry.is_ready)))
            .take(MAX_BATCH)
            .collect();
        if keys.is_empty() {
            self.ready.remove(&self.last_served);
        }
        self.running.extend(batch.iter().map(|key| (key.clone(), self.signals)));
        Some(batch)
    }

    pub fn finish(&mut self, batch: &[Key]) {
        for key in batch {
            self.running.remove(key);
        }
        let oldest = self.running.values().min().unwrap_or(&self.signals);
        self.recent.retain(|_, signalled| *signalled > *oldest);
    }

    pub fn is_running(&self, key: &Key) -> bool {
        self.running.contains_key(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::kinds::SECRETS;

    #[test]
    fn a_signal_between_a_batchs_start_and_a_subscription_is_not_lost() {
        let topic = *Topic::all_of(1).end();
        for (signal, wakes) in [(topic..=topic, true), (Topic::all_of(1), true), (Topic::all_of(2), false)] {
            let mut index = Index::default();
            let object = Object { namespace: "n".into(), name: "a".into(), resource: SECRETS.clone() };
            let key = index.note_seen(object, "1").unwrap();
            index.wake(key.clone());
            let batch = index.take_batch().unwrap();
            index.wake_subscribers(signal);
            index.subscribe(&key, topic);
            index.finish(&batch);
            assert_eq!(index.take_batch().is_some(), wakes);
            assert!(index.recent.is_empty());
        }
    }
}
