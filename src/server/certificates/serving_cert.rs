//! A certificate, its key and its CAs, checked against each other.

use std::sync::Arc;

use ::pem::{EncodeConfig, LineEnding, Pem};
use anyhow::{Context, ensure};
use jiff::Timestamp;
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;

use crate::k8s::crypto;
use crate::util::pem;

/// DER certificates.
#[derive(Clone, Default)]
pub struct Bundle(pub Vec<Vec<u8>>);

#[derive(Clone)]
pub struct ServingCert {
    pub pair: Arc<CertifiedKey>,
    pub expires: Timestamp,
    pub bundle: Bundle,
}

impl Bundle {
    pub fn parse(pem: &[u8]) -> anyhow::Result<Self> {
        let certificates = pem::certificates(pem).filter(|found| found.iter().all(|der| expiry(der).is_some()));
        certificates.map(Self).context("it holds no whole PEM certificate")
    }

    pub fn to_pem(&self) -> String {
        let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
        self.0.iter().map(|der| ::pem::encode_config(&Pem::new("CERTIFICATE", der.clone()), config)).collect()
    }

    pub fn roots(&self) -> Arc<RootCertStore> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(self.0.iter().map(|der| der.as_slice().into()));
        Arc::new(store)
    }
}

impl ServingCert {
    /// Refuses whatever the API server would: files caught halfway through an update often do not belong together.
    pub fn parse(cert: &[u8], key: &[u8], ca: &[u8], host: &str) -> anyhow::Result<Self> {
        let chain: Vec<CertificateDer<'static>> =
            Bundle::parse(cert).context("the certificate")?.0.into_iter().map(Into::into).collect();
        let bundle = Bundle::parse(ca).context("the CA")?;
        let key = pem::private_key(key).context("the key: it holds no PEM private key")?;
        let expires = expiry(&chain[0]).unwrap_or_default();
        ensure!(expires > Timestamp::now(), "the certificate expired at {expires}");
        // A self-signed certificate may stand as its own CA, which Go accepts and rustls' verifier does not.
        if !bundle.0.iter().any(|ca| **ca == *chain[0]) {
            let verifier = WebPkiServerVerifier::builder_with_provider(bundle.roots(), crypto()).build()?;
            let verified =
                verifier.verify_server_cert(&chain[0], &chain[1..], &ServerName::try_from(host)?, &[], UnixTime::now());
            verified.with_context(|| format!("the certificate is not valid for {host} under this CA"))?;
        }
        let pair =
            CertifiedKey::from_der(chain, key, &crypto()).context("the key does not belong to the certificate")?;
        Ok(Self { pair: Arc::new(pair), expires, bundle })
    }
}

pub fn expiry(der: &[u8]) -> Option<Timestamp> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    Some(Timestamp::from_second(certificate.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX))
}
