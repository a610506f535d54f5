//! Keeps and rotates the secret path.

use std::time::{Duration, Instant};

use anyhow::ensure;
use jiff::Timestamp;
use tokio::sync::watch;

use super::shared_secret::{Fields, SharedSecret};
use crate::admission::secret_path::SecretPaths;
use crate::api::keys;
use crate::k8s::Cluster;
use crate::runtime::{random_hex, tasks};
use crate::util::duration;

const FIELDS: [&str; 4] = ["previous", "current", "next", "signing-key"];
const SECRET_BYTES: usize = 24;
const TICK: Duration = Duration::from_secs(1);

/// Deleting the Secret revokes its paths. They last this much longer, until the new one is registered.
const RETIREMENT: Duration = Duration::from_secs(30);

pub async fn start(
    cluster: &Cluster,
    namespace: &str,
    period: Duration,
) -> anyhow::Result<watch::Receiver<SecretPaths>> {
    let mut secret = SharedSecret::open(cluster, namespace, keys::PATH_SECRET).await?;
    let (sender, paths) = watch::channel(renew(&mut secret, period).await?);
    tasks::spawn("secret path", async move {
        let mut retired: Option<(String, Instant)> = None;
        loop {
            let renewed = async {
                secret.wait(TICK).await?;
                renew(&mut secret, period).await
            };
            match renewed.await {
                Ok(mut fresh) => {
                    let registered = sender.borrow().current.clone();
                    retired = if fresh.accepts(&registered) { retired } else { Some((registered, Instant::now())) };
                    let recent = retired.iter().filter(|(_, since)| since.elapsed() < RETIREMENT);
                    fresh.retired.extend(recent.map(|(secret, _)| secret.clone()));
                    sender.send_if_modified(|known| std::mem::replace(known, fresh.clone()) != fresh);
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot renew the secret path");
                    tokio::time::sleep(TICK * 5).await;
                }
            }
        }
    });
    Ok(paths)
}

async fn renew(secret: &mut SharedSecret, period: Duration) -> anyhow::Result<SecretPaths> {
    let (stored, now) = (read(secret), Timestamp::now());
    let rotated_at = secret.annotation(keys::ROTATED_AT).and_then(|time| time.parse().ok());
    let mut next = if !stored.is_usable() {
        SecretPaths { current: random_hex(SECRET_BYTES)?, next: random_hex(SECRET_BYTES)?, ..SecretPaths::default() }
    } else if rotated_at.is_none_or(|at| duration::between(at, now) >= period) {
        stored.rotated(random_hex(SECRET_BYTES)?)
    } else if stored.can_sign() {
        return Ok(stored);
    } else {
        stored
    };
    if !next.can_sign() {
        next.signing_key = random_hex(SECRET_BYTES)?;
    }
    let fields = FIELDS.into_iter().zip([next.previous, next.current, next.next, next.signing_key]);
    let fields = fields.map(|(key, value)| (key.to_owned(), value)).collect::<Fields>();
    secret.store(&fields, Some((keys::ROTATED_AT, now.to_string()))).await?;
    let stored = read(secret);
    ensure!(
        stored.is_usable() && stored.can_sign(),
        "the Secret {} was changed by someone else; delete it",
        keys::PATH_SECRET
    );
    Ok(stored)
}

fn read(secret: &SharedSecret) -> SecretPaths {
    let mut fields = secret.fields();
    let [previous, current, next, signing_key] = FIELDS.map(|key| fields.remove(key).unwrap_or_default());
    SecretPaths { previous, current, next, retired: Vec::new(), signing_key }
}
