//! A blocking HTTP(S) client.

use std::{fmt, sync::LazyLock, time::Duration};

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::{BodyExt, Full};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tokio::runtime::{Builder, Handle};

use crate::pki::{Identity, certificates, provider};

/// Longer than the API server's own limit on a request.
const TIMEOUT: Duration = Duration::from_secs(70);

/// Drives every socket of the harness, so that connections outlive the test that opened them.
/// No pool: Cargo would then build that feature of tokio into the server under test as well.
pub static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

#[derive(Clone)]
pub struct Http(Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

impl Http {
    pub fn plain() -> Self {
        Self::tls("", "localhost", None)
    }

    /// Trusts `ca` alone, and expects a certificate for `server_name` whatever the URL says.
    pub fn tls(ca: &str, server_name: &str, identity: Option<&Identity>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(ca));
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let config = match identity.map(Identity::der) {
            Some((chain, key)) => config.with_client_auth_cert(chain, key).unwrap(),
            None => config.with_no_client_auth(),
        };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let name = FixedServerNameResolver::new(server_name.to_owned().try_into().unwrap());
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(config)
            .https_or_http()
            .with_server_name_resolver(name)
            .enable_http1()
            .wrap_connector(tcp);
        Self(Client::builder(TokioExecutor::new()).build(connector))
    }

    pub fn get(&self, url: &str) -> Reply {
        self.send("GET", url, &[], Vec::new())
    }

    pub fn post(&self, url: &str, json: impl Into<Vec<u8>>) -> Reply {
        self.send("POST", url, &[("content-type", "application/json")], json.into())
    }

    pub fn send(&self, method: &str, url: &str, headers: &[(&str, &str)], body: Vec<u8>) -> Reply {
        RUNTIME.block_on(self.call(method, url, headers, body))
    }

    /// Nothing is sent until this is polled, and dropping it hangs up.
    pub(crate) fn call(
        &self,
        method: &str,
        url: &str,
        headers: &[(&str, &str)],
        body: Vec<u8>,
    ) -> impl Future<Output = Reply> + use<> {
        let mut request = http::Request::builder().method(method).uri(url);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let (http, request, line) = (self.clone(), request.body(Full::from(body)).unwrap(), format!("{method} {url}"));
        async move {
            let exchanged = http.exchange(request, TIMEOUT).await;
            let (code, headers, text) = exchanged.unwrap_or_else(|error| (0, HeaderMap::new(), format!("{error:#}")));
            Reply { request: line, code, headers, text }
        }
    }

    /// Sends a request, and leaves the body to be read as it comes.
    pub async fn stream(
        &self,
        request: http::Request<Full<Bytes>>,
    ) -> anyhow::Result<http::Response<hyper::body::Incoming>> {
        Ok(self.0.request(request).await?)
    }

    pub(crate) async fn exchange(
        &self,
        request: http::Request<Full<Bytes>>,
        timeout: Duration,
    ) -> anyhow::Result<(u16, HeaderMap, String)> {
        let exchange = async {
            let (head, body) = self.0.request(request).await?.into_parts();
            let text = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
            Ok((head.status.as_u16(), head.headers, text))
        };
        tokio::time::timeout(timeout, exchange).await?
    }
}

/// An HTTP response. Displays in full, for assertion messages.
#[must_use = "the request may have been refused"]
pub struct Reply {
    request: String,
    /// 0 if no response came; `text` then says why.
    pub code: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// The message of a Kubernetes `Status`, or else the whole body.
    pub fn message(&self) -> String {
        self.json()["message"].as_str().unwrap_or(&self.text).to_owned()
    }

    /// The text of each `Warning` header.
    pub fn warnings(&self) -> Vec<String> {
        let text = |header: &http::HeaderValue| {
            let header = String::from_utf8_lossy(header.as_bytes());
            let quoted = header.trim_start_matches("299 - ");
            serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned())
        };
        self.headers.get_all("warning").iter().map(text).collect()
    }

    /// The body on success, else the message.
    pub fn result(&self) -> Result<Value, String> {
        if self.is_ok() { Ok(self.json()) } else { Err(self.message()) }
    }

    /// Success, or the message: what an operator's cleanup returns.
    pub fn check(&self) -> Result<(), String> {
        self.result().map(drop)
    }

    /// Asserts success, and returns the body.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(self.is_ok(), "{self}");
        self.json()
    }

    /// Asserts that one of Orderly's webhooks refused with this status code, and returns its own words.
    #[track_caller]
    pub fn denied(&self, code: u16) -> String {
        let message = self.refused(code, "");
        // The API server quotes the webhook's name first.
        let webhook = message.split('"').nth(1).unwrap_or_default();
        assert!(webhook.ends_with(".orderly.dev") && !webhook.ends_with(".test.orderly.dev"), "{self}");
        message.split_once(": ").expect("a reason").1.to_owned()
    }

    /// Asserts that the CRD's schema refused this field, or one inside it.
    #[track_caller]
    pub fn invalid(&self, field: &str) {
        let status = self.json();
        let is_named = status["details"]["causes"][0]["field"].as_str().is_some_and(|named| named.starts_with(field));
        assert!(self.code == 422 && status["reason"] == "Invalid" && is_named, "expected {field} from {self}");
    }

    /// Asserts this status code and this text in the message, and returns the message.
    #[track_caller]
    pub fn refused(&self, code: u16, text: &str) -> String {
        let message = self.message();
        assert!(self.code == code && message.contains(text), "expected {code} and {text:?} from {self}");
        message
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {}", self.request, self.code, self.text)
    }
}
