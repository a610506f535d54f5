//! A rolling upgrade from the first release, in mid-drain.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::steps::*;
use crate::support::*;

const RELEASED: &str = "e469091";

fn build_release() -> PathBuf {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join(RELEASED);
    fs::create_dir_all(&home).unwrap();
    let archive = home.join("source.tar");
    Run::new("git").dir(repository("")).line(format!("archive {RELEASED} --output")).arg(&archive).ok();
    Run::new("tar").dir(&home).arg("-xf").arg(&archive).ok();
    let build = Run::new(env!("CARGO")).dir(&home).line("build --locked --quiet --target-dir target").spawn();
    eventually_within(secs(1200), "the release is built", || !build.is_running());
    build.wait().ok();
    home
}

#[test]
#[ignore = "builds the first release: cargo test --test e2e teardown::upgrade -- --ignored"]
fn drains_go_on_and_new_ones_start_at_each_point_of_a_rolling_upgrade() {
    let (release, cluster) = (build_release(), Cluster::start());
    let orderly = Setup::default().attach(&cluster);
    let helm = orderly.within(SYSTEM_NAMESPACE).helm("install --create-namespace orderly");
    helm.arg(release.join("manifests/chart")).arg("--set=image.repository=example.invalid/orderly").ok();
    orderly.route_service();
    let old = [(); 2].map(|()| orderly.spawn_replica_of(Run::new(release.join("target/debug/orderly")).isolated(), ""));
    for replica in &old {
        replica.wait_ready();
    }
    orderly.wait_webhooks();
    let begin = |name: &str| {
        let ns = orderly.namespace(name);
        ns.finalized("widget/store");
        let bucket = ns.make_with("gadget/bucket", "spec: {widgetRef: {name: store}}");
        // The first release does not record what existed, so an object of the same second would count as a cleanup's.
        let created: Timestamp = bucket.text("/metadata/creationTimestamp").parse().unwrap();
        eventually("the next second", || Timestamp::now().as_second() > created.as_second());
        let kubectl = ns.kubectl(format!("delete namespace {ns} --wait=false")).spawn();
        ns.wait_deleting("widget/store");
        (ns, kubectl)
    };
    let mut drains = vec![begin("before")];

    orderly.chart("upgrade --reuse-values").ok();
    orderly.route_service();
    orderly.add_replica("");
    // The old leader still registers the old routes, and the new replica gets a share of the calls.
    drains.extend(["mixed", "mixed", "mixed"].map(begin));
    let leader = orderly.leader();
    old.iter().filter(|replica| replica.name != leader.name).for_each(|replica| drop(replica.terminate()));
    orderly.add_replica("");
    leader.terminate();
    orderly.wait_for("validatingwebhookconfiguration/orderly", |found| found.to_string().contains("start.orderly.dev"));
    orderly.wait_webhooks();
    drains.push(begin("after"));

    // Only the new release widens, which frees each of these.
    let operator = orderly.within("").operator("widget", |api, _| {
        if api.exists("gadget/bucket") { Err("a bucket is left".into()) } else { api.try_token("default").check() }
    });
    for (ns, kubectl) in &drains {
        eventually_within(secs(120), "kubectl ends", || !kubectl.is_running());
        kubectl.wait().ok();
        ns.wait_phase("Completed");
    }
    assert_eq!(operator.cleaned().len(), drains.len());
}
