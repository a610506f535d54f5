//! The flags of `orderly serve`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::admission::webhook_config::Address;
use crate::api::keys;
use crate::drain::decide::TeardownMode;
use crate::util::{duration, text};

#[derive(Debug, clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Options {
    /// Where to serve admission reviews, over HTTPS
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8443")]
    pub listen: SocketAddr,
    /// Where to serve /livez, /readyz and /metrics, over HTTP
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8080")]
    pub admin_listen: SocketAddr,
    /// From the `--namespace` that all commands share.
    #[arg(skip)]
    pub namespace: String,
    /// Outside a cluster: the address under which the API server reaches this server
    #[arg(long, value_parser = url)]
    pub url: Option<http::Uri>,
    /// Inside a cluster: the Service through which the API server reaches this server
    #[arg(long, value_name = "NAME", default_value = keys::ORDERLY, value_parser = name)]
    pub service: String,
    /// That Service's port
    #[arg(long, value_name = "PORT", default_value_t = 443)]
    pub service_port: u16,
    /// Which namespaces are drained before they are deleted
    #[arg(long, value_name = "REACH", default_value = "all")]
    pub teardown: TeardownMode,
    /// Drain Helm releases, and hold what a terminating object needs, in the namespaces that --teardown reaches
    #[arg(long, value_name = "SWITCH", default_value = "on")]
    pub uninstalls: Switch,
    /// Impersonate the requester where other admission may judge a DELETE. With false, such a namespace or release is not drained
    #[arg(long, value_name = "BOOL", default_value_t = true, default_missing_value = "true", num_args = 0..=1, action = clap::ArgAction::Set)]
    pub impersonate: bool,
    /// For a trial: treat every rule as Report, drain nothing, and register no mutating webhook
    #[arg(long)]
    pub read_only: bool,
    /// Refuse reviews that have side effects, such as the start of a drain, from these networks. Separate several with commas
    #[arg(long, value_name = "CIDR", value_delimiter = ',')]
    pub refuse_from: Vec<ipnet::IpNet>,
    /// Serve this PEM certificate chain instead of a self-managed one. It is reloaded when it changes
    #[arg(long, value_name = "FILE", requires_all = ["tls_key", "tls_ca"])]
    pub tls_cert: Option<PathBuf>,
    /// The PEM private key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// The PEM CA certificates with which the API server verifies --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_ca: Option<PathBuf>,
    /// Accept only callers with a client certificate from these PEM CAs. Read at start
    #[arg(long, value_name = "FILE")]
    pub client_ca: Option<PathBuf>,
    /// How long a self-managed certificate is valid. It is replaced after half of that
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = at_least::<10>)]
    pub cert_lifetime: Duration,
    /// How often the secret path is replaced
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = at_least::<2>)]
    pub path_rotation: Duration,
    /// How long the other replicas wait for a leader that has stopped renewing its Lease
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = at_least::<2>)]
    pub lease_duration: Duration,
    /// How long to keep serving after SIGTERM, while the Service stops sending calls
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = at_least::<0>)]
    pub shutdown_delay: Duration,
    /// The most room that the copies of collect.saveFor may take, in MiB
    #[arg(long, value_name = "MIB", default_value = "64", value_parser = clap::value_parser!(u16).range(1..))]
    pub saved_limit: u16,
    /// Take the kinds that Orderly may not list to use nothing. Otherwise no rule deletes what they could name
    #[arg(long)]
    pub skip_forbidden_kinds: bool,
    /// At start, bring Orderly's CRDs up to this version
    #[arg(long)]
    pub upgrade_crds: bool,
    /// The form of the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "json")]
    pub log_format: LogFormat,
    /// The least severe level to log: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Switch {
    On,
    Off,
}

impl Options {
    pub fn teardown_mode(&self) -> TeardownMode {
        if self.read_only && self.teardown.drains() { TeardownMode::Observe } else { self.teardown }
    }

    pub fn uninstalls_mode(&self) -> TeardownMode {
        if self.uninstalls == Switch::On { self.teardown_mode() } else { TeardownMode::Off }
    }

    pub fn address(&self) -> Address {
        let (namespace, name) = (self.namespace.clone(), self.service.clone());
        match &self.url {
            Some(url) => Address::Url(url.to_string().trim_end_matches('/').to_owned()),
            None => Address::Service { namespace, name, port: self.service_port },
        }
    }

    /// The name that the API server expects in the certificate.
    pub fn host(&self) -> String {
        let from_url = self.url.as_ref().and_then(http::Uri::host).map(|host| host.trim_matches(['[', ']']).to_owned());
        from_url.unwrap_or_else(|| format!("{}.{}.svc", self.service, self.namespace))
    }
}

fn name(text: &str) -> Result<String, &'static str> {
    let why = "must be at most 63 lower-case letters, digits and '-'";
    text::is_namespace_name(text).then(|| text.to_owned()).ok_or(why)
}

fn url(text: &str) -> Result<http::Uri, &'static str> {
    let is_bare = |url: &http::Uri| {
        url.scheme_str() == Some("https") && url.path() == "/" && url.query().is_none() && !text.contains(['@', '#'])
    };
    text.parse().ok().filter(is_bare).ok_or("must be https://HOST or https://HOST:PORT")
}

fn at_least<const SECONDS: u64>(text: &str) -> Result<Duration, String> {
    let given = duration::parse(text)?;
    (given.as_secs() >= SECONDS).then_some(given).ok_or(format!("must be at least {SECONDS}s"))
}
