//! Argo CD deletes all objects of a wave at once, so a Secret's DELETE may come before that of the resource that names it.

use super::rig::objects::{Live, core};
use super::rig::{Bundle, Deployer, LIMIT, argo_pair, side_by_side};
use crate::support::*;

#[test]
#[ignore = "needs the controllers"]
fn each_of_twenty_cleanups_has_its_secret() {
    side_by_side(argo_pair(), &[20], |world, &count| {
        let ns = world.namespace("pairs");
        let operator = Bundle::namespaced(&ns.name);
        world.apply_all(&operator.objects);
        let pair = |number| {
            let name = format!("pair-{number}");
            [operator.resource(&ns.name, &name, json!({"secretRef": {"name": name}})), core("Secret", &ns.name, &name)]
        };
        let pairs: Vec<_> = (0..count).map(pair).collect();
        let app = world.app(Deployer::Application, &pairs.concat()).deploy();
        for [resource, _] in &pairs {
            Bundle::wait_adopted(world, resource);
        }

        let case = world.begin(format!("Application of {count} resources and their Secrets, deleted"));
        app.delete();

        let outcome = case.settle(LIMIT, || {
            let status = app.gone();
            world.all_gone(pairs.iter().map(|[_, secret]| secret)).or_else(|left| status.clone().and(Err(left)))?;
            let cleaned = pairs.iter().filter(|[resource, _]| Bundle::has_cleaned(resource)).count();
            if cleaned == count {
                status?;
            }
            Ok(format!("{cleaned} cleanups had their Secret"))
        });
        for [resource, _] in &pairs {
            world.let_go(resource);
        }
        outcome.expect(Some("0 cleanups had their Secret"), &format!("{count} cleanups had their Secret"));
    });
}
