//! Durations as Go spells them: `90s`, `1h30m`, `1.5h`.

use std::time::Duration;

use jiff::Timestamp;
use kube::core::duration::ParseError;

/// Go's own limit, about 292 years.
const LONGEST: Duration = Duration::from_nanos(i64::MAX.unsigned_abs());

pub fn parse(text: &str) -> Result<Duration, String> {
    let why = match text.parse::<kube::core::Duration>() {
        _ if text.trim_start_matches('+').is_empty() => "it is empty",
        _ if text.starts_with('-') => "it is negative",
        Ok(parsed) if Duration::from(parsed) <= LONGEST => return Ok(parsed.into()),
        Ok(_) | Err(ParseError::Overflow) => "it is too long",
        Err(ParseError::NotANumber(_)) if !text.contains(' ') => "a number is expected",
        Err(_) => "the units are h, m, s, ms, us and ns",
    };
    Err(format!("{} is not a duration such as 90s or 1h30m: {why}", super::text::quoted(text)))
}

/// To the second, in a form that `parse` reads.
pub fn format(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let parts = [(seconds / 3600, "h"), (seconds / 60 % 60, "m"), (seconds % 60, "s")];
    let words: Vec<String> = parts.iter().filter(|(n, _)| *n > 0).map(|(n, unit)| format!("{n}{unit}")).collect();
    if words.is_empty() { "0s".to_owned() } else { words.concat() }
}

/// The time from `earlier` to `later`, and zero if clocks disagree about which is which.
pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}

pub fn after(start: Timestamp, duration: Duration) -> Timestamp {
    start.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// The wait before another try: `first`, doubling with each failure, up to `cap`.
pub fn backoff(failures: u32, first: Duration, cap: Duration) -> Duration {
    first.saturating_mul(1 << failures.saturating_sub(1).min(20)).min(cap)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_go_reads() {
        for (text, millis) in [
            ("0", 0),
            ("90s", 90_000),
            ("1h30m", 5_400_000),
            ("1.5h", 5_400_000),
            (".5s", 500),
            ("+1m", 60_000),
            ("1000us", 1),
        ] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn says_why_it_refuses() {
        for (text, why) in [
            ("", "empty"),
            ("-1s", "negative"),
            ("7d", "the units are"),
            ("10", "the units are"),
            ("1h 30m", "the units are"),
            ("h", "a number"),
            ("1.2.3s", "a number"),
            ("9999999999999999999999999999999999999999999h", "too long"),
        ] {
            assert!(parse(text).unwrap_err().contains(why), "{text}");
        }
    }

    #[test]
    fn formats_what_it_reads() {
        for seconds in [0, 1, 60, 61, 3600, 5400, 2_592_001] {
            assert_eq!(parse(&format(Duration::from_secs(seconds))), Ok(Duration::from_secs(seconds)));
        }
    }

    #[test]
    fn backoff_doubles_up_to_its_cap() {
        let waits =
            [1, 2, 3, 4, u32::MAX].map(|n| backoff(n, Duration::from_secs(1), Duration::from_secs(5)).as_secs());
        assert_eq!(waits, [1, 2, 4, 5, 5]);
    }
}
