//! Waiting on conditions.

use std::{
    thread,
    time::{Duration, Instant},
};

/// Generous, because many tests share few cores. Only a failing test waits this long.
pub const PATIENCE: Duration = secs(90);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// What a condition returns: a `bool`, an `Option`, or a `Result` whose error says what was seen.
pub trait Outcome {
    type Value;
    fn settle(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();
    fn settle(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(String::new)
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn settle(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: ToString> Outcome for Result<T, E> {
    type Value = T;
    fn settle(self) -> Result<T, String> {
        self.map_err(|seen| format!("; last seen: {}", seen.to_string()))
    }
}

/// Polls until the condition holds, and returns what it found.
#[track_caller]
pub fn eventually<O: Outcome>(what: &str, condition: impl FnMut() -> O) -> O::Value {
    eventually_within(PATIENCE, what, condition)
}

#[track_caller]
pub fn eventually_within<O: Outcome>(limit: Duration, what: &str, mut condition: impl FnMut() -> O) -> O::Value {
    let start = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        match condition().settle() {
            Ok(value) => return value,
            Err(seen) => assert!(start.elapsed() < limit, "waited {limit:?} in vain: {what}{seen}"),
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Asserts that the condition holds from now until the period is over.
#[track_caller]
pub fn consistently<O: Outcome>(period: Duration, what: &str, mut condition: impl FnMut() -> O) {
    let start = Instant::now();
    loop {
        let elapsed = start.elapsed();
        if let Err(seen) = condition().settle() {
            panic!("no longer true after {elapsed:?}: {what}{seen}");
        }
        if elapsed >= period {
            return;
        }
        thread::sleep(LONGEST_PAUSE);
    }
}
