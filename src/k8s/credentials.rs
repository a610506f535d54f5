//! The token that all of a process's clients share, and its renewal.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use data_encoding::BASE64;
use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, ExecConfig};
use tokio::sync::Mutex;

use super::kubeconfig::Choice;
use super::{exec_plugin, oidc};

/// A token is renewed this long before it expires, so that it does not expire on its way.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);

/// The kubelet replaces a Pod's token well before it expires.
const FILE_LIFETIME: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone)]
pub struct Token(Arc<Mutex<State>>);

struct State {
    source: Source,
    header: HeaderValue,
    renew_at: Timestamp,
}

enum Source {
    File(String),
    Plugin(Box<ExecConfig>),
    Oidc(oidc::Login),
}

impl Token {
    /// Takes out of `user` what kube would fetch anew for each client, and fetches it once.
    /// A plugin's certificate is put into `user`. None if there is no token, or only one that kube can send.
    pub fn take(user: &mut AuthInfo, choice: &Choice) -> Result<Option<Self>> {
        let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
        // As for kubectl, a plugin is the last resort.
        let plugin = user.exec.take().filter(|_| user.token.is_none() && user.username.is_none() && !has_certificate);
        let file = user.token_file.take().map(Source::File);
        let (source, (token, expiry)) = if let Some(source) = file {
            let fetched = match (source.fetch(), user.token.is_some()) {
                (Err(_), true) => return Ok(None),
                (fetched, _) => fetched?,
            };
            user.token = None;
            (source, fetched)
        } else if user.auth_provider.take_if(|provider| provider.name == "oidc").is_some() {
            let login = oidc::Login::of(choice)?;
            let fetched = login.token()?;
            (Source::Oidc(login), fetched)
        } else if let Some(plugin) = plugin {
            let issued = exec_plugin::run(&plugin)?;
            user.client_certificate_data = issued.client_certificate_data.map(|pem| BASE64.encode(pem.as_bytes()));
            user.client_key_data = issued.client_key_data.map(|pem| BASE64.encode(pem.as_bytes()).into());
            let Some(token) = issued.token else { return Ok(None) };
            (Source::Plugin(plugin.into()), (token, issued.expiration_timestamp.unwrap_or(Timestamp::MAX)))
        } else {
            return Ok(None);
        };
        let state = State { source, header: bearer(&token)?, renew_at: renewal_time(expiry, Timestamp::now()) };
        Ok(Some(Self(Arc::new(Mutex::new(state)))))
    }

    /// The value of `Authorization`.
    pub async fn header(self) -> Result<HeaderValue> {
        let mut state = self.0.lock_owned().await;
        if Timestamp::now() < state.renew_at {
            return Ok(state.header.clone());
        }
        // The lock goes along, so that a request that gives up waiting does not start a second login.
        let renewal = tokio::task::spawn_blocking(move || state.renew().map(|()| state.header.clone()));
        // Only the innermost cause of a failed request is shown.
        renewal.await?.map_err(|error| anyhow!("{error:#}"))
    }
}

impl State {
    fn renew(&mut self) -> Result<()> {
        let now = Timestamp::now();
        match self.source.fetch() {
            Ok((token, expiry)) => (self.header, self.renew_at) = (bearer(&token)?, renewal_time(expiry, now)),
            // Some remove the file once it has been read.
            Err(_) if matches!(self.source, Source::File(_)) => self.renew_at = now + FILE_LIFETIME,
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl Source {
    /// A token, and when it expires.
    fn fetch(&self) -> Result<(String, Timestamp)> {
        match self {
            Self::File(path) => {
                let token =
                    std::fs::read_to_string(path).with_context(|| format!("cannot read the token in {path}"))?;
                ensure!(!token.trim().is_empty(), "there is no token in {path}");
                Ok((token, Timestamp::now() + FILE_LIFETIME))
            }
            Self::Plugin(plugin) => {
                let issued = exec_plugin::run(plugin)?;
                let token = issued.token.context("the exec plugin gave no new token")?;
                Ok((token, issued.expiration_timestamp.unwrap_or(Timestamp::MAX)))
            }
            Self::Oidc(login) => login.token(),
        }
    }
}

/// A token that comes with less than the margin left is used to its end: asking again would give the same one.
fn renewal_time(expiry: Timestamp, now: Timestamp) -> Timestamp {
    if expiry > now + MARGIN { expiry - MARGIN } else { expiry }
}

fn bearer(token: &str) -> Result<HeaderValue> {
    let header = HeaderValue::try_from(format!("Bearer {}", token.trim()));
    let mut header = header.map_err(|_| anyhow!("the token has a line break or a control character inside it"))?;
    header.set_sensitive(true);
    Ok(header)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_token_file_is_read_again_when_due_and_may_disappear() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "first\n").unwrap();
        let mut user = AuthInfo { token_file: Some(file.path().display().to_string()), ..AuthInfo::default() };
        let token = Token::take(&mut user, &Choice { file: None, context: None }).unwrap().unwrap();

        std::fs::write(&file, "second\r\n").unwrap();
        assert_eq!(token.clone().header().await.unwrap(), "Bearer first");
        token.0.lock().await.renew_at = Timestamp::MIN;
        assert_eq!(token.clone().header().await.unwrap(), "Bearer second");

        drop(file);
        token.0.lock().await.renew_at = Timestamp::MIN;
        assert_eq!(token.header().await.unwrap(), "Bearer second");
    }
}
