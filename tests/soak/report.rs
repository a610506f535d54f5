//! The table that a scenario prints. A broken invariant does not stop it, so that every figure is seen.

use std::{fmt::Display, process::ExitCode};

use crate::support::Duration;

const EXAMPLES: usize = 5;

#[derive(Default)]
pub struct Report {
    broken: usize,
}

pub fn heading(text: impl Display) {
    println!("\n{text}");
}

pub fn figure(label: &str, value: impl Display) {
    println!("  {label:<62} {value}");
}

/// The median, the 99th percentile and the maximum.
pub fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    let Some(last) = times.len().checked_sub(1) else { return "none".into() };
    format!("median {:.1?}, p99 {:.1?}, max {:.1?}", times[last / 2], times[last * 99 / 100], times[last])
}

impl Report {
    pub fn require(&mut self, label: &str, value: impl Display, holds: bool) {
        self.broken += usize::from(!holds);
        figure(label, format_args!("{value}{}", if holds { "" } else { "  BROKEN" }));
    }

    pub fn equal<T: Display + PartialEq + Copy>(&mut self, label: &str, found: T, expected: T) {
        let note = if found == expected { String::new() } else { format!(", not {expected}") };
        self.require(label, format_args!("{found}{note}"), found == expected);
    }

    /// Requires that there be no offenders, and names the first few.
    pub fn none(&mut self, label: &str, offenders: impl IntoIterator<Item = impl Display>) {
        let offenders: Vec<_> = offenders.into_iter().collect();
        self.require(label, offenders.len(), offenders.is_empty());
        for offender in offenders.iter().take(EXAMPLES) {
            println!("      {offender}");
        }
    }

    pub fn conclude(self, took: Duration) -> ExitCode {
        heading(format_args!("{} invariants broken, in {took:.0?}", self.broken));
        ExitCode::from(u8::from(self.broken > 0))
    }
}
