//! Certificates from files, and client certificates.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{CONFIGURATIONS, harmless_review, traffic::Traffic, wait_called, widget_rule};
use crate::support::*;

const HOST: &str = "orderly.orderly-system.svc";

#[test]
fn files_are_reloaded_with_overlap_and_a_bad_one_leaves_the_old_pair() {
    let dir = scratch_dir();
    Run::new(repository("certs/dev.sh")).arg(&dir).ok();
    let [cert, key, ca] = ["tls.crt", "tls.key", "ca.crt"].map(|name| dir.join(name).display().to_string());
    let flags = format!("'--tls-cert={cert}' '--tls-key={key}' '--tls-ca={ca}'");
    let cluster = Setup::default().helm("--set tls.mode=secret").flags(&flags).start();
    let (_ns, traffic) = Traffic::start(&cluster);
    let replica = cluster.replica();
    let is_served = |ca: &str| Http::tls(ca, HOST, None).post(&replica.url("/own"), harmless_review()).is_ok();
    let old_ca = fs::read_to_string(&ca).unwrap();
    assert!(is_served(&old_ca));
    assert!(!cluster.within(SYSTEM_NAMESPACE).exists("secret/orderly-certificates"));

    let authority = Authority::generate();
    let new = authority.issue(&[HOST]);
    for (file, content, complaint) in [
        (&key, new.key.as_str(), "the key does not belong to the certificate"),
        (&cert, "half a file", "it holds no whole PEM certificate"),
        (&cert, new.cert.as_str(), "under this CA"),
    ] {
        fs::write(file, content).unwrap();
        eventually(complaint, || replica.log().contains(complaint));
        assert!(is_served(&old_ca), "after {complaint}");
    }

    fs::write(&ca, authority.pem()).unwrap();
    eventually("the new pair is served", || is_served(&authority.pem()));
    for configuration in CONFIGURATIONS.map(|target| cluster.get(target)) {
        for entry in configuration.items("/webhooks") {
            let bundle = BASE64_STANDARD.decode(entry.text("/clientConfig/caBundle")).unwrap();
            let bundle = String::from_utf8(bundle).unwrap();
            assert!(bundle.contains(&old_ca) && bundle.contains(&authority.pem()), "{}", entry["name"]);
        }
    }
    traffic.finish();
}

/// The API server's flag that makes it show this certificate to webhooks.
fn presenting(identity: &Identity) -> String {
    let user = json!({
        "client-certificate": scratch_file("client.crt", &identity.cert),
        "client-key": scratch_file("client.key", &identity.key),
    });
    let kubeconfig = json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]});
    let webhooks = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "WebhookAdmissionConfiguration",
        "kubeConfigFile": scratch_file("kubeconfig", kubeconfig.to_string()),
    });
    let plugins = ["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"]
        .map(|name| json!({"name": name, "configuration": webhooks}));
    let admission =
        json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins});
    format!("'--admission-control-config-file={}'", scratch_file("admission.json", admission.to_string()))
}

#[test]
fn a_client_ca_admits_only_its_own_and_the_wrong_one_shows_as_unreachable() {
    let (authority, other) = (Authority::generate(), Authority::generate());
    let trusting = |ca: &Authority| format!("'--client-ca={}'", scratch_file("ca.crt", ca.pem()));
    let identity = authority.issue(&["kube-apiserver"]);
    let cluster = Setup::default().replicas(0).install(&Cluster::start_with(&presenting(&identity)));
    let wait_reachable = |replica: &Replica, value: u8| {
        let sample = format!("orderly_webhook_reachable{{probe=\"lease\"}} {value}\n");
        eventually(&sample, || replica.admin_get("/metrics").text.contains(&sample));
    };

    let replica = cluster.add_replica(&format!("{} --shutdown-delay=0s", trusting(&authority)));
    let ns = cluster.namespace("client-ca");
    ns.rule(widget_rule());
    ns.make("widget/a");
    wait_called(&ns);
    wait_reachable(&replica, 1);
    let post = |identity| replica.client(identity).post(&replica.url("/own"), harmless_review()).code;
    let stranger = other.issue(&["kube-apiserver"]);
    assert_eq!([Some(&identity), Some(&stranger), None].map(post), [200, 0, 0]);
    replica.terminate().ok();

    let replica = cluster.add_replica(&trusting(&other));
    wait_reachable(&replica, 0);
    assert_eq!(ns.make("secret/a").owners(), [""; 0], "no client notices");
    // The probe is repeated after a second.
    consistently(secs(2), "it stays unreachable", || replica.count("orderly_webhook_reachable", "") == 0);
}
