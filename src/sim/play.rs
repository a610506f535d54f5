//! Plays seeded random histories. Each feature checks its promises in them, against a model of the cluster.
//!
//! The checks use only what the model knows to be true, never the decision code's own account.
//! `ORDERLY_HISTORIES` sets how many histories each feature plays, and `ORDERLY_SEED` the first seed.

use std::collections::BTreeMap;

use fastrand::Rng;

const QUICK: u64 = 1500;

/// How often each thing of interest happened, to show that the histories reach it.
#[derive(Default)]
pub struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    pub fn note(&mut self, what: &'static str) {
        *self.0.entry(what).or_default() += 1;
    }
}

/// A broken promise.
pub type Checked = Result<(), &'static str>;

pub fn require(holds: bool, broken: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(broken) }
}

pub fn one_in(rng: &mut Rng, chances: u32) -> bool {
    rng.u32(..chances) == 0
}

pub fn play(history: impl Fn(&mut Rng, &mut Tally) -> Checked + Sync, must_reach: &[&str]) {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (first, count) = (setting("ORDERLY_SEED", 0), setting("ORDERLY_HISTORIES", QUICK));
    let mut tally = Tally::default();
    for seed in first..first + count {
        if let Err(broken) = history(&mut Rng::with_seed(seed), &mut tally) {
            panic!("broken promise: {broken}. Replay it with ORDERLY_SEED={seed} ORDERLY_HISTORIES=1");
        }
    }
    println!("{count} histories: {:?}", tally.0);
    for what in must_reach.iter().filter(|_| count >= QUICK) {
        assert!(tally.0.contains_key(what), "no history reached: {what}");
    }
}
