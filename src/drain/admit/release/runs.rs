//! Shares one look at a release among all the DELETEs that one user sends for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::look::{self, Look};
use super::outcome::Deleted;
use crate::drain::admit::Context;
use crate::drain::decide::uninstall::helm::Release;
use crate::runtime::tasks;

/// Longer than a drain can start after Helm's write, and than any pause between a client's tries.
const KEPT_FOR: Duration = Duration::from_mins(2);

/// Every review that waits holds a connection and a seat in the API server. So only a few wait for a slow look.
const SHORT_WAIT: Duration = Duration::from_secs(1);
const LONG_WAIT: Duration = Duration::from_secs(8);

/// A release, and who deletes its objects.
type Key = (Release, String);

/// Each run, and when it was last used.
#[derive(Default)]
pub struct Uninstalls(Mutex<HashMap<Key, (Arc<Run>, Instant)>>);

#[derive(Default)]
pub struct Run {
    state: watch::Sender<State>,
    /// The version of Helm's record for which the client has had its warning.
    warned: Mutex<String>,
}

#[derive(Default)]
struct State {
    last: Option<Arc<Look>>,
    /// When the look that is under way began.
    looking: Option<Instant>,
}

impl Uninstalls {
    pub(super) fn run(&self, release: &Release, username: &str) -> Arc<Run> {
        let mut runs = self.0.lock();
        runs.retain(|_, (_, used)| used.elapsed() < KEPT_FOR);
        let (run, used) =
            runs.entry((release.clone(), username.to_owned())).or_insert_with(|| (Arc::default(), Instant::now()));
        *used = Instant::now();
        run.clone()
    }
}

impl Run {
    pub fn last(&self) -> Option<Arc<Look>> {
        self.state.borrow().last.clone()
    }

    /// A look that began after this call did, or else how many seconds the client should pause.
    pub async fn look(self: &Arc<Self>, context: &Arc<Context>, deleted: &Arc<Deleted>) -> Result<Arc<Look>, u32> {
        let (asked, mut changes) = (Instant::now(), self.state.subscribe());
        let mut fresh = std::pin::pin!(async {
            loop {
                let last = changes.borrow_and_update().last.clone();
                match last.filter(|look| look.began >= asked && look.speaks_for(deleted)) {
                    Some(look) => return look,
                    None => self.begin(context, deleted),
                }
                drop(changes.changed().await);
            }
        });
        if let Ok(look) = tokio::time::timeout(SHORT_WAIT, &mut fresh).await {
            return Ok(look);
        }
        if let Ok(_seat) = context.limits.seats.try_acquire()
            && let Ok(look) = tokio::time::timeout(LONG_WAIT, fresh).await
        {
            return Ok(look);
        }
        // Half the age so far, so that the client's ten retries outlast any look.
        let age = self.state.borrow().looking.map_or(0, |since| since.elapsed().as_secs());
        Err(u32::try_from(age / 2 + 1).unwrap_or(1))
    }

    /// It runs to its end even if the review does not wait, so that the client's next try finds the result.
    fn begin(self: &Arc<Self>, context: &Arc<Context>, deleted: &Arc<Deleted>) {
        let began = Instant::now();
        if self.state.send_if_modified(|state| state.looking.is_none() && state.looking.replace(began).is_none()) {
            let (run, shared, deleted) = (self.clone(), context.clone(), deleted.clone());
            context.background.runtime.spawn(tasks::finite("look at a release", async move {
                let look = Box::pin(look::at_release(&shared, &deleted, run.last(), began)).await;
                run.state.send_replace(State { last: Some(Arc::new(look)), looking: None });
            }));
        }
    }

    /// These warnings, for only one DELETE of each run of Helm. It prints them all.
    pub fn once<T>(&self, look: &Look, warnings: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        let is_first = std::mem::replace(&mut *self.warned.lock(), look.version().to_owned()) != look.version();
        // With no record, one run cannot be told from the next.
        let is_due = is_first || look.version().is_empty();
        warnings.into_iter().filter(move |_| is_due)
    }
}
