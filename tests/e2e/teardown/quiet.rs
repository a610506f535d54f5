//! A deletion that waits costs no requests, and still goes on as soon as it can.

use super::steps::*;
use crate::support::*;

/// Longer than any pause between two steps.
const WINDOW: Duration = secs(4);

fn requests_about(cluster: &Installation, ns: &Namespace) -> usize {
    let log = cluster.log();
    log.lines().filter(|line| line.contains("called the API server") && line.contains(&ns.name)).count()
}

#[track_caller]
fn wait_quiet(cluster: &Installation, ns: &Namespace) {
    let mut last = (0, Instant::now());
    eventually("Orderly asks nothing about the namespace for a while", || {
        let count = requests_about(cluster, ns);
        if count != last.0 {
            last = (count, Instant::now());
        }
        count > 0 && last.1.elapsed() > WINDOW
    });
}

#[test]
fn a_waiting_drain_a_waiting_uninstall_and_a_held_delete_send_no_requests() {
    let cluster = Setup::default().flags("--log-level=trace").start();
    let [drained, uninstalled, held] = ["drained", "uninstalled", "held"].map(|name| cluster.namespace(name));

    drained.finalized("widget/a");
    drained.start_teardown();
    drained.wait_deleting("widget/a");

    super::releases::blocked(&uninstalled);

    super::holds::needed_secret(&held, "a");
    assert_eq!(held.try_delete("secret/a").code, 429);

    for ns in [&drained, &uninstalled, &held] {
        wait_quiet(&cluster, ns);
    }

    drained.clean_up("widget/a");
    drained.wait_released();
    uninstalled.clean_up("widget/db");
    super::releases::wait_phase(&uninstalled, "Terminating");
    held.clean_up("widget/a");
    held.wait_gone("secret/a");
}
