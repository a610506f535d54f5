//! What the API server has refused during a drain, and when to try again.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::util::{duration, text};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_mins(1);

/// By an object's UID, or by a resource's name. Kept in memory: a new leader just tries again.
#[derive(Debug, Default)]
pub struct Failures(HashMap<String, Failure>);

#[derive(Debug)]
pub struct Failure {
    pub since: Timestamp,
    pub reason: String,
    /// The API server rejected the request, as opposed to timing out or being unavailable.
    pub is_refusal: bool,
    count: u32,
    retry_at: Timestamp,
}

impl Failures {
    pub fn note(&mut self, key: &str, reason: &str, is_refusal: bool, now: Timestamp) {
        let (since, count) = self.get(key).map_or((now, 1), |earlier| (earlier.since, earlier.count.saturating_add(1)));
        let retry_at = duration::after(now, duration::backoff(count, FIRST_RETRY, LONGEST_RETRY));
        let reason = text::excerpt(reason, 500);
        self.0.insert(key.to_owned(), Failure { since, reason, is_refusal, count, retry_at });
    }

    pub fn clear(&mut self, key: &str) {
        self.0.remove(key);
    }

    /// A person has edited the Teardown, and expects to see something happen.
    pub fn retry_all(&mut self) {
        self.0.values_mut().for_each(|refusal| refusal.retry_at = Timestamp::MIN);
    }

    pub fn get(&self, key: &str) -> Option<&Failure> {
        self.0.get(key)
    }

    pub fn may_try(&self, key: &str, now: Timestamp) -> bool {
        self.get(key).is_none_or(|refusal| refusal.retry_at <= now)
    }
}
