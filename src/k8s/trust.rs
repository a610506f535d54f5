//! Which certificates of the API server are accepted.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::crypto;

/// Accepts what the authorities have signed and, as kubectl does, a certificate that is itself one of them.
/// rustls refuses that if it is marked as a CA, as `openssl req -x509` marks it.
#[derive(Debug)]
pub struct Authorities {
    certificates: Vec<Vec<u8>>,
    usual: Arc<WebPkiServerVerifier>,
}

impl Authorities {
    pub fn new(certificates: Vec<Vec<u8>>) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        certificates.iter().try_for_each(|der| roots.add(der.as_slice().into()))?;
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto()).build();
        Ok(Self { certificates, usual: usual.map_err(|_| anyhow::anyhow!("its authority holds no PEM certificate"))? })
    }
}

/// All that is asked of any server's certificate, but for its issuer.
fn verify_alone(der: &CertificateDer<'_>, name: &ServerName<'_>, now: UnixTime) -> Result<(), Error> {
    verify_server_name(&ParsedCertificate::try_from(der)?, name)?;
    let (_, certificate) = x509_parser::parse_x509_certificate(der).map_err(|_| CertificateError::BadEncoding)?;
    let purposes = certificate.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
    let (validity, now) = (certificate.validity(), i64::try_from(now.as_secs()).unwrap_or(i64::MAX));
    if now < validity.not_before.timestamp() {
        Err(CertificateError::NotValidYet.into())
    } else if now > validity.not_after.timestamp() {
        Err(CertificateError::Expired.into())
    } else if purposes.is_some_and(|purposes| !purposes.value.server_auth) {
        Err(CertificateError::InvalidPurpose.into())
    } else {
        Ok(())
    }
}

impl ServerCertVerifier for Authorities {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.certificates.iter().any(|authority| authority == certificate.as_ref()) {
            verify_alone(certificate, name, now).map(|()| ServerCertVerified::assertion())
        } else {
            self.usual.verify_server_cert(certificate, intermediates, name, ocsp, now)
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, ExtendedKeyUsagePurpose, IsCa, KeyPair, date_time_ymd};

    use super::*;

    fn self_signed(change: fn(&mut CertificateParams)) -> Vec<u8> {
        let mut params = CertificateParams::new(["api.test".to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        change(&mut params);
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().der().to_vec()
    }

    #[test]
    fn a_certificate_that_is_its_own_authority_is_spared_no_other_check() {
        let verify = |authority: &[u8], served: &[u8], name: &'static str| {
            let (authorities, name) = (Authorities::new(vec![authority.to_vec()]).unwrap(), name.try_into().unwrap());
            authorities.verify_server_cert(&served.into(), &[], &name, &[], UnixTime::now()).map(drop)
        };
        let good = self_signed(|_| {});
        assert_eq!(verify(&good, &good, "api.test"), Ok(()));
        assert!(verify(&good, &good, "other.test").is_err());
        assert!(verify(&good, &self_signed(|_| {}), "api.test").is_err());
        assert!(verify(&good, &self_signed(|it| it.is_ca = IsCa::NoCa), "api.test").is_err());
        for (served, error) in [
            (self_signed(|it| it.not_after = date_time_ymd(2001, 1, 1)), CertificateError::Expired),
            (self_signed(|it| it.not_before = date_time_ymd(4000, 1, 1)), CertificateError::NotValidYet),
            (
                self_signed(|it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]),
                CertificateError::InvalidPurpose,
            ),
        ] {
            assert_eq!(verify(&served, &served, "api.test"), Err(error.into()));
        }
    }
}
