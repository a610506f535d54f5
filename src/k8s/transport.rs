//! Makes clients that share credentials and TLS settings, but no connection.
//!
//! kube's own builder logs in again for each client, and takes no verifier of certificates.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use data_encoding::BASE64;
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Request, Uri};
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::middleware::{AuthLayer, BaseUriLayer, ExtraHeadersLayer};
use kube::client::{Body, ConfigExt};
use percent_encoding::percent_decode_str;
use rustls::pki_types::ServerName;
use tower::{BoxError, Service, ServiceBuilder};

use super::credentials::Token;
use super::kubeconfig::Choice;
use super::trust::Authorities;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A quiet watch would not notice that its peer has gone, and load balancers drop quiet connections.
const KEEPALIVE: Duration = Duration::from_secs(30);

pub struct Transport {
    base_uri: BaseUriLayer,
    headers: ExtraHeadersLayer,
    token: Option<Token>,
    /// Credentials that `token` leaves to kube.
    other_auth: Option<AuthLayer>,
    tls: rustls::ClientConfig,
    server_name: Option<ServerName<'static>>,
    proxy: Option<Uri>,
    write_timeout: Option<Duration>,
    namespace: String,
}

impl Transport {
    /// Logs in, if that takes a plugin.
    pub fn new(mut config: kube::Config, choice: &Choice) -> Result<Self> {
        let token = Token::take(&mut config.auth_info, choice)?;
        let other_auth = config.auth_layer()?;
        // Or kube would ask the provider again, for a certificate.
        config.auth_info.auth_provider = None;
        let mut tls = config.rustls_client_config()?;
        // In a Pod, kube's verifier stays: it follows the authority's file as that changes.
        if let Some(roots) = config.root_cert.take()
            && config.root_cert_file.is_none()
            && !config.accept_invalid_certs
        {
            tls.dangerous().set_certificate_verifier(Arc::new(Authorities::new(roots)?));
        }
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("orderly/", env!("CARGO_PKG_VERSION")))));
        Ok(Self {
            base_uri: config.base_uri_layer(),
            headers: config.extra_headers_layer()?,
            token,
            other_auth,
            tls,
            server_name: config.tls_server_name.map(ServerName::try_from).transpose()?,
            proxy: config.proxy_url,
            write_timeout: config.write_timeout,
            namespace: config.default_namespace,
        })
    }

    /// It reads no file and runs no program.
    pub fn client(&self) -> Result<kube::Client> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        tcp.set_keepalive_retries(Some(3));
        let Some(proxy) = &self.proxy else { return Ok(self.client_over(tcp)) };
        Ok(match proxy.scheme_str() {
            Some("socks5" | "socks5h") => self.client_over(SocksV5::new(proxy.clone(), tcp)),
            Some("http" | "https") => {
                let mut tunnel = Tunnel::new(proxy.clone(), self.with_tls(tcp));
                if let Some((login, _)) = proxy.authority().and_then(|authority| authority.as_str().rsplit_once('@')) {
                    let login = BASE64.encode(&percent_decode_str(login).collect::<Vec<u8>>());
                    tunnel = tunnel.with_auth(format!("Basic {login}").try_into()?);
                }
                self.client_over(tunnel)
            }
            _ => bail!("the proxy's URL must begin with http://, https:// or socks5://"),
        })
    }

    /// An `http` URL passes through as it is.
    fn with_tls<C>(&self, connector: C) -> HttpsConnector<C> {
        let mut builder = HttpsConnectorBuilder::new().with_tls_config(self.tls.clone()).https_or_http();
        if let Some(name) = &self.server_name {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        builder.enable_http1().wrap_connector(connector)
    }

    fn client_over<C>(&self, connector: C) -> kube::Client
    where
        C: Service<Uri, Future: Send, Error: Into<BoxError>> + Clone + Send + Sync + 'static,
        C::Response: Connection + Read + Write + Send + Unpin,
    {
        let mut connector = TimeoutConnector::new(self.with_tls(connector));
        connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        connector.set_write_timeout(self.write_timeout);
        let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build::<_, Body>(connector);
        let authorize = self.token.clone().map(|token| {
            tower::filter::AsyncFilterLayer::new(move |mut request: Request<Body>| {
                let header = token.clone().header();
                async move {
                    request.headers_mut().insert(AUTHORIZATION, header.await?);
                    Ok::<_, BoxError>(request)
                }
            })
        });
        let service = ServiceBuilder::new()
            .layer(&self.base_uri)
            .option_layer(self.other_auth.as_ref())
            .option_layer(authorize)
            .layer(&self.headers)
            .map_err(BoxError::from)
            .service(http);
        kube::Client::new(service, &self.namespace)
    }
}
