//! Many namespaces deleted at once on a cluster with many CRDs, until Kubernetes has removed the last.

use std::thread;

use crate::{
    Options,
    report::{Row, figure},
    rig::timed,
    support::*,
};

const API_VERSION: &str = "test.orderly.dev/v1";
const PATIENCE: Duration = secs(3600);
const OBJECTS: usize = 3;

/// The seconds until all are gone. Their cleanups need nothing, so plain Kubernetes finishes them too.
fn run(cluster: &Api, namespaces: usize, label: &str) -> f64 {
    let names: Vec<String> = (0..namespaces).map(|_| unique("tenant")).collect();
    for name in &names {
        cluster
            .make_with(&format!("namespace/{name}"), json!({"metadata": {"labels": {"orderly.dev/teardown": label}}}));
        for index in 0..OBJECTS {
            cluster.within(name).finalized(&format!("widget/w{index}"));
        }
    }
    let operator = cluster.within("").operator("widget", |_, _| Ok(()));
    let milliseconds = timed(|| {
        thread::scope(|scope| {
            for name in &names {
                scope.spawn(move || {
                    loop {
                        let reply = cluster.try_delete(&format!("namespace/{name}"));
                        if reply.is_ok() || reply.code == 404 || reply.text.contains("will finish by itself") {
                            break;
                        }
                        // As client-go does.
                        thread::sleep(secs(reply.json()["details"]["retryAfterSeconds"].as_u64().unwrap_or(1)));
                    }
                });
            }
        });
        eventually_within(PATIENCE, "all are gone", || {
            cluster.try_select("namespace", "orderly.dev/teardown").is_ok_and(|left| left.is_empty())
        });
    });
    assert_eq!(operator.cleaned().len(), namespaces * OBJECTS);
    milliseconds / 1e3
}

pub fn measure(options: &Options) -> Vec<Row> {
    let (namespaces, kinds) = (options.count(200, 2), options.count(300, 10));
    let filler = (1..kinds).map(|index| crd(&format!("g{}.example.com/v1", index / 10), &format!("Thing{index}")));
    let crds: Vec<Value> = filler.chain([crd(API_VERSION, "Widget")]).collect();
    let cluster = Setup::default().replicas(2).install(&Cluster::tailored("crowd", &crds, "", ""));
    let [plain, orderly] = ["skip", "required"].map(|label| run(&cluster, namespaces, label));
    let measured = format!("{OBJECTS} finalized objects in each: {} s, against {} s", figure(orderly), figure(plain));
    let work = format!("{namespaces} namespaces at once with {kinds} CRDs, against plain Kubernetes");
    vec![Row::new(work, measured, orderly / plain, 1.5, "×")]
}
