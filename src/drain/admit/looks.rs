//! Shares one look at a namespace or a release among all the reviews that wait for it.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::admission::Background;
use crate::runtime::tasks;

/// Longer than a drain can start after Helm's write, and than any pause between a client's tries.
const KEPT_FOR: Duration = Duration::from_mins(2);

/// The looks at each subject.
pub struct AllLooks<K, T>(Mutex<HashMap<K, LastUsed<T>>>);
type LastUsed<T> = (Arc<Looks<T>>, Instant);

/// The looks at one subject. At most one is under way.
pub struct Looks<T>(watch::Sender<State<T>>);

struct State<T> {
    last: Option<Arc<T>>,
    /// When the look that is under way began.
    looking: Option<Instant>,
}

impl<K, T> Default for AllLooks<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, T> AllLooks<K, T> {
    pub fn at(&self, key: K) -> Arc<Looks<T>> {
        let (mut all, now) = (self.0.lock(), Instant::now());
        all.retain(|_, (_, used)| now - *used < KEPT_FOR);
        let first = || (Arc::new(Looks(watch::Sender::new(State { last: None, looking: None }))), now);
        let (looks, used) = all.entry(key).or_insert_with(first);
        *used = now;
        looks.clone()
    }

    pub fn forget(&self, key: &K) {
        self.0.lock().remove(key);
    }
}

impl<T: Send + Sync + 'static> Looks<T> {
    pub fn last(&self) -> Option<Arc<T>> {
        self.0.borrow().last.clone()
    }

    /// Of the look that is under way.
    pub fn age(&self) -> Duration {
        self.0.borrow().looking.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// The first look that `is_usable` takes. None if another is needed, and `begin` declines.
    ///
    /// A look runs to its end even if the review does not wait, so that the client's next try finds the result.
    pub async fn usable<F: Future<Output = T> + Send + 'static>(
        &self,
        background: &Background,
        is_usable: impl Fn(&T) -> bool,
        begin: impl Fn() -> Option<F>,
    ) -> Option<Arc<T>> {
        let mut changes = self.0.subscribe();
        loop {
            let is_idle = changes.borrow_and_update().looking.is_none();
            if let Some(last) = self.last().filter(|last| is_usable(last)) {
                return Some(last);
            }
            // Reviews share one thread, so no other can have begun a look since.
            if is_idle {
                let (look, state) = (Box::pin(begin()?), self.0.clone());
                state.send_modify(|state| state.looking = Some(Instant::now()));
                background.runtime.spawn(tasks::finite("look", async move {
                    state.send_replace(State { last: Some(Arc::new(look.await)), looking: None });
                }));
            }
            drop(changes.changed().await);
        }
    }
}
