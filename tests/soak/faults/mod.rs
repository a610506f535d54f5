//! Deletions and creations, while the replicas, the API server and the way between them fail.

mod audit;
mod chaos;
mod creations;
mod deletions;
mod holds;
mod proxy;
mod releases;

use std::thread;

use fastrand::Rng;

use self::{
    audit::Audit, chaos::Chaos, creations::Creations, deletions::Deletions, holds::Holds, proxy::Proxy,
    releases::Releases,
};
use crate::{
    Scale,
    client::wait_until,
    operator,
    report::{Report, figure, heading},
    support::*,
};

/// Long enough for each kind of fault to happen once, however little work there is.
const SHORTEST_PERIOD: Duration = secs(60);

pub fn run(rng: &mut Rng, scale: Scale, report: &mut Report) {
    let period = secs(180).mul_f64(scale.0).max(SHORTEST_PERIOD);
    let audit = Audit::new();
    let crds =
        [operator::crds(), vec![creations::owner_crd(), holds::install_crd(), releases::database_crd()]].concat();
    let cluster = Cluster::tailored("faults", &crds, &audit.flags(), "");
    figure("logs", cluster.logs().display());
    let orderly = Setup::default().flags(&format!("--lease-duration={:?}", chaos::LEASE)).replicas(0).install(&cluster);
    let proxy = Proxy::start(&orderly, rng.fork());
    let mut chaos = Chaos::start(&orderly, &proxy, rng.fork());
    let deletions = Deletions::prepare(&orderly, rng, scale, period);
    let creations = Creations::prepare(&orderly, rng, scale, period);
    let holds = Holds::prepare(&orderly, rng, scale, period);
    let releases = Releases::prepare(&orderly, rng, scale, period);

    let start = Instant::now();
    let deadline = start + period + scale.limit(600);
    let calm = thread::scope(|scope| {
        scope.spawn(|| deletions.run(start, deadline));
        scope.spawn(|| creations.run(start, deadline));
        scope.spawn(|| holds.run(start, deadline));
        scope.spawn(|| releases.run(start, deadline));
        proxy.disturb(true);
        chaos.run(start + period);
        proxy.disturb(false);
        Instant::now()
    });
    wait_until(deadline, || {
        deletions.are_settled() && creations.are_settled() && holds.are_settled() && releases.are_settled()
    });

    heading(format_args!("Faults for {:.0?}, and then {:.0?} to settle", calm - start, calm.elapsed()));
    chaos.judge(report);
    proxy.judge(report);
    deletions.judge(&audit, calm, report);
    creations.judge(report);
    holds.judge(&audit, report);
    releases.judge(&audit, report);
}
