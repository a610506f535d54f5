//! Times a case, and reports how it ended.

use std::fs::File;
use std::io::{self, Write};
use std::thread;

use super::World;
use crate::support::*;

/// The outcome in which every cleanup ran, and everything went.
pub const CLEAN: &str = "clean";
pub const LATE: &str = "not in time";
/// Argo CD may take over 80 seconds to repeat a DELETE that was put off.
pub const LIMIT: Duration = secs(180);
/// Dozens of cases poll at once.
const PAUSE: Duration = Duration::from_millis(500);

/// Runs every variant on both clusters, all at once. A failure does not stop the others.
pub fn side_by_side<V: Sync>(pair: &[World; 2], variants: &[V], case: impl Fn(&World, &V) + Sync) {
    thread::scope(|scope| {
        for world in pair {
            for variant in variants {
                scope.spawn(|| case(world, variant));
            }
        }
    });
}

pub struct Case<'a> {
    world: &'a World,
    name: String,
    began: Instant,
}

#[must_use = "an outcome is there to be checked"]
pub struct Outcome<'a> {
    case: Case<'a>,
    text: String,
}

impl World {
    /// Starts the clock.
    pub fn begin(&self, name: impl Into<String>) -> Case<'_> {
        Case { world: self, name: name.into(), began: Instant::now() }
    }
}

impl<'a> Case<'a> {
    /// Polls until `look` gives an outcome. Its errors say what it sees meanwhile, and go to `cases.log`.
    pub fn settle<T: Into<String>>(self, limit: Duration, mut look: impl FnMut() -> Result<T, String>) -> Outcome<'a> {
        let mut last = String::new();
        let text = loop {
            let is_late = self.began.elapsed() > limit;
            match look() {
                Ok(outcome) if !is_late => break outcome.into(),
                Err(seen) if seen != last => {
                    self.note(&seen);
                    last = seen;
                }
                _ => {}
            }
            if is_late {
                break LATE.to_owned();
            }
            thread::sleep(PAUSE);
        };
        self.note(&text);
        let side = if self.world.has_orderly() { "Orderly" } else { "plain" };
        let line = format!("{:<68} {side:<8}{:>6.1} s  {text}\n", self.name, self.began.elapsed().as_secs_f64());
        // Not `eprintln`, which a passing test would swallow.
        io::stderr().write_all(line.as_bytes()).unwrap();
        Outcome { case: self, text }
    }

    pub fn note(&self, text: &str) {
        let mut log = File::options().create(true).append(true).open(self.world.logs().join("cases.log")).unwrap();
        let line = format!("{} {}, after {:.1?}: {text}\n", jiff::Timestamp::now(), self.name, self.began.elapsed());
        log.write_all(line.as_bytes()).unwrap();
    }
}

impl Outcome<'_> {
    /// `plain` is `None` where a race decides.
    #[track_caller]
    pub fn expect(self, plain: Option<&str>, with_orderly: &str) {
        let Case { world, name, .. } = self.case;
        if let Some(expected) = if world.has_orderly() { Some(with_orderly) } else { plain } {
            assert_eq!(self.text, expected, "{name}: see cases.log in {}", world.logs().display());
        }
    }
}
