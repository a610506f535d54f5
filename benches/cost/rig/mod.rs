//! The instruments, the rivals, and the cluster that they share.

pub mod counters;
pub mod fixed;
pub mod load;
pub mod namespaces;
pub mod opa;
pub mod seed;
pub mod stage;
pub mod usage;
pub mod wire;

use crate::support::Instant;

/// The milliseconds that `work` takes.
pub fn timed(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1e3
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    f64::midpoint(samples[(samples.len() - 1) / 2], samples[samples.len() / 2])
}
