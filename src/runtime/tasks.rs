//! Supervised tasks. If one panics or ends when it should not, the server exits rather than run on without it.

use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;

use futures::FutureExt;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

static FAILURE: LazyLock<watch::Sender<Option<String>>> = LazyLock::new(watch::Sender::default);

/// Waits until a supervised task fails, and gives the cause.
pub async fn failure() -> String {
    let mut failure = FAILURE.subscribe();
    failure.wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone()).unwrap_or_default()
}

fn fail(name: &str, how: &str) {
    FAILURE.send_modify(|first| _ = first.get_or_insert_with(|| format!("the task {name} {how}")));
}

/// Runs a task that may end. The message of a panic is left out, because it can quote a Secret.
pub async fn finite(name: &'static str, task: impl Future) {
    if AssertUnwindSafe(task).catch_unwind().await.is_err() {
        fail(name, "panicked");
    }
}

/// Runs a task that must go on until it is dropped.
pub async fn endless(name: &'static str, task: impl Future) {
    finite(name, task).await;
    fail(name, "ended unexpectedly");
}

/// Starts a task that must run for as long as the process.
pub fn spawn(name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(endless(name, task));
}

/// Starts a task that must run until the handle is dropped.
pub fn spawn_scoped(name: &'static str, task: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(endless(name, task)))
}

/// Starts a task that ends by itself, and that nobody waits for.
pub fn spawn_finite(name: &'static str, task: impl Future<Output: Send> + Send + 'static) {
    tokio::spawn(finite(name, task));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_fails_by_a_panic_or_an_early_end_but_not_by_being_dropped() {
        drop(spawn_scoped("dropped", std::future::pending()));
        finite("done", async {}).await;
        assert_eq!(*FAILURE.borrow(), None);

        spawn("watch", async {});
        assert_eq!(failure().await, "the task watch ended unexpectedly");
        FAILURE.send_replace(None);
        spawn("renewal", async { panic!("MARKER") });
        assert_eq!(failure().await, "the task renewal panicked");
    }
}
