//! Deleting a namespace whose objects need a fresh token to clean up in Vault.

use crate::support::{cases::Vault, *};

#[test]
fn without_orderly_the_namespace_hangs_and_the_data_stays() {
    let cluster = Cluster::start();
    let (vault, ns) = (Vault::start(&cluster), cluster.namespace("vault"));
    vault.provision_tenant(&ns);
    let operator = vault.operator(&ns);

    ns.try_delete_namespace().ok();

    let error = eventually("the cleanup fails", || operator.last_error());
    assert!(error.contains("because it is being terminated"), "{error}");
    ns.kubectl(format!("delete namespace {ns} --timeout=3s")).fails(1, "timed out");
    assert_eq!(vault.remaining(&ns).len(), 2);
    assert!(operator.cleaned().is_empty());
}

#[test]
fn deleting_the_namespace_leaves_vault_clean() {
    let cluster = shared();
    let (vault, ns) = (Vault::start(cluster), cluster.namespace("vault"));
    vault.provision_tenant(&ns);
    let operator = vault.operator(&ns);
    assert_eq!(vault.remaining(&ns).len(), 2);

    ns.kubectl(format!("delete namespace {ns} --timeout=90s")).ok();

    assert!(!ns.exists(&ns.target()));
    assert_eq!(vault.remaining(&ns), [""; 0]);
    assert_eq!(operator.cleaned().len(), 2);
    ns.wait_phase("Completed");
}

#[test]
fn a_cleanup_longer_than_any_webhook_call_still_ends_in_success() {
    const CLEANUP: Duration = secs(45);
    let cluster = shared();
    let (vault, ns) = (Vault::start(cluster), cluster.namespace("vault"));
    vault.provision_tenant(&ns);
    let _operator = vault.slow_operator(&ns, CLEANUP);

    let start = Instant::now();
    ns.kubectl(format!("delete namespace {ns} --timeout=180s")).ok();

    assert!(start.elapsed() >= CLEANUP);
    assert!(!ns.exists(&ns.target()));
    assert_eq!(vault.remaining(&ns), [""; 0]);
}

#[test]
fn a_role_and_its_policy_outlast_the_objects_that_log_in_with_them() {
    let cluster = shared();
    let (vault, ns) = (Vault::start(cluster), cluster.namespace("vault"));
    ns.preset("vault-config-operator");
    vault.provision_tenant_with_own_role(&ns);
    let operator = vault.operator(&ns);

    ns.kubectl(format!("delete namespace {ns} --timeout=90s")).ok();

    assert_eq!(
        operator.cleaned(),
        [
            "RandomSecret/password",
            "SecretEngineMount/kv",
            "KubernetesAuthEngineRole/app",
            "Policy/app",
            "AuthEngineMount/users"
        ]
    );
    assert_eq!(vault.remaining(&ns), [""; 0]);
}

/// Shows that the order above is needed, and not only followed.
#[test]
fn an_object_cannot_be_cleaned_once_its_role_is_gone() {
    let cluster = Cluster::start();
    let (vault, ns) = (Vault::start(&cluster), cluster.namespace("vault"));
    vault.provision_tenant_with_own_role(&ns);
    let operator = vault.operator(&ns);

    for target in ["randomsecret/password", "kubernetesauthenginerole/app", "policy/app", "authenginemount/users"] {
        ns.delete(target);
        ns.wait_gone(target);
    }
    ns.delete("secretenginemount/kv");

    eventually("the login fails", || operator.last_error().is_some_and(|error| error.contains("invalid role name")));
    assert_eq!(vault.remaining(&ns), [format!("sys/mounts/{ns}/kv")]);
}

#[test]
fn orderly_delete_leaves_vault_clean_with_no_server() {
    let cluster = Cluster::start();
    let (vault, ns) = (Vault::start(&cluster), cluster.namespace("vault"));
    vault.provision_tenant(&ns);
    let operator = vault.operator(&ns);

    ns.orderly(format!("delete namespace {ns} --yes")).ok();

    assert_eq!((vault.remaining(&ns).len(), operator.cleaned().len()), (0, 2));
    ns.wait_deleted();
}
