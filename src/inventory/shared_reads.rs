//! Lets concurrent readers of one thing share a read, but only one that began after they asked.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

/// The last read, and when it began. Whoever has the lock is reading.
type Turn<V> = Arc<tokio::sync::Mutex<Option<(Instant, V)>>>;

/// It has an entry only for as long as somebody waits for that key.
pub struct SharedReads<K, V>(Mutex<HashMap<K, Turn<V>>>);

impl<K, V> Default for SharedReads<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> SharedReads<K, V> {
    /// `read` runs in the caller's task, unless another caller's serves. If a caller hangs up, the next one reads.
    pub async fn read(&self, key: K, read: impl Future<Output = V>) -> V {
        let (asked, waiter) = (Instant::now(), Waiter(self, key));
        let turn = self.0.lock().entry(waiter.1.clone()).or_default().clone();
        let mut last = turn.lock().await;
        match &*last {
            Some((begun, value)) if *begun > asked => value.clone(),
            _ => last.insert((Instant::now(), read.await)).1.clone(),
        }
    }
}

/// The last one to leave removes the entry.
struct Waiter<'a, K: Eq + Hash, V>(&'a SharedReads<K, V>, K);

impl<K: Eq + Hash, V> Drop for Waiter<'_, K, V> {
    fn drop(&mut self) {
        let mut turns = self.0.0.lock();
        if turns.get(&self.1).is_some_and(|turn| Arc::strong_count(turn) == 1) {
            turns.remove(&self.1);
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
}
