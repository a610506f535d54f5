//! The server's peak memory for a namespace of large finalized resources: a dry run of its DELETE, and then its drain.

use crate::{
    Options,
    report::{Row, figure, thousands},
    rig::{
        stage::{self, Stage},
        wire::{Endpoint, fan_out},
    },
    support::*,
};

const API_VERSION: &str = "test.orderly.dev/v1";
const CONNECTIONS: usize = 8;
const PATIENCE: Duration = Duration::from_mins(15);

/// About 25 KB, in this many settings.
fn spec(settings: usize) -> Value {
    let value = "v".repeat(25_000 / settings - 43);
    let setting = |index| json!({"key": format!("setting-{index:04}"), "value": value, "on": true});
    json!({"secretRef": {"name": "credentials"}, "settings": (0..settings).map(setting).collect::<Vec<_>>()})
}

pub fn measure(options: &Options) -> Vec<Row> {
    // Many small fields cost far more to parse than a few long strings.
    let (count, spec) = (options.count(1500, 10), &spec(420));
    let cluster = stage::cluster("large");
    cluster.install_crds(&[crd(API_VERSION, "Widget")]);
    let stage = Stage::start(&cluster, &[]);
    stage.make("namespace/large");
    stage.within("large").make("serviceaccount/default");
    let ns = stage.existing_namespace("large");
    ns.policy("widenAfter: 5s");
    ns.make("deployment/bystander");
    let (admin, path) = (Endpoint::of(&ns), ns.path("widget"));
    let for_each_widget = |request: &dyn Fn(usize) -> Vec<u8>| {
        for batch in (0..count).collect::<Vec<_>>().chunks(500) {
            fan_out(&mut admin.connect_many(CONNECTIONS), &batch.iter().copied().map(request).collect::<Vec<_>>());
        }
    };
    for_each_widget(&|index| {
        let metadata = json!({"name": format!("w{index}"), "finalizers": [FINALIZER]});
        admin.request(
            "POST",
            &path,
            &json!({"apiVersion": API_VERSION, "kind": "Widget", "metadata": metadata, "spec": spec}),
        )
    });
    let peak = || Memory::of(stage.replica().id()).peak;
    let before = peak();

    ns.try_delete_with(&ns.target(), "dryRun: [All]").ok();
    let after_dry_run = peak();
    eventually_within(PATIENCE, "the drain starts", || !ns.try_delete_namespace().is_ok() && ns.exists(&ns.teardown()));
    // Widening reads the most, and comes only once every Widget has been deleted.
    eventually_within(PATIENCE, "the drain widens", || !ns.exists("deployment/bystander"));
    for_each_widget(&|index| {
        admin.request("PATCH", &format!("{path}/w{index}"), &json!({"metadata": {"finalizers": null}}))
    });
    eventually_within(PATIENCE, "the drain ends", || !ns.is_active());

    let work = format!("Peak memory for a namespace of {} finalized resources of 25 KB", thousands(count));
    let measured = format!(
        "{} MB before, {} MB after a dry run, {} MB after a drain that widened",
        figure(before),
        figure(after_dry_run),
        figure(peak())
    );
    vec![Row::new(work, measured, peak(), 64.0, " MB")]
}
