//! Certificates, the secret path and the replicas themselves are all replaced with no failed call.

use super::{harmless_review, traffic::Traffic};
use crate::support::*;

const EXPIRY: &str = "orderly_certificate_expiry_timestamp_seconds";

#[test]
fn renewal_rotation_and_a_rolling_restart_fail_no_call() {
    // A path must outlast two changes of leader in a row, which take seconds on a busy machine.
    let cluster = Setup::default().helm("--set tls.lifetime=45s --set pathRotation=12s").replicas(2).start();
    let (_ns, traffic) = Traffic::start(&cluster);
    let system = cluster.within(SYSTEM_NAMESPACE);
    let old = cluster.replicas();
    let (first_path, first_expiry) = (cluster.secret_path(), old[0].count(EXPIRY, ""));
    let first_secret = system.get("secret/orderly-certificates");

    eventually("both replicas serve a renewed certificate", || {
        // The API server keeps its connections, so each handshake is tried anew here.
        for replica in &old {
            replica.post("/own", harmless_review()).ok();
        }
        old.iter().all(|replica| replica.count(EXPIRY, "") > first_expiry)
    });
    let secret = system.get("secret/orderly-certificates");
    for key in ["ca.crt", "tls.crt", "tls.key"] {
        assert_ne!(secret["data"][key], first_secret["data"][key], "{key}");
    }
    eventually("the first path is no longer accepted", || {
        old.iter().all(|replica| replica.post(&first_path, "").code == 404)
    });

    for replica in old {
        cluster.add_replica("");
        replica.terminate().ok();
    }

    let path = cluster.secret_path();
    eventually("the new leader registers the next path", || cluster.secret_path() != path);
    traffic.finish();
}
