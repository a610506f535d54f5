//! How the scenarios call the API server, and wait for it.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use crate::support::*;

/// client-go's first try and its ten retries.
const TRIES: usize = 11;
const WORKERS: usize = 8;
const POLL: Duration = Duration::from_millis(250);

/// Sends a request as client-go does: again after each 429 or 5xx that has a `Retry-After`.
/// It starts no pause that would pass the deadline. Returns the last reply, and the number of tries.
pub fn like_client_go(deadline: Instant, mut send: impl FnMut() -> Reply) -> (Reply, usize) {
    let mut tries = 1;
    loop {
        let reply = send();
        let pause = reply.headers.get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        let may_retry = tries < TRIES && (reply.code == 429 || reply.code >= 500);
        match pause.filter(|seconds| may_retry && Instant::now() + secs(*seconds) < deadline) {
            Some(seconds) => thread::sleep(secs(seconds)),
            None => return (reply, tries),
        }
        tries += 1;
    }
}

/// Repeats a write through an outage. The code `already` means that an unanswered try went through.
#[track_caller]
pub fn persist(already: u16, mut send: impl FnMut() -> Reply) {
    eventually("a write goes through", || {
        let reply = send();
        // While the API server starts, a kind that is not served yet gets a 404 that names no object.
        let is_done = reply.is_ok() || (reply.code == already && !reply.json().text("/details/name").is_empty());
        if is_done { Ok(()) } else { Err(reply) }
    });
}

/// Works through the items in order, a few at a time.
pub fn in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) + Sync) {
    let next = AtomicUsize::new(0);
    thread::scope(|scope| {
        for _ in 0..WORKERS {
            scope.spawn(|| {
                while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
                    work(item);
                }
            });
        }
    });
}

pub fn sleep_until(moment: Instant) {
    thread::sleep(moment.saturating_duration_since(Instant::now()));
}

/// Waits for a condition, but no longer than the deadline. The report then says what is missing.
pub fn wait_until(deadline: Instant, mut condition: impl FnMut() -> bool) {
    while !condition() && Instant::now() < deadline {
        thread::sleep(POLL);
    }
}
