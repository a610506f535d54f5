//! The result of listing users, and how long deletions may rest on it.

use std::time::{Duration, Instant};

use crate::util::count;

// A listing lasts in proportion to its cost. Otherwise many deletions beside many Pods would cost their product.
const PER_KIND: Duration = Duration::from_millis(40);
const PER_OBJECT: Duration = Duration::from_millis(15);
const LONGEST: Duration = Duration::from_secs(30);

pub struct Listing<T> {
    pub found: T,
    expires: Instant,
}

impl<T> Listing<T> {
    pub fn new(found: T, kinds: usize, objects: usize) -> Self {
        let lasts = PER_KIND * count(kinds) + PER_OBJECT * count(objects);
        Self { found, expires: Instant::now() + lasts.min(LONGEST) }
    }

    pub fn is_fresh(&self) -> bool {
        Instant::now() < self.expires
    }
}
