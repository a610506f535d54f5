//! The secret in the path of the webhooks that have side effects.

use subtle::{Choice, ConstantTimeEq};

const MIN_LENGTH: usize = 32;

/// Three generations are accepted. `next` is known to every replica for a whole period before it is
/// registered, and `previous` for one after it is replaced, so a rotation misses no call.
#[derive(Clone, Default, PartialEq)]
pub struct SecretPaths {
    pub previous: String,
    pub current: String,
    pub next: String,
    /// Secrets replaced outside the rotation. They are accepted until the new one has been registered.
    pub retired: Vec<String>,
    /// For the `Signer`. It is kept beside the paths, but is never registered or rotated.
    pub signing_key: String,
}

impl SecretPaths {
    pub fn accepts(&self, given: &str) -> bool {
        let known = self.all().filter(|secret| is_sound(secret));
        known.fold(Choice::from(0), |found, secret| found | secret.as_bytes().ct_eq(given.as_bytes())).into()
    }

    pub fn all(&self) -> impl Iterator<Item = &String> {
        [&self.previous, &self.current, &self.next].into_iter().chain(&self.retired)
    }

    pub fn is_usable(&self) -> bool {
        is_sound(&self.current) && is_sound(&self.next)
    }

    pub fn can_sign(&self) -> bool {
        is_sound(&self.signing_key)
    }

    pub fn rotated(&self, fresh: String) -> Self {
        Self {
            previous: self.current.clone(),
            current: self.next.clone(),
            next: fresh,
            retired: Vec::new(),
            signing_key: self.signing_key.clone(),
        }
    }

    /// For messages that may quote a webhook configuration.
    pub fn redact(&self, message: &str) -> String {
        let known = self.all().filter(|secret| is_sound(secret));
        known.fold(message.to_owned(), |message, secret| message.replace(secret, "<secret>"))
    }
}

/// A Service path's segments must be lower-case DNS labels.
fn is_sound(secret: &str) -> bool {
    secret.len() >= MIN_LENGTH && crate::util::text::is_namespace_name(secret)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_one_rotation_ahead_or_behind_accepts_the_registered_path() {
        let secret = |letter: &str| letter.repeat(MIN_LENGTH);
        let old = SecretPaths { current: secret("a"), next: secret("b"), ..SecretPaths::default() };
        let new = old.rotated(secret("c"));
        assert!(old.accepts(&new.current) && new.accepts(&old.current));
        assert!(!new.rotated(secret("d")).accepts(&old.current));
        assert!(!old.accepts("") && !old.accepts(&secret("a")[1..]));
    }
}
