//! Uninstalling a release whose Secrets and hook Job have no owner of their own.

use crate::support::{cases::Cozystack, *};

const OWNERS: [&str; 3] = ["Certificate/tenant-talos-ca", "Certificate/tenant-talos-tls-cert", "HelmRelease/tenant"];

fn with_presets(cluster: &Api) -> (Namespace, Cozystack) {
    let ns = cluster.namespace("cozystack");
    ns.preset("cert-manager");
    ns.preset("helm-hooks");
    let cozystack = Cozystack::start(&ns);
    (ns, cozystack)
}

fn assert_owned_since_creation(ns: &Namespace) {
    for (target, owner) in Cozystack::LEFTOVERS.into_iter().zip(OWNERS) {
        let object = ns.get(target);
        assert_eq!(object.owners(), [owner], "{target}");
        assert_eq!(object.text("/metadata/ownerReferences/0/uid"), ns.get(owner).uid(), "{target}");
        let rule = object.annotation("orderly.dev/rule");
        let adopted_later = shared().replica().count("orderly_adoptions_total", &format!("rule={rule},via=reconciler"));
        assert_eq!(adopted_later, 0, "{target} was adopted afterwards");
    }
}

#[test]
fn without_orderly_a_new_cluster_inherits_the_old_ca_key() {
    let cluster = Cluster::start();
    let ns = cluster.namespace("cozystack");
    let cozystack = Cozystack::start(&ns);
    cozystack.install();
    let old_key = cozystack.ca_key();

    cozystack.uninstall();
    assert_eq!(ns.names("certificate"), [""; 0]);
    ns.flush_garbage();
    assert_eq!(cozystack.leftovers(), Cozystack::LEFTOVERS);

    cozystack.install();
    assert_eq!(cozystack.ca_key(), old_key);
}

#[test]
fn the_secrets_and_the_hook_go_with_the_release() {
    let (ns, cozystack) = with_presets(shared());
    ns.make("secret/unrelated");
    cozystack.install();
    assert_owned_since_creation(&ns);
    let old_key = cozystack.ca_key();

    cozystack.uninstall();
    eventually("all three are gone", || cozystack.leftovers().is_empty());
    assert_eq!(ns.names("secret"), ["unrelated"]);

    cozystack.install();
    assert_ne!(cozystack.ca_key(), old_key);
}

#[test]
fn references_survive_a_second_server_side_apply() {
    let (ns, cozystack) = with_presets(shared());
    cozystack.install();
    let old_key = cozystack.ca_key();

    cozystack.renew();
    ns.try_apply_as("helm", ns.helm("get hooks tenant").ok()).ok();

    assert_ne!(cozystack.ca_key(), old_key);
    assert_owned_since_creation(&ns);
}

#[test]
fn an_unrelated_secret_is_never_sent_to_orderly() {
    let cluster = private();
    let (ns, _cozystack) = with_presets(&cluster);
    let replica = cluster.replica();
    let reviews = || -> u64 {
        let routes = ["own", "forget", "enforce", "create"];
        routes.iter().map(|route| replica.count("orderly_reviews_total", &format!("route={route}"))).sum()
    };
    let before = reviews();

    ns.make_with("secret/unrelated", "stringData: {password: old}");
    ns.patch("secret/unrelated", "stringData: {password: new}");
    assert_eq!(reviews(), before);

    ns.make_with("secret/issued", "metadata: {annotations: {cert-manager.io/certificate-name: issued}}");
    assert!(reviews() > before, "a Secret that matches is counted");
}
