//! The work queue of every controller, after client-go's: each key is queued once, and retried with back-off.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::fmt::Display;
use std::hash::Hash;
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use futures::stream::{self, FuturesUnordered, LocalBoxStream};
use futures::{FutureExt, Stream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::k8s::Error;
use crate::util::duration::backoff;

/// A longer delay is cut to this, and the reconcile then sets it again. That bounds the effect of a jump of the wall clock.
const LONGEST_DELAY: Duration = Duration::from_hours(24);

pub trait Key: Clone + Ord + Hash {
    /// Keys of one group are handed out together, and to one worker at a time. Groups take turns.
    fn group(&self) -> &str;
}

impl Key for String {
    fn group(&self) -> &str {
        self
    }
}

/// The delay after the first failure, which doubles with each further one, and the longest delay.
#[derive(Clone, Copy)]
pub struct Backoff(pub Duration, pub Duration);

pub struct WorkQueue<K> {
    state: Mutex<State<K>>,
    changed: Notify,
    backoff: Backoff,
}

struct State<K> {
    /// By group. A key that is not in `queued` any more is skipped.
    ready: BTreeMap<Box<str>, VecDeque<K>>,
    queued: HashSet<K>,
    last_group: Box<str>,
    processing: HashSet<K>,
    timers: BTreeSet<(Instant, K)>,
    deadlines: HashMap<K, Instant>,
    failures: HashMap<K, u32>,
}

impl<K: Key> WorkQueue<K> {
    pub fn new(backoff: Backoff) -> Self {
        let (ready, queued, last_group, processing, timers, deadlines, failures) = Default::default();
        let state = State { ready, queued, last_group, processing, timers, deadlines, failures };
        Self { state: Mutex::new(state), changed: Notify::new(), backoff }
    }

    /// A key that is being processed is processed again afterwards.
    pub fn enqueue(&self, key: K) {
        self.state.lock().enqueue(key);
        self.changed.notify_one();
    }

    /// Replaces the key's timer. None cancels it.
    pub fn enqueue_after(&self, key: &K, delay: Option<Duration>) {
        self.state.lock().set_timer(key, delay.map(|delay| Instant::now() + delay.min(LONGEST_DELAY)));
        self.changed.notify_one();
    }

    /// Counts a failure, and gives the delay before the next try.
    pub fn note_failure(&self, key: &K) -> Duration {
        let mut state = self.state.lock();
        let failures = state.failures.entry(key.clone()).or_default();
        *failures = failures.saturating_add(1);
        backoff(*failures, self.backoff.0, self.backoff.1)
    }

    /// Resets the key's back-off.
    pub fn forget(&self, key: &K) {
        self.state.lock().failures.remove(key);
    }

    /// For a key whose object is gone.
    pub fn remove(&self, key: &K) {
        let mut state = self.state.lock();
        state.set_timer(key, None);
        state.queued.remove(key);
        state.failures.remove(key);
    }

    pub fn is_processing(&self, key: &K) -> bool {
        self.state.lock().processing.contains(key)
    }

    /// Hands batches of up to `size` keys to up to `workers` concurrent calls of `process`, for ever.
    pub async fn run_batches<F: Future>(&self, workers: usize, size: usize, process: impl Fn(Vec<K>) -> F) {
        let mut running = FuturesUnordered::new();
        loop {
            let next_timer = {
                let mut state = self.state.lock();
                state.fire_timers();
                while running.len() < workers
                    && let Some(batch) = state.take_batch(size)
                {
                    let first = batch[0].clone();
                    running.push(process(batch).map(move |_| first));
                }
                state.timers.first().map(|(at, _)| *at)
            };
            tokio::select! {
                Some(first) = running.next() => self.state.lock().processing.retain(|key| key.group() != first.group()),
                () = self.changed.notified() => {}
                () = tokio::time::sleep_until(next_timer.unwrap_or_else(Instant::now)), if next_timer.is_some() => {}
            }
        }
    }

    /// Reconciles one key at a time in each worker. `reconcile` gives the delay before the key's next turn, if it needs one.
    /// An error is logged with the message `failure`.
    pub async fn run(
        &self,
        workers: usize,
        failure: &str,
        reconcile: impl AsyncFn(&K) -> Result<Option<Duration>, Error>,
    ) where
        K: Display,
    {
        let process = async |batch: Vec<K>| {
            let key = &batch[0];
            self.schedule(key, reconcile(key).await.inspect_err(|error| log_failure(key, error, failure)));
        };
        self.run_batches(workers, 1, process).await;
    }

    fn schedule<E>(&self, key: &K, outcome: Result<Option<Duration>, E>) {
        let delay = outcome.inspect(|_| self.forget(key));
        self.enqueue_after(key, delay.unwrap_or_else(|_| Some(self.note_failure(key))));
    }
}

/// A stale write is not worth a line: the next reconcile reads the object again.
pub fn log_failure(key: &impl Display, error: &Error, message: &str) {
    if !error.is_stale_write() {
        tracing::warn!(%error, object = key.to_string(), "{message}");
    }
}

impl<K: Key> State<K> {
    fn enqueue(&mut self, key: K) {
        if self.queued.insert(key.clone()) {
            self.ready.entry(key.group().into()).or_default().push_back(key);
        }
    }

    fn set_timer(&mut self, key: &K, deadline: Option<Instant>) {
        if let Some(old) = self.deadlines.remove(key) {
            self.timers.remove(&(old, key.clone()));
        }
        self.timers.extend(deadline.map(|at| (at, key.clone())));
        self.deadlines.extend(deadline.map(|at| (key.clone(), at)));
    }

    fn fire_timers(&mut self) {
        while let Some((_, key)) = self.timers.first().filter(|(at, _)| *at <= Instant::now()).cloned() {
            self.set_timer(&key, None);
            self.enqueue(key);
        }
    }

    /// The keys of the next group that no worker has. Never empty.
    fn take_batch(&mut self, size: usize) -> Option<Vec<K>> {
        loop {
            let busy: HashSet<&str> = self.processing.iter().map(Key::group).collect();
            let in_turn = self.ready.range::<str, _>((Excluded(&*self.last_group), Unbounded)).chain(&self.ready);
            self.last_group = in_turn.map(|(group, _)| group).find(|group| !busy.contains(&***group))?.clone();
            let keys = self.ready.get_mut(&self.last_group)?;
            let batch: Vec<K> =
                std::iter::from_fn(|| keys.pop_front()).filter(|key| self.queued.remove(key)).take(size).collect();
            if keys.is_empty() {
                self.ready.remove(&self.last_group);
            }
            self.processing.extend(batch.iter().cloned());
            if !batch.is_empty() {
                return Some(batch);
            }
        }
    }
}

/// For a controller with only one thing to reconcile: it runs at once, and then after each trigger.
pub async fn run_single<E>(
    triggers: impl Stream,
    backoff: Backoff,
    reconcile: impl AsyncFnMut() -> Result<Option<Duration>, E>,
) {
    let (queue, reconcile) = (WorkQueue::new(backoff), tokio::sync::Mutex::new(reconcile));
    queue.enqueue(String::new());
    let triggering = triggers.for_each(async |_| queue.enqueue(String::new()));
    let process = async |keys: Vec<String>| queue.schedule(&keys[0], (*reconcile.lock().await)().await);
    tokio::join!(triggering, queue.run_batches(1, 1, process));
}

/// A trigger for each change of the value.
pub fn changes<T: 'static>(value: &watch::Receiver<T>) -> LocalBoxStream<'static, ()> {
    stream::unfold(value.clone(), async |mut value| value.changed().await.ok().map(|()| ((), value))).boxed_local()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its group is its first letter.
    impl Key for &str {
        fn group(&self) -> &str {
            &self[..1]
        }
    }

    #[test]
    fn groups_take_turns_and_none_is_with_two_workers_at_once() {
        let queue = WorkQueue::new(Backoff(Duration::ZERO, Duration::ZERO));
        for key in ["a1", "a2", "a1", "a3", "b1", "c1"] {
            queue.enqueue(key);
        }
        queue.remove(&"b1");
        let mut state = queue.state.lock();
        assert_eq!([(); 3].map(|()| state.take_batch(2)), [Some(vec!["a1", "a2"]), Some(vec!["c1"]), None]);
        state.enqueue("a1");
        state.processing.clear();
        assert_eq!(state.take_batch(2), Some(vec!["a3", "a1"]));
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_is_retried_with_back_off_and_a_success_resets_it() {
        let (began, mut times) = (Instant::now(), Vec::new());
        let mut results = [Err(()), Err(()), Err(()), Ok(Some(Duration::from_secs(10))), Err(()), Ok(None)].into_iter();
        let running =
            run_single(stream::empty::<()>(), Backoff(Duration::from_secs(1), Duration::from_secs(3)), async || {
                times.push(began.elapsed().as_secs());
                results.next().unwrap()
            });
        tokio::time::timeout(Duration::from_hours(1), running).await.unwrap_err();
        assert_eq!(times, [0, 1, 3, 6, 16, 17]);
    }
}
