//! The ID token of a kubeconfig's `oidc` provider.
//!
//! kubectl refreshes it. Many issuers accept a refresh token only once, and kubectl stores the next one in the
//! kubeconfig. kube would drop it, and so log the user out.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use data_encoding::BASE64URL_NOPAD;
use jiff::{SignedDuration, Timestamp};
use kube::config::Kubeconfig;
use serde::Deserialize;

use super::kubeconfig::Choice;
use super::kubectl;

/// A user of the kubeconfig. The names are fixed at the start, since the current context may change meanwhile.
pub struct Login {
    choice: Choice,
    context: String,
    user: String,
}

#[derive(Deserialize)]
struct Claims {
    exp: f64,
}

impl Login {
    pub fn of(choice: &Choice) -> Result<Self> {
        let Kubeconfig { current_context, contexts, .. } = choice.merged()?.unwrap_or_default();
        let context = choice.context.clone().or(current_context).unwrap_or_default();
        let user = contexts.into_iter().find(|named| named.name == context).and_then(|named| named.context?.user);
        Ok(Self { choice: choice.clone(), context, user: user.context("the kubeconfig's context has no user")? })
    }

    /// A token that is still valid, and when it expires.
    pub fn token(&self) -> Result<(String, Timestamp)> {
        if let Some(valid) = self.stored()? {
            return Ok(valid);
        }
        let mut command = kubectl();
        if let Some(file) = &self.choice.file {
            command.arg("--kubeconfig").arg(file);
        }
        command.args(["--context", &self.context, "--request-timeout=30s", "get", "--raw=/version"]);
        let output = command.stdout(Stdio::null()).stderr(Stdio::null()).status();
        let status = output.context("the oidc token has expired, and kubectl, which refreshes it, cannot be run")?;
        let fresh = self.stored()?;
        ensure!(
            fresh.is_some() || status.success(),
            "the oidc token has expired, and kubectl could not refresh it; `kubectl version` says why"
        );
        fresh.context("kubectl stored no valid oidc token in the kubeconfig")
    }

    fn stored(&self) -> Result<Option<(String, Timestamp)>> {
        let users = self.choice.merged()?.unwrap_or_default().auth_infos;
        let user = users.into_iter().find(|named| named.name == self.user);
        let token = user.and_then(|named| named.auth_info?.auth_provider?.config.remove("id-token"));
        Ok(token.and_then(|token| expiry(&token).filter(|at| *at > Timestamp::now()).map(|at| (token, at))))
    }
}

fn expiry(token: &str) -> Option<Timestamp> {
    let Claims { exp } =
        serde_json::from_slice(&BASE64URL_NOPAD.decode(token.split('.').nth(1)?.as_bytes()).ok()?).ok()?;
    Timestamp::from_duration(SignedDuration::try_from_secs_f64(exp).ok()?).ok()
}
