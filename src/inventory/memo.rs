//! Reads that one batch of decisions shares, so that many objects cost one list and not one each.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::shared_reads::SharedReads;
use crate::k8s::Result;
use crate::util::count;

// A listing lasts in proportion to its cost. Otherwise many deletions beside many Pods would cost their product.
const PER_KIND: Duration = Duration::from_millis(40);
const PER_OBJECT: Duration = Duration::from_millis(15);
const LONGEST: Duration = Duration::from_secs(30);

pub struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceCell<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub async fn once(&self, key: K, read: impl Future<Output = V>) -> V {
        let cell = self.0.lock().entry(key).or_default().clone();
        cell.get_or_init(|| read).await.clone()
    }
}

/// What was made of many lists, and how long deletions may rest on it.
pub struct Listing<T> {
    pub found: T,
    expires: Instant,
}

pub type Listed<T> = Result<Arc<Listing<T>>>;

impl<T> Listing<T> {
    pub fn new(found: T, kinds: usize, objects: usize) -> Arc<Self> {
        let lasts = PER_KIND * count(kinds) + PER_OBJECT * count(objects);
        Self::lasting(found, lasts.min(LONGEST))
    }

    pub fn lasting(found: T, period: Duration) -> Arc<Self> {
        Arc::new(Self { found, expires: Instant::now() + period })
    }
}

impl<K, T> Memo<K, Listed<T>> {
    /// A failure stays, so that it is not tried again for each object.
    pub fn forget_expired(&mut self) {
        let is_kept = |listed: &Listed<T>| listed.as_ref().map_or(true, |listing| Instant::now() < listing.expires);
        self.0.get_mut().retain(|_, cell| cell.get().is_some_and(is_kept));
    }
}

/// As `SharedReads`, but a listing also serves later readers until it expires.
pub struct Recent<K, T> {
    reads: SharedReads<K, Listed<T>>,
    last: Mutex<HashMap<K, Dated<T>>>,
}

/// With the time at which the read began.
type Dated<T> = (Timestamp, Arc<Listing<T>>);

impl<K, T> Default for Recent<K, T> {
    fn default() -> Self {
        Self { reads: SharedReads::default(), last: Mutex::default() }
    }
}

impl<K: Clone + Eq + Hash, T> Recent<K, T> {
    /// An earlier listing serves only if it began after `since`.
    pub async fn read(&self, key: K, since: Timestamp, read: impl Future<Output = Listed<T>>) -> Listed<T> {
        let known = {
            let (mut last, now) = (self.last.lock(), Instant::now());
            last.retain(|_, (_, listing)| now < listing.expires);
            last.get(&key).filter(|(began, _)| *began > since).map(|(_, listing)| listing.clone())
        };
        if let Some(listing) = known {
            return Ok(listing);
        }
        let read = async {
            let (began, listing) = (Timestamp::now(), read.await?);
            self.last.lock().insert(key.clone(), (began, listing.clone()));
            Ok(listing)
        };
        self.reads.read(key.clone(), read).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_listing_serves_again_only_while_it_lasts_and_if_it_began_late_enough() {
        for (lasts, since, expected) in [(60, Timestamp::MIN, 1), (0, Timestamp::MIN, 2), (60, Timestamp::MAX, 2)] {
            let recent = Recent::default();
            let read = |number| {
                recent.read((), since, async move { Ok(Listing::lasting(number, Duration::from_secs(lasts))) })
            };
            assert_eq!([read(1).await.unwrap().found, read(2).await.unwrap().found], [1, expected]);
        }
    }
}
