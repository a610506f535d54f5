//! A HelmRelease whose issued Secrets and hook Job outlive its uninstall. cert-manager is a stand-in.

use super::rig::objects::Live;
use super::rig::{CLEAN, LIMIT, flux, flux_pair, side_by_side};
use crate::support::{cases::Cozystack, *};

#[test]
#[ignore = "needs the controllers"]
fn the_secrets_and_the_hook_go_with_the_helm_release() {
    side_by_side(flux_pair(), &["tenant"], |world, name| {
        world.flux();
        let ns = world.namespace("cozystack");
        if world.has_orderly() {
            ns.preset("cert-manager");
            ns.preset("helm-hooks");
        }
        let _cert_manager = Cozystack::cert_manager(&ns);
        let leftovers = || Cozystack::LEFTOVERS.into_iter().filter(|target| ns.exists(target)).count();
        let release = flux::helm_release(&ns.name, name);
        world.git.commit_folder(name, repository(Cozystack::CHART));
        world.apply_all(&[world.source(&ns.name, name), release.clone()]);
        ns.wait_for(&release.id(), |release| release.condition("Ready")["status"] == "True");
        eventually("the Secrets are issued", || leftovers() == 3);
        // The stand-in for Flux has the chart write this label.
        assert_eq!(ns.get("job/tenant-oidc-bootstrap").label("helm.toolkit.fluxcd.io/name"), *name);

        let case = world.begin("Cozystack: a HelmRelease with Certificates and a hook");
        ns.delete(&release.id());

        let outcome = case.settle(LIMIT, || {
            world.all_gone([&release])?;
            if !world.has_orderly() {
                ns.flush_garbage();
            }
            match leftovers() {
                0 => Ok(CLEAN.to_owned()),
                left if world.has_orderly() => Err(format!("{left} are left")),
                left => Ok(format!("leaves {left} objects")),
            }
        });
        outcome.expect(Some("leaves 3 objects"), CLEAN);
    });
}
