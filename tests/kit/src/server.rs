//! A scriptable loopback server: an external owner, another webhook, a download site.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::ServerConfig;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    task::{JoinHandle, JoinSet, spawn_blocking},
};
use tokio_rustls::TlsAcceptor;

use crate::{
    http::RUNTIME,
    pki::{Authority, provider},
    port::Port,
};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query, as sent.
    pub path: String,
    pub headers: http::HeaderMap,
    pub body: Bytes,
}

impl Request {
    /// The header's value, or "".
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Answers this admission review: `json!({"allowed": true})`.
    pub fn admit(&self, mut response: Value) -> Response {
        response["uid"] = self.json()["request"]["uid"].take();
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        Response::json(200, &review)
    }
}

pub struct Response(http::Response<Full<Bytes>>);

impl Response {
    pub fn new(code: u16, body: impl Into<Vec<u8>>) -> Self {
        Self(http::Response::builder().status(code).body(Full::from(body.into())).unwrap())
    }

    pub fn json(code: u16, body: &Value) -> Self {
        Self::new(code, body.to_string()).header("content-type", "application/json")
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.0.headers_mut().append(name, value.parse().unwrap());
        self
    }
}

type Handler = Arc<dyn Fn(&Request) -> Response + Send + Sync>;

struct Script {
    handler: Mutex<Handler>,
    requests: Mutex<Vec<Request>>,
}

/// Serves until dropped. Handlers may block.
pub struct Server {
    /// With no trailing slash.
    pub url: String,
    /// The CA of an HTTPS server, in PEM.
    pub ca: String,
    script: Arc<Script>,
    task: JoinHandle<()>,
    _port: Port,
}

impl Server {
    pub fn http(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::start(Arc::new(handler), None, String::new())
    }

    pub fn https(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let authority = Authority::generate();
        let (chain, key) = authority.issue(&["localhost", "127.0.0.1"]).der();
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap();
        Self::start(Arc::new(handler), Some(Arc::new(config).into()), authority.pem())
    }

    fn start(handler: Handler, tls: Option<TlsAcceptor>, ca: String) -> Self {
        let port = Port::claim();
        let url = format!("{}://{port}", if tls.is_some() { "https" } else { "http" });
        let script = Arc::new(Script { handler: Mutex::new(handler), requests: Mutex::default() });
        let listener = RUNTIME.block_on(TcpListener::bind(port.address())).unwrap();
        let task = RUNTIME.spawn(accept(listener, tls, script.clone()));
        Self { url, ca, script, task, _port: port }
    }

    /// Replaces the handler.
    pub fn answer(&self, handler: impl Fn(&Request) -> Response + Send + Sync + 'static) {
        *self.script.handler.lock() = Arc::new(handler);
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<Request> {
        self.script.requests.lock().clone()
    }

    /// Closes the port and every connection. The port stays reserved, so it refuses from now on.
    pub fn stop(&self) {
        self.task.abort();
    }

    /// The `clientConfig` of a webhook entry that calls this server.
    pub fn client_config(&self) -> Value {
        json!({"url": self.url, "caBundle": BASE64_STANDARD.encode(&self.ca)})
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, script: Arc<Script>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let (tls, script) = (tls.clone(), script.clone());
        connections.spawn(async move {
            match tls {
                Some(tls) => serve(tls.accept(stream).await.ok()?, script).await,
                None => serve(stream, script).await,
            }
        });
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, script: Arc<Script>) -> Option<()> {
    let service = service_fn(|request| respond(request, script.clone()));
    http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok()
}

async fn respond(request: http::Request<Incoming>, script: Arc<Script>) -> anyhow::Result<http::Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let request = Request {
        method: head.method.to_string(),
        path: head.uri.to_string(),
        headers: head.headers,
        body: body.collect().await?.to_bytes(),
    };
    script.requests.lock().push(request.clone());
    let handler = script.handler.lock().clone();
    Ok(spawn_blocking(move || handler(&request)).await?.0)
}
