//! akv2k8s creates a Secret while a Pod is being admitted, before the Pod can own anything.

use super::{kit::*, webhook::Webhook};
use crate::support::*;

fn injector(ns: &Namespace) -> Webhook {
    let api = Api::clone(ns);
    Webhook::start(ns, "CREATE", "pods", move |request| store_secret(&api, &request["object"]).check())
}

fn store_secret(api: &Api, pod: &Value) -> Reply {
    let owner = pod.text("/metadata/ownerReferences/0/name");
    let stems =
        [pod.name(), owner.rsplit_once('-').map_or(owner, |(stem, _)| stem), pod.text("/metadata/generateName")];
    let name = stems.into_iter().find(|stem| !stem.is_empty()).unwrap();
    let metadata = json!({"name": format!("akv2k8s-{name}"), "ownerReferences": pod["metadata"]["ownerReferences"]});
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "kubernetes.io/tls",
        "metadata": metadata,
        "stringData": {"tls.crt": unique("certificate"), "tls.key": unique("key")},
    });
    let created = api.try_create(&secret);
    if created.code == 409 { api.try_replace(&secret) } else { created }
}

fn generated(ns: &Api, prefix: &str, spec: &Value) -> String {
    ns.make_with("pod/unnamed", json!({"metadata": {"name": null, "generateName": prefix}, "spec": spec})).id()
}

#[test]
fn a_named_pod_owns_its_secret_by_reference() {
    let ns = shared().namespace("akv-named");
    ns.preset("akv2k8s");
    let _injector = injector(&ns);
    ns.make_with("pod/web", json!({"spec": mounting("akv2k8s-web")}));
    ns.wait_owned("secret/akv2k8s-web", "Pod/web");

    // A create that fails later has already replaced the Secret.
    ns.try_make("pod/web").refused(409, "already exists");
    ns.wait_owned("secret/akv2k8s-web", "Pod/web");

    ns.delete("pod/web");
    ns.wait_gone("secret/akv2k8s-web");
}

#[test]
fn a_shared_secret_lives_while_a_pod_uses_it_and_one_that_none_needs_is_collected() {
    let ns = shared().namespace("akv-shared");
    ns.make("secret/akv2k8s-from-last-year");
    ns.quick_preset("akv2k8s", "2s");
    let _injector = injector(&ns);
    let pods = [(); 2].map(|()| generated(&ns, "ci", &mounting("akv2k8s-ci")));
    ns.make("deployment/web");
    let controlled = ns.wait_for("secret/akv2k8s-web", |_| true);
    ns.delete(&pods[0]);
    generated(&ns, "unmounted", &json!({}));

    ns.wait_gone("secret/akv2k8s-from-last-year");
    ns.wait_gone("secret/akv2k8s-unmounted");
    ns.wait_tracked("secret/akv2k8s-ci");
    assert_eq!(ns.get("secret/akv2k8s-web")["metadata"], controlled["metadata"]);

    ns.delete(&pods[1]);
    ns.wait_gone("secret/akv2k8s-ci");
}

#[test]
fn the_secrets_of_akv2k8s_itself_stay() {
    let ns = shared().namespace("akv-own");
    ns.quick_preset("akv2k8s", "1s");
    let tls = "{type: kubernetes.io/tls, stringData: {tls.crt: a, tls.key: b}}";
    ns.make_with(
        "secret/akv2k8s-envinjector-ca",
        merged(yaml(tls), "metadata: {labels: {app.kubernetes.io/managed-by: Helm}}"),
    );
    ns.make_with(
        "secret/akv2k8s-envinjector-tls",
        merged(yaml(tls), "metadata: {labels: {controller.cert-manager.io/fao: 'true'}}"),
    );

    ns.collect_control("secret/akv2k8s-control");
    assert_eq!(ns.names("secret"), ["akv2k8s-envinjector-ca", "akv2k8s-envinjector-tls"]);
}
