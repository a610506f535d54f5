//! More deletions are stuck than a controller has workers. It must still deploy other things.

use super::rig::objects::{Live, binding, cluster_admin, core, namespace, widget};
use super::rig::{App, Bundle, CLEAN, Deployer, LATE, LIMIT, World, crowded_pair, side_by_side};
use crate::support::*;

const FLUX_WORKERS: usize = 4;
const ARGO_WORKERS: usize = 10;
const DEPLOYED: &str = "deployed";

struct Stuck<'a> {
    app: App<'a>,
    resource: Value,
    /// What Orderly keeps for the resource.
    needed: Value,
}

/// A Namespace or a Secret, and a resource that needs it, whose finalizer no operator removes.
fn stuck<'a>(world: &'a World, deployer: Deployer, has_namespace: bool, fields: &Value) -> Stuck<'a> {
    let ns = world.namespace("stuck");
    let resource = widget(
        &ns.name,
        "stuck",
        format!("{{metadata: {{finalizers: [{FINALIZER}]}}, spec: {{secretRef: {{name: key}}}}}}"),
    );
    let needed = if has_namespace { namespace(&ns.name) } else { core("Secret", &ns.name, "key") };
    let app = world.app(deployer, &[resource.clone(), needed.clone()]).with(fields).create();
    Stuck { app, resource, needed }
}

/// Deletes them all, and waits until each worker has taken one.
fn occupy(world: &World, all: &[Stuck], workers: usize) {
    for stuck in all {
        stuck.app.wait_synced();
        Bundle::wait_adopted(world, &stuck.resource);
    }
    for stuck in all {
        stuck.app.delete();
    }
    eventually("the deletions begin", || all.iter().filter(|it| !world.is_intact(&it.resource)).count() >= workers);
}

fn push_unrelated(world: &World, name: &str, mut unrelated: App) {
    let case = world.begin(format!("{name}, then an unrelated commit"));
    unrelated.push(&[core("ConfigMap", "default", &unique("new"))]);
    case.settle(secs(30), || unrelated.synced().map(|()| DEPLOYED)).expect(Some(DEPLOYED), DEPLOYED);
}

/// Nothing was given up to free the workers, and everything goes once the cleanups end.
fn finish(world: &World, name: &str, all: &[Stuck], end_cleanup: impl Fn(&Value)) {
    if world.has_orderly() {
        for Stuck { app, resource, needed } in all {
            eventually("the cleanup begins", || !world.is_intact(resource));
            assert!(world.is_intact(needed), "{name}: {} went before {resource}", needed.id());
            world.begin(name).note(&app.describe());
        }
    }
    let case = world.begin(format!("{name}, once the cleanups end"));
    for stuck in all {
        end_cleanup(&stuck.resource);
    }
    let is_gone = |it: &Stuck| it.app.gone().and_then(|()| world.all_gone([&it.resource, &it.needed]));
    case.settle(LIMIT, || all.iter().try_for_each(is_gone).map(|()| CLEAN)).expect(Some(CLEAN), CLEAN);
}

#[test]
#[ignore = "needs the controllers"]
fn twelve_stuck_applications_do_not_delay_an_unrelated_commit() {
    side_by_side(crowded_pair(), &["12 stuck Applications"], |world, name| {
        let unrelated = world.app(Deployer::Application, &[core("ConfigMap", "default", &unique("old"))]).deploy();
        let all: Vec<_> = (0..12).map(|_| stuck(world, Deployer::Application, true, &json!({}))).collect();

        occupy(world, &all, ARGO_WORKERS);

        push_unrelated(world, name, unrelated);
        finish(world, name, &all, |resource| world.let_go(resource));
    });
}

#[test]
#[ignore = "needs the controllers"]
fn sixteen_stuck_kustomizations_do_not_delay_an_unrelated_commit() {
    side_by_side(crowded_pair(), &["16 stuck Kustomizations"], |world, name| {
        let unrelated = world.app(Deployer::Kustomization, &[core("ConfigMap", "default", &unique("old"))]).deploy();
        let home = world.flux();
        world.apply_all(&[
            core("ServiceAccount", home, "tenant"),
            binding("", "tenant", &cluster_admin(), home, &["tenant"]),
        ]);
        // Each way of waiting, by the controller's own account and by a tenant's, has as many as Flux has workers.
        let variant = |number: usize| {
            let fields = json!({"spec": {"serviceAccountName": number.is_multiple_of(2).then_some("tenant")}});
            stuck(world, Deployer::Kustomization, number % 4 < 2, &fields)
        };
        let all: Vec<_> = (0..4 * FLUX_WORKERS).map(variant).collect();

        occupy(world, &all, FLUX_WORKERS);

        push_unrelated(world, name, unrelated);
        finish(world, name, &all, |resource| world.let_go(resource));
    });
}

#[test]
#[ignore = "needs the controllers"]
fn six_stuck_helm_releases_do_not_keep_another_from_being_installed() {
    side_by_side(crowded_pair(), &["6 stuck HelmReleases"], |world, name| {
        let release = |_| {
            let ns = world.namespace("stuck");
            let operator = Bundle::namespaced(&ns.name);
            let resource = operator.resource(&ns.name, "stuck", "{stuck: true}");
            let objects = [&operator.objects[..], std::slice::from_ref(&resource)].concat();
            let app = world.app(Deployer::HelmRelease, &objects).within(&ns.name).create();
            Stuck { app, resource, needed: operator.deployment().clone() }
        };
        let all: Vec<_> = (0..FLUX_WORKERS + 2).map(release).collect();

        occupy(world, &all, FLUX_WORKERS);

        let case = world.begin(format!("{name}, then an unrelated one"));
        let unrelated = world.app(Deployer::HelmRelease, &[core("ConfigMap", "default", &unique("new"))]).create();
        // Without Orderly, each worker waits five minutes for its release's objects to go.
        case.settle(secs(60), || unrelated.synced().map(|()| DEPLOYED)).expect(Some(LATE), DEPLOYED);

        if world.has_orderly() {
            finish(world, name, &all, |resource| drop(world.amend(resource, "spec: {stuck: false}").ok()));
            assert!(all.iter().all(|it| Bundle::has_cleaned(&it.resource)));
        }
    });
}
