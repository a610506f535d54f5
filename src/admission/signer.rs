//! Signs what Orderly writes where others can write too, with a key that only its replicas have.

use data_encoding::HEXLOWER;
use ring::hmac;
use tokio::sync::watch;

use super::secret_path::SecretPaths;

#[derive(Clone)]
pub struct Signer(pub watch::Receiver<SecretPaths>);

impl Signer {
    fn key(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, self.0.borrow().signing_key.as_bytes())
    }

    pub fn sign(&self, text: &str) -> String {
        HEXLOWER.encode(hmac::sign(&self.key(), text.as_bytes()).as_ref())
    }

    pub fn has_signed(&self, text: &str, signature: &str) -> bool {
        HEXLOWER.decode(signature.as_bytes()).is_ok_and(|tag| hmac::verify(&self.key(), text.as_bytes(), &tag).is_ok())
    }
}
