//! One `orderly serve` process, and direct access to it.

use std::ops::Deref;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    api::Api,
    http::{Http, Reply},
    object::{Manifest, Object, merged},
    pki::Identity,
    port::Port,
    process::{Output, Process, Signal},
    sandbox::unique,
};

/// An `AdmissionReview` of a CREATE by the administrator, with these fields merged into its request.
pub fn review(request: impl Manifest) -> Value {
    let base = json!({
        "uid": unique("review"),
        "kind": {"group": "", "version": "v1", "kind": "Secret"},
        "resource": {"group": "", "version": "v1", "resource": "secrets"},
        "operation": "CREATE",
        "userInfo": {"username": "admin", "groups": ["system:masters", "system:authenticated"]},
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": merged(base, request)})
}

/// Dereferences to its [`Process`], for `kill`, `signal` and `is_running`.
pub struct Replica {
    /// Its Pod name, with which its identity in the Lease begins.
    pub name: String,
    pub(crate) process: Process,
    pub https: Port,
    pub admin: Port,
    pub(crate) api: Api,
}

impl Replica {
    pub fn log(&self) -> String {
        self.process.stderr()
    }

    /// How often it has failed to write the webhook configurations. No metric counts this.
    pub fn failed_registrations(&self) -> usize {
        self.log().matches("cannot register the webhooks").count()
    }

    /// A GET on the admin port: `/livez`, `/readyz` or `/metrics`.
    pub fn admin_get(&self, path: &str) -> Reply {
        Http::plain().get(&format!("http://{}{path}", self.admin))
    }

    #[track_caller]
    pub fn wait_ready(&self) {
        self.wait_until("Orderly is ready", || self.admin_get("/readyz").check());
    }

    /// The sum of a metric's samples that carry all these labels:
    /// `metric("orderly_reviews_total", "route=own,outcome=patched")`.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &str) -> f64 {
        let page = self.admin_get("/metrics");
        page.ok();
        let wanted: Vec<_> = labels.split_terminator(',').map(|label| label.replacen('=', "=\"", 1) + "\"").collect();
        let sample = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let mut parts = series.split(['{', ',', '}']);
            let matches =
                parts.next() == Some(name) && wanted.iter().all(|label| parts.clone().any(|part| part == label));
            matches.then(|| value.parse::<f64>().unwrap())
        };
        page.text.lines().filter_map(sample).sum()
    }

    /// The same for a counter or a count, as an integer.
    #[track_caller]
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
    pub fn count(&self, name: &str, labels: &str) -> u64 {
        self.metric(name, labels) as u64
    }

    /// A client that trusts what the API server is told to trust, and may show a certificate.
    #[track_caller]
    pub fn client(&self, identity: Option<&Identity>) -> Http {
        let configuration = self.api.get("mutatingwebhookconfiguration/orderly");
        let ca = BASE64_STANDARD.decode(configuration.text("/webhooks/0/clientConfig/caBundle")).unwrap();
        Http::tls(&String::from_utf8(ca).unwrap(), "orderly.orderly-system.svc", identity)
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.https)
    }

    /// Posts straight to the webhook port, as any Pod could.
    #[track_caller]
    pub fn post(&self, path: &str, body: impl Into<Vec<u8>>) -> Reply {
        self.client(None).post(&self.url(path), body)
    }

    /// Sends SIGTERM, and waits for the end.
    #[track_caller]
    pub fn terminate(&self) -> Output {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub fn pause(&self) {
        self.signal(Signal::STOP);
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }
}

impl Deref for Replica {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
