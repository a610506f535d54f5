//! Owners outside the cluster.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, StatusCode};
use http_body_util::Empty;
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;

use super::OwnerLookup;
use crate::api::error::root_cause;
use crate::api::rule::SecretKeyRef;
use crate::k8s::kinds::SECRETS;
use crate::ownership::decide::{ExternalService, OwnerState};

const TIMEOUT: Duration = Duration::from_secs(5);

/// It follows no redirects: a login page's 200 must not be taken for the owner's.
type Client = hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, Empty<Bytes>>;

/// By the certificates that they trust.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<Vec<Vec<u8>>, Client>>);

impl Clients {
    fn trusting(&self, roots: &[Vec<u8>]) -> Result<Client, String> {
        if let Some(client) = self.0.lock().get(roots) {
            return Ok(client.clone());
        }
        let config =
            rustls::ClientConfig::builder_with_provider(crate::k8s::crypto()).with_safe_default_protocol_versions();
        let config = config.map_err(|error| error.to_string())?;
        let mut store = rustls::RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().map(|der| der.as_slice().into()));
        let system = roots.is_empty().then(|| config.clone().with_native_roots().ok()).flatten();
        let config = system.unwrap_or_else(|| config.with_root_certificates(store)).with_no_client_auth();
        let connector = HttpsConnectorBuilder::new().with_tls_config(config).https_or_http().enable_http1().build();
        let client = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(connector);
        self.0.lock().insert(roots.to_vec(), client.clone());
        Ok(client)
    }
}

impl OwnerLookup {
    pub(super) async fn external(&self, url: &str, service: &ExternalService) -> OwnerState {
        self.ask_service(url, service).await.unwrap_or_else(|why| OwnerState::unknown(&why))
    }

    async fn ask_service(&self, url: &str, service: &ExternalService) -> Result<OwnerState, String> {
        let client = self.shared.clients.trusting(&service.roots)?;
        let token = match &service.token {
            Some(token) => Some(self.bearer(token).await?),
            None => None,
        };
        let get = |url| status_of(&client, url, token.as_ref());
        let says_gone = |status: StatusCode| status == StatusCode::NOT_FOUND || status == StatusCode::GONE;
        let mut status = get(url).await?;
        if says_gone(status) {
            // A proxy or a wrong token can give 404 for everything. Asking again rules out an outage that ended between the two.
            let canary = get(&service.canary_url).await?;
            if !canary.is_success() {
                return Err(format!("it answered {status}, but the canary answered {canary}"));
            }
            status = get(url).await?;
        }
        match status {
            _ if status.is_success() => Ok(OwnerState::present(url)),
            _ if says_gone(status) => Ok(OwnerState::Absent),
            _ => Err(format!("it answered {status}")),
        }
    }

    async fn bearer(&self, token: &SecretKeyRef) -> Result<HeaderValue, String> {
        let secret = self.cluster.get::<Secret>(SECRETS.at(&self.own_namespace, &token.name)).await;
        let secret = secret.map_err(|error| format!("its token cannot be read: {error}"))?;
        let value = secret.and_then(|secret| secret.data?.remove(&token.key));
        let value = value.and_then(|value| HeaderValue::from_bytes(&[b"Bearer ", value.0.trim_ascii()].concat()).ok());
        let mut value = value.ok_or_else(|| {
            format!("Secret {}/{} has no token under the key {}", self.own_namespace, token.name, token.key)
        })?;
        value.set_sensitive(true);
        Ok(value)
    }
}

async fn status_of(client: &Client, url: &str, token: Option<&HeaderValue>) -> Result<StatusCode, String> {
    let request =
        http::Request::get(url).header(ACCEPT, "application/json").header(USER_AGENT, "orderly").body(Empty::new());
    let mut request = request.map_err(|_| "its URL is not valid")?;
    request.headers_mut().extend(token.map(|token| (AUTHORIZATION, token.clone())));
    let response =
        tokio::time::timeout(TIMEOUT, client.request(request)).await.map_err(|_| "it did not answer in time")?;
    Ok(response.map_err(|error| root_cause(&error))?.status())
}
