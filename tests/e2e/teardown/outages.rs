//! Parts of the API that cannot be read. These break every namespace, so each has its own cluster.

use super::steps::*;
use crate::support::*;

#[test]
fn a_dead_api_service_is_named_and_the_drain_goes_on() {
    const METRICS: &str = "v1beta1.metrics.k8s.io";
    let cluster = private();
    let host = cluster.namespace("monitoring");
    let spec = json!({
        "group": "metrics.k8s.io",
        "version": "v1beta1",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "service": {"namespace": host.name, "name": "uninstalled"},
    });
    cluster.make_with(&format!("apiservice/{METRICS}"), json!({"spec": spec}));
    eventually("deleting its host warns", || host.preview().contains(METRICS));
    let ns = cluster.namespace("metrics");
    ns.policy("blockedAfter: 1s");
    ns.finalized("widget/a");
    let operator = ns.operator("widget", |api, _| api.try_token("default").check());
    eventually("the plan says what it cannot see", || ns.orderly(format!("plan {ns}")).output().says("metrics.k8s.io"));

    ns.start_teardown();

    ns.wait_released();
    assert_eq!(operator.cleaned(), ["Widget/a"]);
    ns.wait_blocked(&format!("APIService/{METRICS}"), &format!("kubectl describe apiservice {METRICS}"));
    assert_mentions(&ns.orderly(format!("status {ns}")).ok(), &[METRICS]);

    cluster.delete(&format!("apiservice/{METRICS}"));
    let teardown = ns.wait_phase("CompletedWithResidue");
    assert_mentions(&teardown["status"]["unseen"].to_string(), &["metrics.k8s.io"]);
}

#[test]
fn a_kind_behind_a_dead_conversion_webhook_is_unknown_and_not_empty() {
    const CRD: &str = "crd/relics.old.orderly.dev";
    let cluster = private();
    let definition = crd("old.orderly.dev/v1", "Relic");
    cluster.install_crds(std::slice::from_ref(&definition));
    let [draining, untouched] = ["draining", "untouched"].map(|prefix| cluster.namespace(prefix));
    for ns in [&draining, &untouched] {
        ns.finalized_with("widget/first", in_wave("-1"));
        ns.finalized("relic/a");
    }
    draining.policy("blockedAfter: 1s");
    eventually("Orderly knows the kind", || draining.preview().contains("Relic"));
    draining.start_teardown();
    draining.wait_deleting("widget/first");

    let stored = &definition["spec"]["versions"][0];
    let versions = [merged(stored.clone(), "served: false"), merged(stored.clone(), "{name: v2, storage: false}")];
    let client = json!({"service": {"namespace": "default", "name": "uninstalled"}});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
    let conversion = json!({"strategy": "Webhook", "webhook": webhook});
    cluster.patch(CRD, json!({"spec": {"versions": versions, "conversion": conversion}}));
    eventually("the old version is gone", || draining.try_select("relic", "").is_err());
    draining.clean_up("widget/first");

    draining.wait_blocked("Relic/*", "conversion webhook");
    draining.assert_spared(&[]);
    untouched.delete_once().refused(429, "conversion webhook");
    // No control drain can start while the kind is unreadable.
    draining.wait_reconciled();
    untouched.assert_intact(&["widget/first"]);
    assert!(!untouched.exists(&untouched.teardown()));

    cluster.patch(CRD, json!({"spec": {"versions": [stored], "conversion": {"strategy": "None", "webhook": null}}}));
    draining.clean_up("relic/a");
    draining.wait_released();
}
