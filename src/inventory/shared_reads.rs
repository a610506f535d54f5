//! Lets concurrent readers of one thing share a read, but only one that began after they asked.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

/// It has an entry only for as long as somebody waits for that key.
pub struct SharedReads<K, V>(Mutex<HashMap<K, Entry<V>>>);

struct Entry<V> {
    /// The last read, and when it began. Whoever has the lock is reading.
    last: Arc<tokio::sync::Mutex<Option<(Instant, V)>>>,
    /// A number for each caller, in the order of their asking.
    callers: BTreeSet<u64>,
}

impl<K, V> Default for SharedReads<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> SharedReads<K, V> {
    /// `read` runs in the caller's task, unless another caller's serves. If that caller hangs up, another reads.
    pub async fn read(&self, key: K, read: impl Future<Output = V>) -> V {
        let asked = Instant::now();
        let (turn, caller) = {
            let mut all = self.0.lock();
            let entry = all.entry(key.clone()).or_insert_with(|| Entry { last: Arc::default(), callers: [].into() });
            let number = entry.callers.last().map_or(0, |newest| newest + 1);
            entry.callers.insert(number);
            (entry.last.clone(), Caller { reads: self, key, number })
        };
        loop {
            let mut last = turn.lock().await;
            match &*last {
                Some((begun, value)) if *begun > asked => return value.clone(),
                // The oldest caller has the least time left. If it read, steady traffic could keep any read from ending.
                _ if caller.is_newest() => return last.insert((Instant::now(), read.await)).1.clone(),
                _ => {}
            }
        }
    }
}

/// The last one to leave removes the entry.
struct Caller<'a, K: Eq + Hash, V> {
    reads: &'a SharedReads<K, V>,
    key: K,
    number: u64,
}

impl<K: Eq + Hash, V> Caller<'_, K, V> {
    fn is_newest(&self) -> bool {
        self.reads.0.lock().get(&self.key).is_none_or(|entry| entry.callers.last() == Some(&self.number))
    }
}

impl<K: Eq + Hash, V> Drop for Caller<'_, K, V> {
    fn drop(&mut self) {
        let mut all = self.reads.0.lock();
        if all.get_mut(&self.key).is_some_and(|entry| entry.callers.remove(&self.number) && entry.callers.is_empty()) {
            all.remove(&self.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::time::Duration;

    use tokio::time::{sleep, timeout};

    use super::*;

    #[tokio::test]
    async fn those_who_ask_during_a_read_share_the_next_even_if_its_reader_hangs_up() {
        let (reads, begun) = (SharedReads::default(), Cell::new(0));
        let ask = || {
            reads.read("key", async {
                let number = begun.replace(begun.get() + 1);
                sleep(Duration::from_millis(5)).await;
                number
            })
        };
        assert_eq!(tokio::join!(biased; ask(), ask(), ask()), (0, 1, 1));

        let stuck = timeout(Duration::from_millis(5), reads.read("key", std::future::pending()));
        assert!(matches!(tokio::join!(biased; stuck, ask(), ask()), (Err(_), 2, 2)));
        assert!(reads.0.lock().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn reads_end_again_after_a_stall_although_callers_with_deadlines_keep_coming() {
        let (reads, stall_ends) = (SharedReads::default(), tokio::time::Instant::now() + Duration::from_secs(5));
        let ask = async |number: u32| {
            sleep(Duration::from_millis(100) * number).await;
            let read = async {
                tokio::time::sleep_until(stall_ends).await;
                sleep(Duration::from_millis(300)).await;
            };
            timeout(Duration::from_secs(3), reads.read("key", read)).await.is_ok()
        };
        let answered = futures::future::join_all((0..200).map(ask)).await;
        assert!(!answered[0] && answered[60..].iter().all(|is_answered| *is_answered), "{answered:?}");
    }
}
