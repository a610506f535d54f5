//! Durations as Go spells them: `90s`, `1h30m`, `1.5h`.

use std::time::Duration;

use jiff::Timestamp;

const UNITS: [(&str, u128); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// Go's own limit, about 292 years.
const MAX_NANOS: u128 = i64::MAX as u128;

pub fn parse(text: &str) -> Result<Duration, String> {
    let invalid = |why: &str| format!("{} is not a duration such as 90s or 1h30m: {why}", super::text::quoted(text));
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    match rest {
        "0" => return Ok(Duration::ZERO),
        "" => return Err(invalid("it is empty")),
        _ if rest.starts_with('-') => return Err(invalid("it is negative")),
        _ => {}
    }
    let is_numeric = |letter: char| letter.is_ascii_digit() || letter == '.';
    let mut total: u128 = 0;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|letter| !is_numeric(letter)).unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err(invalid("a number is expected"));
        }
        let (_, scale) = UNITS
            .iter()
            .find(|(name, _)| *name == unit)
            .ok_or_else(|| invalid("the units are h, m, s, ms, us and ns"))?;
        total = total.saturating_add(nanos(whole, fraction, *scale));
        rest = tail;
    }
    match u64::try_from(total) {
        Ok(nanos) if total <= MAX_NANOS => Ok(Duration::from_nanos(nanos)),
        _ => Err(invalid("it is too long")),
    }
}

fn nanos(whole: &str, fraction: &str, scale: u128) -> u128 {
    let value = |digits: &str| {
        digits.bytes().fold(0_u128, |sum, digit| sum.saturating_mul(10).saturating_add(u128::from(digit - b'0')))
    };
    let fraction = &fraction[..fraction.len().min(18)];
    let part = value(fraction) * scale / 10_u128.pow(super::count(fraction.len()));
    value(whole).saturating_mul(scale).saturating_add(part)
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
