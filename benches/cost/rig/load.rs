//! Reviews posted straight to webhooks, which take turns so that a noisy moment falls on all.

use std::thread;

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    stage::secret,
    usage::{CpuClock, Threads},
    wire::{Connection, Endpoint},
};
use crate::{Options, report::figure, support::*};

/// Each has one review in flight.
pub const CONNECTIONS: usize = 8;
const TURN: Duration = Duration::from_millis(400);

pub struct Contestant<'a> {
    pub threads: Threads,
    pub endpoint: &'a Endpoint,
    pub path: &'a str,
    /// The requesters, dealt out to the connections.
    pub pods: &'a [Value],
}

#[derive(Clone, Copy, Default)]
pub struct Score {
    pub reviews: usize,
    microseconds: f64,
    seconds: f64,
}

impl Score {
    /// The server's CPU time for one review, in microseconds.
    pub fn cpu(&self) -> f64 {
        self.microseconds / self.reviews as f64
    }
}

impl std::fmt::Display for Score {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} µs at {:.0}/s", figure(self.cpu()), self.reviews as f64 / self.seconds)
    }
}

/// A connection, its review, and the answer that was found to be right.
struct Lane {
    connection: Connection,
    request: Vec<u8>,
    answer: Vec<u8>,
}

impl Lane {
    fn open(contestant: &Contestant<'_>, pod: &Value, bytes: usize) -> Self {
        let review = review_by(pod, bytes);
        let request = contestant.endpoint.request("POST", &format!("{}?timeout=5s", contestant.path), &review);
        let mut connection = contestant.endpoint.connect();
        let answer = connection.ok(&request);

        let response = serde_json::from_slice::<Value>(&answer).unwrap()["response"].take();
        assert!(response["allowed"] == true && response["uid"] == review["request"]["uid"], "{response}");
        let patch = BASE64_STANDARD.decode(response.text("/patch")).unwrap();
        let patch: json_patch::Patch =
            serde_json::from_slice(&patch).unwrap_or_else(|_| panic!("no patch: {response}"));
        let mut object = json!({"metadata": review["request"]["object"]["metadata"]});
        json_patch::patch(&mut object, &patch).unwrap();
        assert_eq!(object["metadata"]["ownerReferences"], json!([pod.reference()]));
        Self { connection, request, answer }
    }

    fn run(&mut self, until: Instant) -> usize {
        let mut reviews = 0;
        while reviews == 0 || Instant::now() < until {
            let answer = self.connection.ok(&self.request);
            assert!(answer == self.answer, "the answer changed to {}", String::from_utf8_lossy(&answer));
            reviews += 1;
        }
        reviews
    }
}

/// What the API server sends when this Pod creates a Secret.
fn review_by(pod: &Value, bytes: usize) -> Value {
    let namespace = pod.text("/metadata/namespace");
    let managed = json!({
        "manager": "scanner", "operation": "Update", "apiVersion": "v1", "time": "2026-01-01T00:00:00Z",
        "fieldsType": "FieldsV1", "fieldsV1": {"f:data": {".": {}, "f:payload": {}}, "f:type": {}},
    });
    let metadata = json!({"metadata": {"namespace": namespace, "managedFields": [managed]}});
    review(json!({
        "requestKind": {"group": "", "version": "v1", "kind": "Secret"},
        "requestResource": {"group": "", "version": "v1", "resource": "secrets"},
        "name": "scan-1",
        "namespace": namespace,
        "userInfo": {
            "username": format!("system:serviceaccount:{namespace}:default"),
            "groups": ["system:serviceaccounts", format!("system:serviceaccounts:{namespace}"), "system:authenticated"],
            "extra": {
                "authentication.kubernetes.io/pod-name": [pod.name()],
                "authentication.kubernetes.io/pod-uid": [pod.uid()],
            },
        },
        "object": merged(secret("scan-1", bytes), metadata),
        "dryRun": false,
        "options": {"apiVersion": "meta.k8s.io/v1", "kind": "CreateOptions"},
    }))
}

/// Gives each contestant one turn to warm up, and then this many that count.
pub fn race(options: &Options, contestants: &[Contestant<'_>], bytes: usize, turns: usize) -> Vec<Score> {
    let open = |contestant: &Contestant<'_>| -> Vec<Lane> {
        contestant.pods.iter().cycle().take(CONNECTIONS).map(|pod| Lane::open(contestant, pod, bytes)).collect()
    };
    let mut lanes: Vec<_> = contestants.iter().map(open).collect();
    let mut scores = vec![Score::default(); contestants.len()];
    for turn in 0..=options.count(turns, 1) {
        for ((contestant, lanes), score) in contestants.iter().zip(&mut lanes).zip(&mut scores) {
            let (clock, began) = (CpuClock::start(contestant.threads), Instant::now());
            let reviews: usize = thread::scope(|scope| {
                let runs: Vec<_> = lanes.iter_mut().map(|lane| scope.spawn(move || lane.run(began + TURN))).collect();
                runs.into_iter().map(|run| run.join().unwrap()).sum()
            });
            if turn > 0 {
                score.reviews += reviews;
                score.seconds += began.elapsed().as_secs_f64();
                score.microseconds += clock.microseconds();
            }
        }
    }
    scores
}
