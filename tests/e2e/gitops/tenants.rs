//! Flux deletes a tenant's objects as the tenant's ServiceAccount. If that is gone, it leaves them and says nothing.

use super::rig::objects::{Live, binding, cluster_admin, core, namespace};
use super::rig::{CLEAN, Deployer, LIMIT, flux_pair, side_by_side};
use crate::support::*;

#[test]
#[ignore = "needs the controllers"]
fn a_tenants_account_outlasts_what_is_pruned_with_it() {
    let deployers = [Deployer::Kustomization, Deployer::HelmRelease];
    let variants: Vec<_> = deployers.into_iter().flat_map(|deployer| [(deployer, false), (deployer, true)]).collect();
    side_by_side(flux_pair(), &variants, |world, &(deployer, has_namespace)| {
        let (home, shop) = (world.namespace("tenant").name.clone(), world.namespace("shop").name.clone());
        let data = core("ConfigMap", &shop, "data");
        let tenant = world.app(deployer, std::slice::from_ref(&data)).within(&home);
        let tenant = tenant.with("spec: {serviceAccountName: tenant}");
        let mut objects = tenant.manifests();
        objects.push(core("ServiceAccount", &home, "tenant"));
        objects.extend([&home, &shop].map(|ns| binding(ns, "tenant", &cluster_admin(), &home, &["tenant"])));
        objects.extend(has_namespace.then(|| namespace(&home)));
        let kept = [core("ConfigMap", &shop, "kept")];
        let mut platform = world.app(Deployer::Kustomization, &[&objects[..], &kept].concat()).deploy();
        tenant.wait_synced();

        let with = if has_namespace { "account and Namespace" } else { "account" };
        let case = world.begin(format!("a tenant's {deployer:?}, pruned with its {with}"));
        platform.push(&kept);

        let outcome = case.settle(LIMIT, || {
            platform.synced()?;
            let has_rights = objects.iter().filter(|it| it.name() == "tenant").all(|it| world.live(it).is_some());
            if !has_rights && world.is_intact(&data) {
                return Ok("leaves objects");
            }
            tenant.gone()?;
            world.all_gone(objects.iter().chain([&data])).map(|()| CLEAN)
        });
        // Without Orderly, the tenant's finalizer races the DELETE of its account.
        outcome.expect(None, CLEAN);
    });
}
