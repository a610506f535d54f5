//! OPA, making the same injection from an optimized bundle.

use super::{
    stage::RIVAL_NAME,
    wire::{Endpoint, METADATA},
};
use crate::support::*;

/// The API that takes the review as the input and returns the bare document.
pub const PATH: &str = "/v0/data/bench/main";

/// Trades memory for the time that Go spends collecting it.
pub const FAST: &[(&str, &str)] = &[("GOGC", "400")];

#[derive(Clone, Copy, PartialEq)]
pub enum LookUp {
    /// Takes the Pod from the request, on trust.
    None,
    /// Trusts the API server through the environment, the only way in which `http.send` keeps its connection.
    KeptAlive,
    /// Gives `http.send` the CA, as policies usually do. Each look-up then makes a TLS handshake.
    Reconnecting,
}

pub struct Opa {
    pub process: Process,
    pub endpoint: Endpoint,
    _port: Port,
}

impl Opa {
    pub fn start(api: &Api, authority: &Authority, look_up: LookUp, tuning: &[(&str, &str)]) -> Self {
        let trust = match look_up {
            LookUp::Reconnecting => json!({"tls_ca_cert": api.ca()}),
            _ => json!({"tls_use_system_certs": false}),
        };
        let headers = json!({"Authorization": format!("Bearer {}", api.token()), "Accept": METADATA});
        let policy = include_str!("policy.rego")
            .replace("CONFIRMED", if look_up == LookUp::None { "" } else { "is_present" })
            .replace("API_SERVER", &json!(api.url()).to_string())
            .replace("TRUST", &trust.to_string())
            .replace("HEADERS", &headers.to_string());
        let (dir, identity) = (scratch_dir(), authority.issue(&[RIVAL_NAME]));
        for (name, content) in
            [("policy.rego", &*policy), ("tls.crt", &identity.cert), ("tls.key", &identity.key), ("ca.crt", api.ca())]
        {
            std::fs::write(dir.join(name), content).unwrap();
        }
        tool(Tool::Opa, "build --optimize=2 --entrypoint=bench/main policy.rego").dir(&dir).ok();

        let port = Port::claim();
        let run =
            tool(Tool::Opa, "run --server --skip-version-check --log-level=error --optimize-store-for-read-speed")
                .line(format!(
                    "--addr={port} --tls-cert-file=tls.crt --tls-private-key-file=tls.key --bundle bundle.tar.gz"
                ))
                .env("SSL_CERT_FILE", dir.join("ca.crt"))
                .dir(&dir);
        let process = tuning.iter().fold(run, |run, (name, value)| run.env(name, value)).spawn();
        let http = Http::tls(&authority.pem(), RIVAL_NAME, None);
        process.wait_until("OPA is healthy", || http.get(&format!("https://{port}/health")).check());
        Self { process, endpoint: Endpoint::new(port.address(), RIVAL_NAME, &authority.pem()), _port: port }
    }
}
