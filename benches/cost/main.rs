//! What Orderly costs, measured on a real control plane against its goals and against OPA.
//!
//! `rows` has one file for each family of rows, `rig` the instruments and the rivals.

#![allow(clippy::unwrap_used, clippy::wildcard_imports, reason = "as in the tests, whose harness this shares")]
#![allow(clippy::cast_precision_loss, reason = "counts are far below 2^52")]

mod chart;
mod report;
mod rig;
mod rows;

use std::{env, panic, path::PathBuf, process::ExitCode};

use clap::{Parser, builder::PossibleValuesParser};
use orderly_test_kit as support;

use self::{
    report::Report,
    rows::GROUPS,
    support::{Duration, Instant, executable},
};

/// Measures what Orderly costs on a local control plane, and writes a table and a chart.
#[derive(Parser)]
#[command(name = "cost", bin_name = "cargo bench --")]
pub struct Options {
    /// The rows to measure (default: all). The others keep their last result
    #[arg(value_name = "ROW", value_parser = PossibleValuesParser::new(GROUPS.map(|(name, _)| name)))]
    rows: Vec<String>,
    /// Shrinks every count and period, for a smoke run
    #[arg(long, value_name = "F", value_parser = fraction, default_value = if cfg!(debug_assertions) { "0.01" } else { "1" })]
    scale: f64,
    /// Leave all 100,000 Secrets for Orderly to adopt, not a fifth of them
    #[arg(long)]
    adopt_all: bool,
    /// Where to write (default: target/cost, or target/cost-smoke for a smoke run)
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Cargo passes this
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&scale| scale > 0.0 && scale <= 1.0).ok_or("expected a number above 0 and at most 1")
}

impl Options {
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
    fn count(&self, full: usize, least: usize) -> usize {
        least.max((full as f64 * self.scale).round() as usize)
    }

    fn period(&self, full: Duration, least: Duration) -> Duration {
        least.max(full.mul_f64(self.scale))
    }

    fn is_smoke_run(&self) -> bool {
        self.scale < 1.0 || cfg!(debug_assertions)
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    if options.is_smoke_run() {
        eprintln!("This is a smoke run. Figures need the full scale and a release build: run `cargo bench`.");
    }
    eprintln!("Measuring {}", executable().display());
    // The executable is target/PROFILE/deps/NAME.
    let target = env::current_exe().unwrap().ancestors().nth(3).unwrap().to_owned();
    let default = target.join(if options.is_smoke_run() { "cost-smoke" } else { "cost" });
    let mut report = Report::open(options.out.clone().unwrap_or(default));

    let mut failed = Vec::new();
    for (name, measure) in GROUPS {
        if options.rows.is_empty() || options.rows.iter().any(|row| row == name) {
            eprintln!("{name} ...");
            let began = Instant::now();
            // One wrong answer must not cost the rest of a long run.
            let rows = panic::catch_unwind(|| measure(&options)).unwrap_or_else(|_| {
                failed.push(name);
                Vec::new()
            });
            report.replace(name, rows, options.is_smoke_run());
            eprintln!("{name} took {:.0?}", began.elapsed());
        }
    }
    println!("{}", report.markdown());
    eprintln!("Wrote cost.md, cost.svg and cost.json in {}", report.folder.display());
    if failed.is_empty() {
        return ExitCode::SUCCESS;
    }
    eprintln!("Could not measure {}. The logs are in {}", failed.join(", "), target.join("e2e-logs").display());
    ExitCode::FAILURE
}
