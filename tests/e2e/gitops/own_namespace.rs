//! A Kustomization that manages the Namespace that it is in.

use super::rig::objects::{Live, binding, cluster_admin, core, namespace};
use super::rig::{CLEAN, Deployer, LIMIT, flux_pair, side_by_side};
use crate::support::*;

#[test]
#[ignore = "needs the controllers"]
fn a_kustomization_goes_with_its_own_namespace_whichever_is_deleted_first() {
    let variants = [("Kustomization", false), ("Kustomization", true), ("Namespace", false), ("Namespace", true)];
    side_by_side(flux_pair(), &variants, |world, &(first, is_tenant)| {
        let (ns, elsewhere) = (world.namespace("own"), world.namespace("elsewhere"));
        let data = core("ConfigMap", &elsewhere.name, "data");
        if is_tenant {
            ns.make("serviceaccount/tenant");
            world.apply(binding("", &ns.name, &cluster_admin(), &ns.name, &["tenant"]));
        }
        let app = world.app(Deployer::Kustomization, &[namespace(&ns.name), data.clone()]).within(&ns.name);
        let app = app.with(json!({"spec": {"serviceAccountName": is_tenant.then_some("tenant")}})).deploy();

        let whose = if is_tenant { "a tenant's " } else { "" };
        let case = world.begin(format!("{whose}Kustomization of its own Namespace, {first} first"));
        if first == "Kustomization" {
            app.delete();
        } else {
            ns.kubectl(format!("delete namespace {ns} --wait=false")).ok();
        }

        let outcome = case.settle(LIMIT, || {
            app.gone()?;
            world.all_gone([&namespace(&ns.name)])?;
            Ok(if world.live(&data).is_some() { "leaves objects" } else { CLEAN })
        });
        // Without Orderly, a tenant's account may go before Flux has used it.
        outcome.expect((!is_tenant).then_some(CLEAN), CLEAN);
        if world.has_orderly() {
            ns.wait_phase("Completed");
        }
    });
}
