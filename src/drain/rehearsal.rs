//! Finds out whether other admission would let a DELETE through, without letting it through.
//!
//! A dry run does not show that: some webhooks allow every dry run. So the real DELETE is sent as the requester, with a
//! mark for which one of Orderly's webhooks, which fails closed, always denies it. Validating webhooks run side by
//! side and the client gets the first denial, so if Orderly's comes last and is the answer, all the others allowed it.

use std::time::{Duration, Instant};

use super::decide::webhooks;
use crate::api::{User, WebhookConfiguration, keys};
use crate::inventory::Scope;
use crate::k8s::kinds::VALIDATING;
use crate::k8s::{Cluster, Deletion, Error, Result};

pub const WEBHOOK: &str = "rehearsal";

/// Less than the client's timeout.
pub const LONGEST_DELAY: Duration = Duration::from_secs(12);
const MARGIN: Duration = Duration::from_millis(300);

/// From this minor version on, an API server can load webhooks from files, and the API does not show those.
const HIDES_WEBHOOKS: u32 = 36;

/// The validating webhooks, with one that matches everything where some cannot be seen.
pub async fn validating(cluster: &Cluster) -> Result<Vec<WebhookConfiguration>> {
    let all = Scope::all();
    let (mut visible, minor) = tokio::try_join!(cluster.list(&VALIDATING, &all), cluster.minor_version())?;
    visible.extend((minor >= HIDES_WEBHOOKS).then(webhooks::unseen));
    Ok(visible)
}

/// Whether a server has registered the webhook that denies rehearsals. Without it, one would really delete.
pub fn is_guarded(validating: &[WebhookConfiguration]) -> bool {
    let own = validating.iter().filter(|configuration| configuration.metadata.name == keys::ORDERLY);
    own.flat_map(|configuration| &configuration.webhooks)
        .any(|webhook| webhook.name == format!("{WEBHOOK}.{}", keys::GROUP))
}

/// Such a DELETE is always denied in the end, so Orderly's other webhooks let it pass.
pub fn is_rehearsal(user: &User) -> bool {
    user.extra.contains_key(keys::REHEARSAL)
}

/// The delay that a rehearsal asks of Orderly's denial. None for any other request.
pub fn delay(user: &User) -> Option<Duration> {
    let milliseconds = user.extra.get(keys::REHEARSAL)?.first().and_then(|given| given.parse().ok());
    Some(Duration::from_millis(milliseconds.unwrap_or_default()).min(LONGEST_DELAY))
}

/// By the webhook's name, since an error about a Secret has lost the denial's text.
fn is_own_denial(error: &Error) -> bool {
    error.to_string().contains(&format!("{WEBHOOK}.{}\" denied the request", keys::GROUP))
}

/// Fails with the other webhook's denial, if there is one.
pub async fn rehearse(cluster: &Cluster, deletion: Deletion<'_>, user: &User) -> Result<()> {
    // The API server answers once every webhook has, so the first round shows how slow the others are.
    let (mut user, mut delay) = (user.clone(), Duration::ZERO);
    while delay <= LONGEST_DELAY {
        user.extra.insert(keys::REHEARSAL.to_owned(), vec![delay.as_millis().to_string()]);
        let began = Instant::now();
        match cluster.delete(deletion.clone().on_behalf_of(&user)).await {
            Err(error) if is_own_denial(&error) => {}
            result => return result,
        }
        let took = began.elapsed();
        if !delay.is_zero() && took < delay + MARGIN {
            return Ok(());
        }
        delay = took + took / 4 + MARGIN;
    }
    Err(Error::Impossible("another webhook is too slow for Orderly to learn its answer"))
}
