//! Orderly under faults and load, on a real control plane. Each scenario takes minutes.
//!
//! ```text
//! cargo test --release --test soak -- faults|crowd|large|flood [--seed N] [--scale F]
//! ```
//!
//! The seed fixes the workload and the order of the faults. How they interleave is up to the machine.

// Without the test harness, clippy does not take these for tests.
#![allow(clippy::unwrap_used, clippy::wildcard_imports)]

mod client;
mod crowd;
mod faults;
mod flood;
mod large;
mod mirror;
mod operator;
mod report;
mod tenants;

use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use fastrand::Rng;
use orderly_test_kit as support;

use self::{
    report::Report,
    support::{Instant, executable},
};

/// Runs one scenario on a control plane of its own, and fails if an invariant is broken.
#[derive(Parser)]
struct Args {
    scenario: Scenario,
    /// Fixes the workload and the order of the faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Multiplies the counts, from 0.01 to 4
    #[arg(long, default_value = "1", value_parser = Scale::parse)]
    scale: Scale,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Scenario {
    /// 300 namespace deletions and 3,000 creations, while replicas, the API server and the network fail
    Faults,
    /// 200 namespaces deleted at once, on a cluster with 300 CRDs
    Crowd,
    /// A namespace with 5,000 finalized objects, drained, and another abandoned
    Large,
    /// Costly reviews sent straight to a replica, on as many connections as it accepts
    Flood,
}

#[derive(Clone, Copy)]
struct Scale(f64);

impl Scale {
    fn parse(text: &str) -> Result<Self, &'static str> {
        text.parse().ok().filter(|factor| (0.01..=4.0).contains(factor)).map(Self).ok_or("not a number from 0.01 to 4")
    }

    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
    fn of(self, count: u32) -> usize {
        (f64::from(count) * self.0).ceil() as usize
    }

    /// A time limit only ends a run that hangs, so it is generous. It grows with the work, but does not shrink.
    fn limit(self, seconds: u64) -> support::Duration {
        support::secs(seconds).mul_f64(self.0.max(1.0))
    }
}

fn main() -> ExitCode {
    let Args { scenario, seed, scale } = Args::parse();
    println!("{scenario:?}, seed {seed}, scale {}, {}", scale.0, executable().display());
    let run = match scenario {
        Scenario::Faults => faults::run,
        Scenario::Crowd => crowd::run,
        Scenario::Large => large::run,
        Scenario::Flood => flood::run,
    };
    let (start, mut report) = (Instant::now(), Report::default());
    run(&mut Rng::with_seed(seed), scale, &mut report);
    report.conclude(start.elapsed())
}
