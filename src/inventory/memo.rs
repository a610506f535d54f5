//! Reads that one batch of decisions shares, so that many objects cost one list and not one each.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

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
        Arc::new(Self { found, expires: Instant::now() + lasts.min(LONGEST) })
    }
}

impl<K, T> Memo<K, Listed<T>> {
    /// A failure stays, so that it is not tried again for each object.
    pub fn forget_expired(&mut self) {
        let is_kept = |listed: &Listed<T>| listed.as_ref().map_or(true, |listing| Instant::now() < listing.expires);
        self.0.get_mut().retain(|_, cell| cell.get().is_some_and(is_kept));
    }
}
