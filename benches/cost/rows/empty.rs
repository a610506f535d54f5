//! The time that Orderly adds to the DELETE of a namespace with nothing to drain.

use crate::{
    Options,
    report::{Row, figure},
    rig::{
        median, namespaces,
        stage::{self, Stage},
        timed,
        wire::{Endpoint, METADATA_LIST, fan_out},
    },
    support::*,
};

/// As many as Orderly uses.
const CONCURRENT_LISTS: usize = 16;
const WARM_UP: usize = 2;

/// Makes a namespace with what every namespace holds, and times its DELETE.
fn delete_one(api: &Api) -> f64 {
    let name = unique("empty");
    let target = format!("namespace/{name}");
    api.make(&target);
    for content in ["serviceaccount/default", "configmap/kube-root-ca.crt"] {
        api.within(&name).make(content);
    }
    let time = timed(|| api.delete(&target));
    namespaces::finalize(api, &name);
    time
}

/// The number of kinds, and the median times of a DELETE and of listing every kind, taken in turns.
fn compare(stage: &Stage, kinds: usize, rounds: usize) -> (usize, f64, f64) {
    let (paths, endpoint) = (namespaces::grow_to(stage, kinds), Endpoint::of(&stage.as_orderly()));
    let lists: Vec<_> = paths.iter().map(|path| endpoint.get(path, METADATA_LIST)).collect();
    let mut connections = endpoint.connect_many(CONCURRENT_LISTS);
    let allowed = || stage.replica.count("orderly_reviews_total", "route=start,outcome=allowed");
    let before = allowed();
    let round = |_| (delete_one(stage), timed(|| fan_out(&mut connections, &lists)));
    let samples: Vec<_> = (0..WARM_UP + rounds).map(round).collect();
    // The entry fails open, so a quick DELETE proves nothing by itself.
    assert_eq!(allowed() - before, samples.len() as u64, "Orderly allowed each DELETE");
    let (deletes, listings) = samples.into_iter().skip(WARM_UP).unzip();
    (paths.len(), median(deletes), median(listings))
}

pub fn measure(options: &Options) -> Vec<Row> {
    let (cluster, rounds) = (stage::cluster("empty"), options.count(31, 2));
    let bare = median((0..WARM_UP + rounds).map(|_| delete_one(&cluster)).collect());
    let stage = Stage::start(&cluster, &[]);
    let [few, many] = [options.count(60, 40), options.count(330, 50)].map(|kinds| {
        let (kinds, delete, listing) = compare(&stage, kinds, rounds);
        let measured = format!(
            "Medians of {rounds}: {} ms, against {} ms before Orderly was installed; listing every kind, \
             {CONCURRENT_LISTS} at a time, {} ms",
            figure(delete),
            figure(bare),
            figure(listing)
        );
        (format!("Added to an empty namespace's DELETE, {kinds} kinds"), measured, delete - bare, listing)
    });
    let ((work, measured, added, listing), (few_work, few_measured, few_added, _)) = (many, few);
    vec![
        Row::new(few_work, few_measured, few_added, 100.0, " ms"),
        Row::new(format!("{work}, against listing"), measured, added / listing, 1.2, "×"),
    ]
}
