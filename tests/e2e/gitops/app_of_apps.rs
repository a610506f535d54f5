//! An Application that holds an `AppProject` and an Application of that project, whose finalizer needs the project.

use super::rig::objects::{Live, core, workload};
use super::rig::{CLEAN, Deployer, LIMIT, argo, argo_pair, side_by_side};
use crate::support::*;

#[test]
#[ignore = "needs the controllers"]
fn a_project_outlasts_the_application_that_is_deleted_with_it() {
    side_by_side(argo_pair(), &["deleted", "pruned"], |world, &how| {
        let ns = world.namespace("team");
        let (project, workloads) = (argo::project(&ns.name), workload("Deployment", &ns.name, "web"));
        let child = world.app(Deployer::Application, &workloads).with(json!({"spec": {"project": ns.name}}));
        let kept = core("ConfigMap", &ns.name, "kept");
        let mut root =
            world.app(Deployer::Application, &[project.clone(), child.object.clone(), kept.clone()]).deploy();
        child.wait_synced();

        let case = world.begin(format!("app of apps, {how}"));
        if how == "deleted" {
            root.delete();
        } else {
            root.push(&[kept]);
        }

        let outcome = case.settle(LIMIT, || {
            let has_project = world.live(&project).is_some();
            match child.gone() {
                Err(status) if !has_project && status.contains("DeletionError") => return Ok("stuck: no project"),
                other => other?,
            }
            if how == "deleted" { root.gone() } else { root.synced() }?;
            world.all_gone(workloads.iter().chain([&project])).map(|()| CLEAN)
        });
        // Without Orderly, the child's finalizer races the project's DELETE.
        outcome.expect(None, CLEAN);
        world.let_go(&child.object);
    });
}
