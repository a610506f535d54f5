//! Stand-ins for other projects' operators. Each cleans up only while what it really needs is there.

use super::steps::*;
use crate::support::{cases::Vault, *};

#[test]
fn kuberay_and_tofu_controller_create_a_job_and_a_bare_pod() {
    let ns = shared().namespace("runners");
    ns.finalized("raycluster/a");
    ns.finalized("terraform/a");
    let ray =
        ns.operator("raycluster", |api, cluster| api.try_make_with("job/redis-cleanup", owned_by(cluster)).check());
    let tofu = ns.operator("terraform", |api, _| api.try_make("pod/a-tf-runner").check());

    ns.start_teardown();

    ns.wait_released();
    assert_eq!([ray.cleaned(), tofu.cleaned()], [["RayCluster/a"], ["Terraform/a"]]);
}

#[test]
fn flux_uninstalls_as_a_service_account_that_outlasts_the_release() {
    let ns = shared().namespace("flux");
    ns.finalized("serviceaccount/deployer");
    let grant = ns.grant(&format!("system:serviceaccount:{ns}:deployer"), "delete", "configmaps");
    let binding = format!("rolebinding/{grant}");
    ns.patch(&binding, with_finalizers(&[FINALIZER]));
    ns.make("configmap/installed");
    ns.make_with(
        "helmrelease/app",
        merged(with_finalizers(&["finalizers.fluxcd.io"]), "spec: {serviceAccountName: deployer}"),
    );
    let rbac = ns.operator("serviceaccount,rolebinding", |_, _| Ok(()));
    let flux = ns.operator_for("helmrelease", "finalizers.fluxcd.io", move |api, release| {
        alive(api, &binding)?;
        let token = api.try_token(release.text("/spec/serviceAccountName")).result()?;
        api.with_token(token.text("/status/token")).try_delete("configmap/installed").check()
    });

    ns.start_teardown();

    ns.wait_released();
    assert_eq!(flux.cleaned(), ["HelmRelease/app"]);
    assert_eq!(rbac.cleaned().len(), 2);
}

#[test]
fn crossplane_deletes_managed_resources_first_and_may_record_their_usage_again() {
    for has_preset in [false, true] {
        let ns = shared().namespace("crossplane");
        if has_preset {
            ns.preset("crossplane");
        }
        ns.make_with("providerconfig/default", with_finalizers(&["in-use.crossplane.io"]));
        let bucket = ns.make_with("bucket/logs", with_finalizers(&["finalizer.managedresource.crossplane.io"]));
        ns.make_with("providerconfigusage/logs", owned_by(&bucket));
        let provider = ns.operator_for("bucket", "finalizer.managedresource", |api, bucket| {
            api.try_delete("providerconfigusage/logs").check().ok();
            api.try_make_with("providerconfigusage/logs", owned_by(bucket)).check()?;
            alive(api, "providerconfig/default")
        });
        let configs = ns.operator_for("providerconfig", "in-use", |api, _| {
            if api.try_select("providerconfigusage", "")?.is_empty() { Ok(()) } else { Err("in use".into()) }
        });

        ns.start_teardown();

        ns.wait_released();
        assert_eq!([provider.cleaned(), configs.cleaned()], [["Bucket/logs"], ["ProviderConfig/default"]]);
    }
}

#[test]
fn of_cluster_api_only_the_cluster_is_deleted_and_in_the_background() {
    let ns = shared().namespace("capi");
    let cluster = ns.finalized("cluster/prod");
    ns.finalized_with("machine/worker", owned_by(&cluster));
    ns.make_with("secret/prod-kubeconfig", owned_by(&ns.finalized_with("widget/control-plane", owned_by(&cluster))));
    let machines = ns.operator("machine", |api, _| alive(api, "secret/prod-kubeconfig"));

    ns.start_teardown();

    assert_eq!(ns.wait_deleting("cluster/prod").finalizers(), [FINALIZER]);
    ns.assert_spared(&["machine/worker", "widget/control-plane", "secret/prod-kubeconfig"]);
    ns.delete("machine/worker");
    ns.wait_gone("machine/worker");
    // That is progress, although the Cluster is still there.
    ns.wait_for(&ns.teardown(), |teardown| teardown["status"]["fewestRemaining"] == 2);
    ns.assert_spared(&["widget/control-plane"]);
    ns.clean_up("cluster/prod");
    // The garbage collector deletes this one, and its cleanup is awaited like any other.
    ns.wait_deleting("widget/control-plane");
    ns.assert_spared(&[]);
    ns.clean_up("widget/control-plane");
    ns.wait_released();
    assert_eq!(machines.cleaned(), ["Machine/worker"]);
}

