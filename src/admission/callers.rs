//! The addresses from which the API server calls this replica.
//!
//! Whoever may read the webhook configurations knows the secret path, so that proves nothing. An address counts once
//! a signed probe, which only Orderly can make and only the API server passes on, has arrived from it.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use tokio::sync::watch;

/// A proxy's Pod can go, and another Pod get its address. So an address in use is probed again, and then lapses.
const PROBE_AGAIN_AFTER: Duration = Duration::from_mins(2);
const LAPSES_AFTER: Duration = Duration::from_mins(10);

/// An address that no probe came from causes no more probes for this long.
const PAUSE: Duration = Duration::from_secs(5);

/// Less than any route's timeout.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Default)]
struct Caller {
    confirmed: Option<Instant>,
    /// When probes last failed to come from it.
    missed: Option<Instant>,
    awaits_probe: bool,
}

#[derive(Default)]
pub struct Callers(watch::Sender<HashMap<IpAddr, Caller>>);

fn is_within(time: Option<Instant>, period: Duration) -> bool {
    time.is_some_and(|time| time.elapsed() < period)
}

impl Callers {
    /// For a new address, this waits for the probes that `wanted` sets off.
    pub async fn is_api_server(&self, address: IpAddr) -> bool {
        let known = |all: &HashMap<IpAddr, Caller>| all.get(&address).copied().unwrap_or_default();
        let caller = known(&self.0.borrow());
        if !caller.awaits_probe && !is_within(caller.confirmed, PROBE_AGAIN_AFTER) && !is_within(caller.missed, PAUSE) {
            self.0.send_modify(|all| all.entry(address).or_default().awaits_probe = true);
        }
        if is_within(caller.confirmed, LAPSES_AFTER) {
            return true;
        }
        let mut changes = self.0.subscribe();
        drop(tokio::time::timeout(LONGEST_WAIT, changes.wait_for(|all| !known(all).awaits_probe)).await);
        is_within(known(&self.0.borrow()).confirmed, LAPSES_AFTER)
    }

    /// A probe has arrived from this address.
    pub fn confirm(&self, address: IpAddr) {
        self.0.send_modify(|all| {
            _ = all.insert(address, Caller { confirmed: Some(Instant::now()), ..Caller::default() });
        });
    }

    /// Waits until some address awaits a probe, or until none does.
    pub async fn wanted(&self, is_wanted: bool) {
        drop(self.0.subscribe().wait_for(|all| all.values().any(|caller| caller.awaits_probe) == is_wanted).await);
    }

    pub fn awaiting(&self) -> Vec<IpAddr> {
        self.0.borrow().iter().filter(|(_, caller)| caller.awaits_probe).map(|(address, _)| *address).collect()
    }

    /// Ends the wait of those of these addresses that no probe came from.
    pub fn give_up(&self, addresses: &[IpAddr]) {
        self.0.send_modify(|all| {
            for (_, caller) in all.iter_mut().filter(|(address, it)| it.awaits_probe && addresses.contains(address)) {
                (caller.awaits_probe, caller.missed) = (false, Some(Instant::now()));
            }
            all.retain(|_, it| it.awaits_probe || is_within(it.confirmed, LAPSES_AFTER) || is_within(it.missed, PAUSE));
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_an_address_that_a_probe_came_from_is_the_api_server() {
        let [first, second, stranger] = [1, 2, 3].map(|host| IpAddr::from([10, 0, 0, host]));
        let callers = Callers::default();
        let probe = async {
            callers.wanted(true).await;
            callers.confirm(first);
            callers.confirm(second);
            callers.give_up(&callers.awaiting());
        };
        let answers = tokio::join!(callers.is_api_server(first), callers.is_api_server(stranger), probe);
        assert_eq!(answers, (true, false, ()));
        assert!(callers.is_api_server(second).await && !callers.is_api_server(stranger).await);
        assert_eq!(callers.awaiting(), [first; 0]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_address_is_probed_again_while_it_is_served_and_then_lapses() {
        let address = IpAddr::from([10, 0, 0, 1]);
        for (age, is_served) in [(PROBE_AGAIN_AFTER, true), (LAPSES_AFTER, false)] {
            let caller = Caller { confirmed: Instant::now().checked_sub(age), ..Caller::default() };
            let callers = Callers(watch::Sender::new([(address, caller)].into()));
            assert_eq!(callers.is_api_server(address).await, is_served && caller.confirmed.is_some());
            assert_eq!(callers.awaiting(), [address]);
        }
    }
}
