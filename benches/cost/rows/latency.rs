//! The time that a webhook adds to a Pod's CREATE of a 4 KB Secret, and the calls for one that no rule matches.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    Options,
    report::{Row, figure},
    rig::{
        fixed, median,
        opa::{self, LookUp, Opa},
        stage::{self, Stage},
        timed,
        wire::{Endpoint, METADATA},
    },
    support::*,
};

/// Orderly's entries leave this namespace out, so the others do not pay for its match conditions.
const RIVALS_NAMESPACE: &str = "kube-public";
const WARM_UP: usize = 10;

/// One timed request, given the number of the round.
type Trial = Box<dyn FnMut(usize) -> f64>;

/// Has the API server call a rival for Secrets with its label, through a Service as it calls Orderly.
fn register(api: &Api, authority: &Authority, rivals: &[(&str, u16)]) {
    api.create(
        "{apiVersion: v1, kind: Service, metadata: {name: rival}, spec: {type: ExternalName, externalName: localhost}}",
    );
    let entry = |&(name, port): &(&str, u16)| {
        let service = json!({"namespace": "default", "name": "rival", "port": port, "path": opa::PATH});
        json!({
            "name": format!("{name}.rival.example.com"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"service": service, "caBundle": BASE64_STANDARD.encode(authority.pem())},
            "objectSelector": {"matchLabels": {"contestant": name}},
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]}],
        })
    };
    let webhooks: Vec<_> = rivals.iter().map(entry).collect();
    api.make_with("mutatingwebhookconfiguration/rivals", json!({"webhooks": webhooks}));
    api.wait_webhooks();
}

fn creation(api: &Api, pod: &Value, prefix: &'static str, contestant: &'static str, is_owned: bool) -> Trial {
    let api = api.within(pod.text("/metadata/namespace"));
    let (endpoint, path) = (Endpoint::of(&api.as_pod(pod.name())), api.path("secret"));
    let (mut connection, expected) = (endpoint.connect(), json!(is_owned.then(|| [pod.reference()])));
    Box::new(move |round| {
        let mut secret = stage::secret(&format!("{prefix}-{contestant}-{round}"), 4 << 10);
        secret["metadata"]["labels"] = json!({"contestant": contestant});
        let (request, mut stored) = (endpoint.request("POST", &path, &secret), Vec::new());
        let time = timed(|| stored = connection.ok(&request));
        let stored: Value = serde_json::from_slice(&stored).unwrap();
        assert_eq!(stored["metadata"]["ownerReferences"], expected, "{contestant}");
        time
    })
}

fn reading(api: &Api, pod: &Value) -> Trial {
    let endpoint = Endpoint::of(api);
    let request = endpoint.get(&api.within(pod.text("/metadata/namespace")).path(&pod.id()), METADATA);
    let mut connection = endpoint.connect();
    Box::new(move |_| timed(|| drop(connection.ok(&request))))
}

pub fn measure(options: &Options) -> Vec<Row> {
    let stage = Stage::start(&stage::cluster("latency"), &[stage::requester_rule()]);
    let [ours, theirs] = ["bench", RIVALS_NAMESPACE].map(|namespace| stage::pods(&stage, namespace, 1).remove(0));
    let (api, authority) = (stage.as_orderly(), Authority::generate());
    let opas = [LookUp::None, LookUp::KeptAlive, LookUp::Reconnecting]
        .map(|look_up| Opa::start(&api, &authority, look_up, opa::FAST));
    let [trusting, kept, reconnecting] = opas.each_ref().map(|opa| opa.endpoint.address.port());
    let fixed = fixed::serve(&authority, &theirs).address.port();
    let rivals = [("fixed", fixed), ("trusting", trusting), ("kept", kept), ("reconnecting", reconnecting)];
    register(&stage, &authority, &rivals);

    let mut trials = vec![
        reading(&api, &theirs),
        creation(&stage, &theirs, "scan", "none", false),
        creation(&stage, &ours, "other", "unmatched", false),
        creation(&stage, &ours, "scan", "orderly", true),
    ];
    trials.extend(rivals.map(|(name, _)| creation(&stage, &theirs, "scan", name, true)));

    let rounds = options.count(300, 10);
    let mut samples: [Vec<f64>; 8] = Default::default();
    let mut order: Vec<_> = (0..trials.len()).collect();
    for round in 0..WARM_UP + rounds {
        // Each request leaves work behind, which must not always fall on the same successor.
        fastrand::shuffle(&mut order);
        for &index in &order {
            let time = trials[index](round);
            samples[index].extend((round >= WARM_UP).then_some(time));
        }
    }
    let [get, bare, creations @ ..] = samples.map(median);
    let [unmatched, orderly, fixed, trusting, kept, reconnecting] = creations.map(|time| time - bare);

    let calls = ["own", "forget", "enforce"]
        .map(|route| stage.replica.metric("orderly_reviews_total", &format!("route={route}")));
    // Each matched Secret came back with its owner, so each accounts for one call.
    let stray_calls = calls.iter().sum::<f64>() - (WARM_UP + rounds) as f64;

    let ms = |time| format!("{} ms", figure(time));
    let against_opa = format!(
        "Medians of {rounds}, added to {}: Orderly {}; OPA with a look-up {}, or {} if it reconnects as `http.send` \
         does when given a CA; OPA with no look-up {}",
        ms(bare),
        ms(orderly),
        ms(kept),
        ms(reconnecting),
        ms(trusting)
    );
    let [sum, count] = ["sum", "count"]
        .map(|part| stage.replica.metric(&format!("orderly_review_duration_seconds_{part}"), "route=own"));
    let against_limit = format!(
        "Orderly {}, of which a mean of {} in its handler; a fixed patch {}, plus one GET {}",
        ms(orderly),
        ms(sum * 1e3 / count),
        ms(fixed),
        ms(get)
    );
    let unmatched = format!("{} Secrets; the API server's match conditions add {}", WARM_UP + rounds, ms(unmatched));
    vec![
        Row::new("Latency added to a CREATE, against OPA", against_opa, orderly / kept, 1.0, "×"),
        Row::new("Latency added to a CREATE, against the limit", against_limit, orderly / (fixed + get), 1.15, "×"),
        Row::new("Calls for Secrets that no rule can match", unmatched, stray_calls, 0.0, ""),
    ]
}
