//! When self-managed certificates are replaced.
//!
//! Each pair has a CA of its own, whose key is thrown away. A new CA is trusted for a while before
//! its pair is served, and the old one stays trusted until it expires, so no call ever fails.

use std::time::Duration;

use jiff::Timestamp;

use crate::util::duration;

/// Long enough for every API server to have seen the new bundle.
const MAX_OVERLAP: Duration = Duration::from_mins(10);

#[derive(Debug, PartialEq, Eq)]
pub enum Renewal {
    Keep,
    /// Make the next pair, and add its CA to the bundle.
    Stage,
    /// Serve the next pair.
    Promote,
    /// The served pair has expired, so replace it at once.
    Replace,
}

pub struct Held {
    pub expires: Timestamp,
    /// How long the next pair's CA has been registered with the API server, if there is a next pair.
    pub next_trusted_for: Option<Duration>,
}

pub fn renewal(held: &Held, lifetime: Duration, now: Timestamp) -> Renewal {
    let left = duration::between(now, held.expires);
    match held.next_trusted_for {
        _ if left.is_zero() => Renewal::Replace,
        Some(trusted) if trusted >= (lifetime / 10).min(MAX_OVERLAP).min(left / 2) && !trusted.is_zero() => {
            Renewal::Promote
        }
        None if left <= lifetime / 2 => Renewal::Stage,
        _ => Renewal::Keep,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::at;

    #[test]
    fn a_pair_is_served_only_once_its_ca_has_been_trusted_for_a_while() {
        for (now, trusted, expected) in [
            (49, None, Renewal::Keep),
            (50, None, Renewal::Stage),
            (60, Some(9), Renewal::Keep),
            (60, Some(10), Renewal::Promote),
            (99, Some(0), Renewal::Keep),
            (100, Some(0), Renewal::Replace),
        ] {
            let held = Held { expires: at(100), next_trusted_for: trusted.map(Duration::from_secs) };
            assert_eq!(renewal(&held, Duration::from_secs(100), at(now)), expected, "at {now}");
        }
    }
}
