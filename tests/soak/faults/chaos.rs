//! Kills and pauses replicas, and restarts the API server.

use std::{collections::BTreeMap, sync::Arc, thread};

use fastrand::Rng;

use super::proxy::Proxy;
use crate::{
    report::{Report, figure},
    support::*,
};

/// Short, so that a run has many changes of leader.
pub const LEASE: Duration = secs(4);

const REPLICAS: usize = 2;

#[derive(Clone, Copy)]
enum Fault {
    KillLeader,
    KillFollower,
    KillBoth,
    /// For longer than the Lease, so that it wakes up as a second leader.
    PauseLeader,
    PauseFollower,
    RestartApiServer,
}

/// Dealt in a new order each round.
const DECK: [(Fault, &str); 6] = [
    (Fault::KillLeader, "leader killed"),
    (Fault::KillFollower, "follower killed"),
    (Fault::KillBoth, "both replicas killed"),
    (Fault::PauseLeader, "leader paused past its Lease"),
    (Fault::PauseFollower, "follower paused"),
    (Fault::RestartApiServer, "API server killed and restarted"),
];

pub struct Chaos<'a> {
    orderly: &'a Installation,
    flags: String,
    rng: Rng,
    dealt: BTreeMap<&'static str, usize>,
    exited: Vec<String>,
    replicas: Vec<Arc<Replica>>,
}

impl<'a> Chaos<'a> {
    /// Starts the replicas, behind the proxy.
    pub fn start(orderly: &'a Installation, proxy: &Proxy, rng: Rng) -> Self {
        let account = orderly.within(SYSTEM_NAMESPACE).as_service_account("orderly");
        let flags = format!("'--kubeconfig={}'", proxy.kubeconfig(&account));
        let replicas = (0..REPLICAS).map(|_| orderly.add_replica(&flags)).collect();
        Self { orderly, flags, rng, dealt: BTreeMap::new(), exited: Vec::new(), replicas }
    }

    /// Deals at least one whole round.
    pub fn run(&mut self, end: Instant) {
        loop {
            let mut deck = DECK;
            self.rng.shuffle(&mut deck);
            for (fault, name) in deck {
                thread::sleep(Duration::from_millis(self.rng.u64(3000..7000)));
                if Instant::now() >= end && self.dealt.len() == DECK.len() {
                    return;
                }
                self.inflict(fault);
                *self.dealt.entry(name).or_default() += 1;
                self.replace_the_dead();
            }
        }
    }

    fn inflict(&mut self, fault: Fault) {
        let leader = self.orderly.leader();
        self.replicas.sort_by_key(|replica| replica.name != leader.name);
        let outage = Duration::from_millis(self.rng.u64(500..2500));
        let mut kill = |victims| {
            self.replicas.drain(victims).for_each(|replica| replica.kill());
            thread::sleep(outage);
        };
        match fault {
            Fault::KillLeader => kill(0..1),
            Fault::KillFollower => kill(1..2),
            Fault::KillBoth => kill(0..2),
            Fault::PauseLeader => pause(&self.replicas[0], LEASE * 3 / 2 + outage),
            Fault::PauseFollower => pause(&self.replicas[1], outage * 2),
            Fault::RestartApiServer => self.orderly.restart_api_server(),
        }
    }

    /// What the Deployment would do. The next fault waits until the rest are ready.
    fn replace_the_dead(&mut self) {
        eventually("both replicas are ready", || {
            let exited = self.replicas.extract_if(.., |replica| !replica.is_running());
            self.exited.extend(exited.map(|replica| replica.name.clone()));
            self.replicas.resize_with(REPLICAS, || self.orderly.spawn_replica(&self.flags));
            self.replicas.iter().all(|replica| replica.admin_get("/readyz").is_ok())
        });
    }

    pub fn judge(&self, report: &mut Report) {
        for (name, count) in &self.dealt {
            figure(name, count);
        }
        let lease = self.orderly.within(SYSTEM_NAMESPACE).get("lease/orderly");
        figure("changes of leader", &lease["spec"]["leaseTransitions"]);
        let dead = self.replicas.iter().filter(|replica| !replica.is_running()).map(|replica| &replica.name);
        report.none("replicas that ended by themselves", self.exited.iter().chain(dead));
        report.none("panics", self.orderly.log().lines().filter(|line| line.contains("panicked")));
    }
}

fn pause(replica: &Replica, period: Duration) {
    replica.pause();
    thread::sleep(period);
    replica.resume();
}
