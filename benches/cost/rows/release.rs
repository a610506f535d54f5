//! The server's peak memory for the uninstall of a large release.

use crate::{
    Options,
    report::{Row, figure, thousands},
    rig::{
        stage::{self, Stage},
        timed,
    },
    support::*,
};

pub fn measure(options: &Options) -> Vec<Row> {
    let cluster = stage::cluster("release");
    cluster.install_crds(&[crd("test.orderly.dev/v1", "Widget")]);
    cluster.make("namespace/bench");
    let stage = Stage::start(&cluster, &[]);
    let (api, pairs) = (stage.within("bench"), options.count(1000, 10));
    let pair = |index| {
        let spec =
            json!({"metadata": {"finalizers": [FINALIZER]}, "spec": {"secretRef": {"name": format!("w{index}")}}});
        [api.object(&format!("secret/w{index}")), merged(api.object(&format!("widget/w{index}")), spec)]
    };
    let chart = cases::clickhouse::chart(&(0..pairs).flat_map(pair).collect::<Vec<_>>());
    api.helm("install db --qps=1000 --burst-limit=1000").arg(chart).spawn().join().ok();
    let operator = api.operator("widget", |api, widget| api.try_get(&format!("secret/{}", widget.name())).check());

    let seconds = timed(|| drop(api.helm("uninstall db").spawn().join().ok())) / 1e3;

    assert_eq!(operator.cleaned().len(), pairs, "each cleanup had its Secret");
    let measured = format!("{} Secrets, and as many resources that name them; {} s", thousands(pairs), figure(seconds));
    let work = format!("Peak memory for a release of {} members", thousands(2 * pairs));
    vec![Row::new(work, measured, Memory::of(stage.replica.id()).peak, 64.0, " MB")]
}
