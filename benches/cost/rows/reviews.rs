//! CPU and memory for reviews over TLS, against OPA.
//!
//! Orderly confirms the Pod by a live read. Its CPU is compared with that of an OPA that does so too, and its memory
//! with the leanest of several tunings of one that takes the Pod on trust.

use crate::{
    Options,
    report::{Row, figure},
    rig::{
        fixed,
        load::{CONNECTIONS, Contestant, race},
        opa::{self, LookUp, Opa},
        stage::{self, Stage},
        usage::Threads,
    },
    support::*,
};

const TUNINGS: [&[(&str, &str)]; 3] = [&[("GOMAXPROCS", "1")], opa::FAST, &[("GOGC", "400"), ("GOMAXPROCS", "1")]];

pub fn measure(options: &Options) -> Vec<Row> {
    let stage = Stage::start(&stage::cluster("reviews"), &[stage::requester_rule()]);
    let (pods, api, authority) = (stage::pods(&stage, "bench", CONNECTIONS), stage.as_orderly(), Authority::generate());
    let trusting = TUNINGS.map(|tuning| Opa::start(&api, &authority, LookUp::None, tuning));
    let confirming = Opa::start(&api, &authority, LookUp::KeptAlive, opa::FAST);

    let (webhook, one_pod) = (stage.webhook(), &pods[..1]);
    let orderly =
        |pods| Contestant { threads: Threads::all(stage.replica.id()), endpoint: &webhook, path: "/own", pods };
    let fixed = fixed::serve(&authority, &pods[0]);
    let floor = Contestant { threads: fixed::threads(), endpoint: &fixed, path: "/", pods: one_pod };
    let mut contestants = vec![floor, orderly(one_pod), orderly(&pods)];
    contestants.extend([&confirming].into_iter().chain(&trusting).map(|opa| Contestant {
        threads: Threads::all(opa.process.id()),
        endpoint: &opa.endpoint,
        path: opa::PATH,
        pods: one_pod,
    }));

    let (mut cpu, mut memory) = (Vec::new(), Vec::new());
    for (size, bytes, turns) in [("4 KB", 4 << 10, 6), ("1 MB", 1 << 20, 4)] {
        let scores = race(options, &contestants, bytes, turns);
        let [floor, shared, unshared, confirmed, trusted @ ..] = &scores[..] else { unreachable!() };
        let (best, tuning) = trusted.iter().zip(TUNINGS).min_by(|a, b| a.0.cpu().total_cmp(&b.0.cpu())).unwrap();
        let tuning: Vec<_> = tuning.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let measured = format!(
            "{CONNECTIONS} connections, one Pod: Orderly {shared}; OPA with no look-up {best} ({}); OPA with one \
             {confirmed}. Orderly with a Pod for each connection, so that no read is shared: {unshared}. \
             A fixed patch: {floor}",
            tuning.join(" ")
        );
        cpu.push(Row::new(
            format!("CPU for a review, {size} Secret, against OPA with the same reads"),
            measured,
            unshared.cpu() / confirmed.cpu(),
            0.3,
            "×",
        ));

        let peaks: Vec<_> = contestants[1..].iter().map(|contestant| Memory::of(contestant.threads.pid).peak).collect();
        let (ours, least) = (peaks[0], peaks[3..].iter().copied().fold(f64::MAX, f64::min));
        let measured = format!(
            "Orderly {} MB; OPA with no look-up {} MB at its leanest; OPA with one {} MB",
            figure(ours),
            figure(least),
            figure(peaks[2])
        );
        memory.push(Row::new(
            format!("Peak memory, {size} Secrets, against OPA"),
            measured,
            ours / least,
            1.0 / 3.0,
            "×",
        ));
    }
    cpu.into_iter().chain(memory).collect()
}