#[test]
fn strimzi_topics_go_before_the_kafka_that_owns_their_operator() {
    for has_preset in [false, true] {
        let ns = shared().namespace("strimzi");
        if has_preset {
            ns.preset("strimzi");
        }
        ns.make_with("deployment/entity-operator", owned_by(&ns.make("kafka/main")));
        ns.make_with("kafkatopic/orders", with_finalizers(&["strimzi.io/topic-operator"]));
        ns.start_teardown();
        ns.wait_deleting("kafkatopic/orders");
        ns.assert_spared(&["kafka/main"]);

        let topics = ns.operator_for("kafkatopic", "strimzi.io", |api, _| alive(api, "deployment/entity-operator"));

        ns.wait_released();
        assert_eq!(topics.cleaned(), ["KafkaTopic/orders"]);
    }
}

#[test]
fn a_finalizer_that_kamaji_forgot_is_reported_and_can_be_abandoned_alone() {
    const FORGOTTEN: &str = "finalizer.kamaji.clastix.io/datastore-secret";
    let ns = impatient_namespace("kamaji");
    let tenant = ns.finalized("tenantcontrolplane/a");
    ns.make_with("secret/a-datastore-config", merged(owned_by(&tenant), with_finalizers(&[FORGOTTEN])));
    let kamaji = ns.operator("tenantcontrolplane", |api, _| alive(api, "secret/a-datastore-config"));

    ns.start_teardown();

    ns.wait_gone("tenantcontrolplane/a");
    assert_eq!(ns.wait_blocked("Secret/a-datastore-config", "")["finalizers"], json!([FORGOTTEN]));
    // With only a Secret left, the drain has nothing to protect.
    ns.wait_released();
    ns.orderly(format!("abandon {ns} --finalizer {FORGOTTEN} --reason 'nobody removes it' --yes")).ok();
    assert_eq!(listed(&ns.wait_phase("CompletedWithResidue"), "abandoned"), ["Secret/a-datastore-config"]);
    assert_eq!(kamaji.cleaned(), ["TenantControlPlane/a"]);
}

#[test]
fn an_operator_in_the_namespace_itself_outlasts_what_it_cleans_up() {
    let ns = shared().namespace("resident");
    ns.make("serviceaccount/operator");
    ns.grant(&format!("system:serviceaccount:{ns}:operator"), "get,list,patch", "widgets");
    ns.make_with("deployment/operator", "spec: {template: {spec: {serviceAccountName: operator}}}");
    // What installed the operator removes it again when it is deleted.
    ns.finalized("helmrelease/operator");
    let flux = ns.operator("helmrelease", |api, _| api.try_delete("deployment/operator").check());
    ns.finalized("widget/a");
    ns.start_teardown();
    ns.wait_deleting("widget/a");
    ns.assert_spared(&["deployment/operator"]);

    // Its token is bound to its Pod, and stops working when the Pod or the ServiceAccount goes.
    let pod = eventually("the operator has a Pod", || ns.list("pod").pop());
    let operator = ns.as_pod(pod.name()).operator("widget", |_, _| Ok(()));

    ns.wait_released();
    assert_eq!([operator.cleaned(), flux.cleaned()], [["Widget/a"], ["HelmRelease/operator"]]);
}

#[test]
fn vault_policies_that_log_in_with_a_role_go_before_it_although_roles_usually_go_first() {
    let (vault, ns) = (Vault::start(shared()), shared().namespace("vault-chain"));
    ns.preset("vault-config-operator");
    for (name, login) in [("admin", "platform".to_owned()), ("app", format!("{ns}-admin"))] {
        let spec = json!({"name": format!("{ns}-{name}"), "authentication": {"role": login}});
        vault.provision(&ns, &format!("policy/{name}"), &spec);
        let role = merged(spec, format!("{{path: kubernetes, policies: [{ns}-{name}]}}"));
        vault.provision(&ns, &format!("kubernetesauthenginerole/{name}"), role);
    }
    vault.provision(&ns, "randomsecret/password", format!("{{path: kv/{ns}, authentication: {{role: {ns}-app}}}}"));
    let operator = vault.operator(&ns);

    ns.start_teardown();

    ns.wait_released();
    let order =
        "RandomSecret/password KubernetesAuthEngineRole/app Policy/app KubernetesAuthEngineRole/admin Policy/admin";
    assert_eq!(operator.cleaned().join(" "), order);
    assert_eq!(vault.remaining(&ns), [""; 0]);
}
