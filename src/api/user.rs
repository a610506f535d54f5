//! Who made a request: read from each review, and stored in a Teardown.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::meta::nullable;

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default)]
pub struct User {
    /// The user's name.
    pub username: String,
    /// The user's UID.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// The user's groups.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// What else the authenticator said of the user.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "BTreeMap::is_empty")]
    pub extra: BTreeMap<String, Vec<String>>,
}

/// EKS refuses to impersonate anyone with this extra. Keys arrive in lower case.
const REFUSED_EXTRA: &str = "sigs.k8s.io/aws-iam-authenticator/principalid";

/// Words in the keys of extras that prove an identity, such as GKE's `iam.gke.io/user-assertion`.
const CREDENTIAL_WORDS: [&str; 5] = ["assertion", "token", "secret", "password", "accesskey"];

impl User {
    pub fn for_impersonation(&self) -> Self {
        let mut user = self.clone();
        user.extra.retain(|key, _| !key.eq_ignore_ascii_case(REFUSED_EXTRA));
        user
    }

    /// Anyone who can read a record sees this.
    pub fn for_record(&self) -> Self {
        let is_jwt = |value: &String| value.starts_with("eyJ") && value.contains('.');
        let mut user = self.for_impersonation();
        user.extra.retain(|key, values| {
            !CREDENTIAL_WORDS.iter().any(|word| key.to_lowercase().contains(word)) && !values.iter().any(is_jwt)
        });
        user
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extras_that_a_platform_refuses_are_dropped_and_credentials_are_not_stored() {
        for (key, value, is_sent, is_stored) in [
            ("sigs.k8s.io/aws-iam-authenticator/principalId", "AROA", false, false),
            ("sigs.k8s.io/aws-iam-authenticator/principalid", "AROA", false, false),
            ("accesskeyid", "ASIA", true, false),
            ("iam.gke.io/user-assertion", "AK5x", true, false),
            ("user-assertion.cloud.google.com", "AK5x", true, false),
            ("example.com/proof", "eyJhbGciOiJub25lIn0.e30.", true, false),
            ("scopes.authorization.openshift.io", "user:info", true, true),
            ("authentication.kubernetes.io/pod-name", "ci-0", true, true),
        ] {
            let user = User { extra: [(key.to_owned(), vec![value.to_owned()])].into(), ..User::default() };
            assert_eq!((user.for_impersonation() == user, user.for_record() == user), (is_sent, is_stored), "{key}");
        }
    }
}
