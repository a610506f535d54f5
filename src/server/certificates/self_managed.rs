//! Certificates that Orderly makes itself, and keeps in a Secret that its replicas share.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use time::OffsetDateTime;
use tokio::sync::watch;

use super::Trust;
use super::renewal::{Held, Renewal, renewal};
use super::serving_cert::{Bundle, ServingCert, expiry};
use crate::api::keys;
use crate::k8s::Cluster;
use crate::runtime::{random_hex, tasks};
use crate::server::options::Options;
use crate::server::shared_secret::{Fields, SharedSecret};

const CA: &str = "ca.crt";
const SERVED: [&str; 2] = ["tls.crt", "tls.key"];
const STAGED: [&str; 2] = ["next.crt", "next.key"];

/// For API servers whose clocks are behind.
const BACKDATING: Duration = Duration::from_hours(1);

struct Renewer {
    secret: SharedSecret,
    host: String,
    lifetime: Duration,
    trust: Trust,
    /// Since when the API server has trusted the staged pair's CA.
    trusted_since: Option<Instant>,
}

pub async fn start(cluster: &Cluster, options: &Options, trust: Trust) -> anyhow::Result<watch::Receiver<ServingCert>> {
    let secret = SharedSecret::open(cluster, &options.namespace, keys::CERTIFICATE_SECRET).await?;
    let mut renewer =
        Renewer { secret, host: options.host(), lifetime: options.cert_lifetime, trust, trusted_since: None };
    let (sender, certs) = watch::channel(renewer.reconcile(true).await?);
    tasks::spawn("certificate renewal", async move {
        let tick = (renewer.lifetime / 50).min(Duration::from_mins(1));
        loop {
            let tended = async {
                renewer.secret.wait(tick).await?;
                renewer.reconcile(false).await
            };
            match tended.await {
                Ok(new) => drop(sender.send_if_modified(|known| {
                    let old = std::mem::replace(known, new);
                    old.pair.cert != known.pair.cert || old.bundle.0 != known.bundle.0
                })),
                Err(error) => {
                    tracing::warn!(error = format!("{error:#}"), "cannot renew the certificate");
                    tokio::time::sleep(tick.min(Duration::from_secs(5))).await;
                }
            }
        }
    });
    Ok(certs)
}

impl Renewer {
    fn load(&self, fields: &Fields, [cert, key]: [&str; 2]) -> anyhow::Result<ServingCert> {
        let field = |name: &str| fields.get(name).map_or(&[][..], String::as_bytes);
        ServingCert::parse(field(cert), field(key), field(CA), &self.host)
    }

    async fn reconcile(&mut self, is_starting: bool) -> anyhow::Result<ServingCert> {
        let (mut fields, now) = (self.secret.fields(), Timestamp::now());
        let step = match self.load(&fields, SERVED) {
            Ok(served) => {
                let staged = self.load(&fields, STAGED).ok();
                let is_trusted = staged.as_ref().is_some_and(|staged| self.trust.covers(&staged.bundle));
                self.trusted_since = is_trusted.then(|| self.trusted_since.unwrap_or_else(Instant::now));
                let next_trusted_for =
                    staged.map(|_| self.trusted_since.map_or(Duration::ZERO, |since| since.elapsed()));
                match renewal(&Held { expires: served.expires, next_trusted_for }, self.lifetime, now) {
                    Renewal::Keep => return Ok(served),
                    step => step,
                }
            }
            // An unexpired pair for another host belongs to a newer replica. Replacing it would start a tug of war.
            Err(error) if !is_starting && is_unexpired(fields.get(SERVED[0]), now) => return Err(error),
            Err(_) => Renewal::Replace,
        };
        let staged = STAGED.map(|name| fields.remove(name).unwrap_or_default());
        let (names, pair) = match step {
            Renewal::Promote => (SERVED, staged),
            Renewal::Stage => (STAGED, self.issue(&mut fields, now)?),
            Renewal::Replace | Renewal::Keep => (SERVED, self.issue(&mut fields, now)?),
        };
        fields.extend(names.map(str::to_owned).into_iter().zip(pair));
        self.secret.store(&fields, None).await?;
        self.trusted_since = None;
        tracing::info!(?step, "renewing the certificate");
        self.load(&self.secret.fields(), SERVED)
    }

    /// Makes a CA, adds it to the bundle, and gives the one pair that it will ever sign.
    fn issue(&self, fields: &mut Fields, now: Timestamp) -> anyhow::Result<[String; 2]> {
        let start = OffsetDateTime::from_unix_timestamp(now.as_second())?;
        // rcgen's own default runs from 1975 to 4096.
        let params = |name: String, hosts: Vec<String>| -> anyhow::Result<CertificateParams> {
            let mut params = CertificateParams::new(hosts)?;
            (params.not_before, params.not_after) = (start - BACKDATING, start + self.lifetime);
            params.distinguished_name.push(DnType::CommonName, name);
            Ok(params)
        };
        let mut authority = params(format!("orderly-ca-{}", random_hex(4)?), Vec::new())?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let mut leaf = params(keys::ORDERLY.to_owned(), vec![self.host.clone()])?;
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate = leaf.signed_by(&key, &authority)?;

        let mut bundle = fields.get(CA).and_then(|pem| Bundle::parse(pem.as_bytes()).ok()).unwrap_or_default();
        bundle.0.retain(|ca| expiry(ca).is_some_and(|expires| expires > now));
        bundle.0.push(authority.der().to_vec());
        fields.insert(CA.to_owned(), bundle.to_pem());
        Ok([certificate.pem(), key.serialize_pem()])
    }
}

fn is_unexpired(pem: Option<&String>, now: Timestamp) -> bool {
    pem.and_then(|pem| expiry(Bundle::parse(pem.as_bytes()).ok()?.0.first()?)).is_some_and(|expires| expires > now)
}
