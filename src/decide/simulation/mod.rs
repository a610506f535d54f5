//! Drives the real decisions through seeded random histories, and checks the promises against a model of the cluster.
//!
//! The checks use only what the model knows to be true, never the decision code's own account.
//! `ORDERLY_HISTORIES` sets how many histories each half plays, and `ORDERLY_SEED` the first seed.

mod drain_world;
mod drains;
mod owners;

use std::collections::BTreeMap;

use fastrand::Rng;

const QUICK: u64 = 1500;

/// How often each thing of interest happened, to show that the histories reach it.
#[derive(Default)]
pub struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    fn note(&mut self, what: &'static str) {
        *self.0.entry(what).or_default() += 1;
    }
}

/// A broken promise.
type Checked = Result<(), &'static str>;

fn require(holds: bool, broken: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(broken) }
}

fn one_in(rng: &mut Rng, chances: u32) -> bool {
    rng.u32(..chances) == 0
}

fn play(history: impl Fn(&mut Rng, &mut Tally) -> Checked + Sync, must_reach: &[&str]) {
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

#[test]
fn nothing_is_deleted_that_its_user_meant_to_keep() {
    play(owners::history, owners::MUST_REACH);
}

#[test]
fn drains_keep_their_order_and_their_record_and_end() {
    let parts = drain_world::Parts::new();
    play(
        |rng, tally| drains::history(&parts, rng, tally),
        &[
            "deleted",
            "abandoned",
            "completed",
            "with residue",
            "cancelled",
            "stale write refused",
            "crashed",
            "comeback refused",
        ],
    );
}
