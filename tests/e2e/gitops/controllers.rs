//! Flux or Argo CD itself is deleted. Plain Kubernetes stops it before it can prune, and so must Orderly, or else refuse.

use super::rig::objects::{Live, core, namespace, workload};
use super::rig::{ARGO, App, Deployer, FLUX, LIMIT, World, private_pair, side_by_side};
use crate::support::*;

const SURVIVES: &str = "production survives";
const DESTROYED: &str = "production is destroyed";
const KUSTOMIZE: &str = "kustomize-controller";

fn production(world: &World, deployer: Deployer) -> (App<'_>, Vec<Value>) {
    let ns = unique("production");
    let objects = [[namespace(&ns), core("ConfigMap", &ns, "data")], workload("Deployment", &ns, "web")].concat();
    (world.app(deployer, &objects).deploy(), objects)
}

fn fate(world: &World, production: &[Value]) -> &'static str {
    if production.iter().all(|object| world.is_intact(object)) { SURVIVES } else { DESTROYED }
}

fn delete_home(world: &World, deployer: Deployer, controller: &str) {
    let (app, objects) = production(world, deployer);
    let home = app.object.text("/metadata/namespace");

    let case = world.begin(format!("the namespace {home} is deleted"));
    let output = world.kubectl(format!("delete namespace {home} --wait=false")).output();
    case.note(&output.to_string());

    let outcome = case.settle(LIMIT, || {
        let fate = fate(world, &objects);
        if output.code != Some(0) {
            assert!(output.says(objects[0].name()) && world.is_intact(&app.object), "{output}");
            return Ok(format!("refused; {fate}"));
        }
        let has_stopped = world.node.process(controller).is_none() && !world.is_intact(&app.object);
        if has_stopped || fate == DESTROYED { Ok(fate.to_owned()) } else { Err("the controller runs".to_owned()) }
    });
    // Before 1.33, a namespace's Pods were not sure to go first.
    let minor: u32 = world.request("GET", "/version", &Value::Null).ok().text("/minor").parse().unwrap();
    outcome.expect((minor >= 33).then_some(SURVIVES), &format!("refused; {SURVIVES}"));
}

#[test]
#[ignore = "needs the controllers"]
fn production_survives_the_deletion_of_fluxs_namespace() {
    side_by_side(&private_pair("flux-home", &[FLUX]), &[KUSTOMIZE], |world, controller| {
        delete_home(world, Deployer::Kustomization, controller);
    });
}

#[test]
#[ignore = "needs the controllers"]
fn production_survives_the_deletion_of_argo_cds_namespace() {
    side_by_side(&private_pair("argo-home", &[ARGO]), &["argocd-application-controller"], |world, controller| {
        delete_home(world, Deployer::Application, controller);
    });
}

#[test]
#[ignore = "needs the controllers"]
fn a_controller_that_is_deleted_just_after_its_kustomizations_is_not_kept_alive_to_prune() {
    side_by_side(&private_pair("flux-removed", &[FLUX]), &[()], |world, ()| {
        let (app, objects) = production(world, Deployer::Kustomization);
        // An idle controller races its own end. One that is busy for a while loses, unless something keeps it alive.
        let signal = |signal| world.node.process(KUSTOMIZE).inspect(|process| process.signal(signal)).is_some();
        assert!(signal(Signal::STOP));
        let busy_until = Instant::now() + secs(20);

        let case = world.begin("Kustomizations, and at once their busy controller");
        let line = format!("delete {} deployment/{KUSTOMIZE} --wait=false", app.object.id());
        let kubectl = world.within(world.flux()).kubectl(line).spawn();

        let outcome = case.settle(LIMIT, || {
            if Instant::now() > busy_until {
                signal(Signal::CONT);
            }
            match world.node.process(KUSTOMIZE) {
                Some(_) => Err("the controller runs".to_owned()),
                None => Ok(fate(world, &objects)),
            }
        });
        outcome.expect(Some(SURVIVES), SURVIVES);
        kubectl.wait().ok();
    });
}
