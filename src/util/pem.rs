//! Reads PEM, with or without a byte order mark.

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// As DER. None unless there is at least one, and all are whole.
pub fn certificates(pem: &[u8]) -> Option<Vec<Vec<u8>>> {
    let found = CertificateDer::pem_slice_iter(without_bom(pem)).map(|der| der.ok().map(|der| der.to_vec()));
    found.collect::<Option<Vec<_>>>().filter(|found| !found.is_empty())
}

pub fn private_key(pem: &[u8]) -> Option<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(without_bom(pem)).ok()
}

fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}
