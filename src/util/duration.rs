//! Durations as Go spells them, and with days: `90s`, `1h30m`, `1.5h`, `7d`.

use std::time::Duration;

use jiff::Timestamp;
use kube::core::duration::ParseError;

/// Go's own limit, about 292 years.
const LONGEST: Duration = Duration::from_nanos(i64::MAX.unsigned_abs());

pub fn parse(text: &str) -> Result<Duration, String> {
    let why = match with_days(text) {
        _ if text.trim_start_matches('+').is_empty() => "it is empty",
        _ if text.starts_with('-') => "it is negative",
        Ok(parsed) if parsed <= LONGEST => return Ok(parsed),
        Ok(_) | Err(ParseError::Overflow) => "it is too long",
        Err(ParseError::NotANumber(_)) if !text.contains(' ') => "a number is expected",
        Err(_) => "the units are d, h, m, s, ms, us and ns",
    };
    Err(format!("{} is not a duration such as 90s, 1h30m or 7d: {why}", super::text::quoted(text)))
}

/// Days come first, and have 24 hours each.
fn with_days(text: &str) -> Result<Duration, ParseError> {
    let go = |text: &str| text.parse::<kube::core::Duration>().map(Duration::from);
    let is_number = |days: &str| days.bytes().all(|byte| byte.is_ascii_digit() || b"+.".contains(&byte));
    match text.split_once('d').filter(|(days, rest)| is_number(days) && !rest.starts_with(['+', '-'])) {
        Some((days, "")) => Ok(go(&format!("{days}h"))?.saturating_mul(24)),
        Some((days, rest)) => Ok(go(&format!("{days}h"))?.saturating_mul(24).saturating_add(go(rest)?)),
        None => go(text),
    }
}

/// In its largest unit alone, as kubectl shows an age.
pub fn age(since: Timestamp, now: Timestamp) -> String {
    match between(since, now).as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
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
    fn reads_what_go_reads_and_days() {
        for (text, millis) in [
            ("0", 0),
            ("90s", 90_000),
            ("1h30m", 5_400_000),
            ("1.5h", 5_400_000),
            (".5s", 500),
            ("+1m", 60_000),
            ("1000us", 1),
            ("7d", 604_800_000),
            ("0.5d", 43_200_000),
            ("1d1h30m", 91_800_000),
        ] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn says_why_it_refuses() {
        for (text, why) in [
            ("", "empty"),
            ("-1s", "negative"),
            ("1w", "the units are"),
            ("1h1d", "the units are"),
            ("7days", "a number"),
            ("d", "a number"),
            ("-1d", "negative"),
            ("200000d", "too long"),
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
