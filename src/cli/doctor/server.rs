//! Whether the server runs, and the API server calls it.

use std::time::Duration;

use data_encoding::BASE64;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;

use super::installation::Installation;
use super::{Finding, failed, ok, warning};
use crate::api::{WebhookConfiguration, crds, keys};
use crate::k8s::kinds::{CRDS, MUTATING, SECRETS, VALIDATING};
use crate::k8s::{Cluster, Result};
use crate::runtime::leader_election::wait_for_leader;
use crate::server::certificates::serving_cert::{Bundle, expiry};
use crate::server::probe;
use crate::util::duration;
use crate::util::text::counted;

/// A Service picks a replica for each connection, and one may just be stopping.
const ROUND_TRIPS: usize = 3;
/// As for the alert.
const EXPIRES_SOON: Duration = Duration::from_hours(7 * 24);

pub async fn crds(cluster: &Cluster) -> Result<Finding> {
    let mut wrong = Vec::new();
    for crd in crds::all() {
        match cluster.meta(CRDS.named(crd.name)).await? {
            None => wrong.push(format!("{} is missing", crd.name)),
            Some(installed) if !crds::is_current(&installed) => {
                wrong.push(format!("{} is older than this release", crd.name));
            }
            Some(_) => {}
        }
    }
    Ok(if wrong.is_empty() {
        ok("all are installed and up to date")
    } else {
        failed(wrong.join("; "), "Run: orderly crds | kubectl apply --server-side --force-conflicts -f -")
    })
}

pub async fn webhooks(orderly: &Installation<'_>) -> Result<Finding> {
    let (mut counts, mut bundles) = (Vec::new(), Vec::new());
    for resource in [&VALIDATING].into_iter().chain((!orderly.is_read_only()).then_some(&MUTATING)) {
        let name = format!("{}/{}", resource.kind.kind, keys::ORDERLY);
        let Some(found) = orderly.cluster.get::<WebhookConfiguration>(resource.named(keys::ORDERLY)).await? else {
            return Ok(failed(
                format!("{name} does not exist"),
                "Install or upgrade the chart: the server cannot create it",
            ));
        };
        if found.webhooks.is_empty() {
            return Ok(failed(
                format!("{name} is empty"),
                format!("The leader fills it in. See why it has not: {}", orderly.look_at_pods()),
            ));
        }
        counts.push(format!("{name} has {}", counted(found.webhooks.len(), "webhook")));
        bundles.extend(found.webhooks.into_iter().map(|webhook| webhook.client_config.ca_bundle));
    }
    bundles.dedup();
    Ok(if bundles.len() == 1 {
        ok(counts.join("; "))
    } else {
        warning(
            "its webhooks trust different CAs",
            "If that lasts, find what else edits the configurations, such as a CA injector",
        )
    })
}

pub async fn round_trip(orderly: &Installation<'_>) -> Result<Finding> {
    for _ in 0..ROUND_TRIPS {
        match probe::round_trip(orderly.cluster, orderly.namespace).await {
            Ok(true) => return Ok(ok("the API server called Orderly, and got its answer")),
            Err(error) if !error.is_not_found(orderly.namespace) => return Err(error),
            _ => {}
        }
    }
    let way = "the Service, a NetworkPolicy or firewall, the certificates, tls.clientCA and refuseFrom";
    let advice = if orderly.has_ready_replicas() {
        format!("Replicas are ready, so check the way to them: {way}. The API server's log has the error")
    } else {
        format!("No replica is ready. See why: {}. Once one is, check {way}", orderly.look_at_pods())
    };
    Ok(failed("the API server got no answer from Orderly, so nothing is adopted or drained", advice))
}

/// The round trip shows that the certificate is trusted today. This says for how long.
pub async fn certificates(orderly: &Installation<'_>) -> Result<Finding> {
    let mut volumes = orderly.pod().into_iter().flat_map(|pod| pod.volumes.iter().flatten());
    let mounted =
        volumes.find(|volume| volume.name == "tls").and_then(|volume| volume.secret.as_ref()?.secret_name.as_deref());
    let name = mounted.unwrap_or(keys::CERTIFICATE_SECRET);
    let secret = orderly.cluster.get::<Secret>(SECRETS.at(orderly.namespace, name)).await?;
    let chain = secret.and_then(|secret| Bundle::parse(&secret.data?.remove("tls.crt")?.0).ok());
    let registered = orderly.cluster.get::<WebhookConfiguration>(VALIDATING.named(keys::ORDERLY)).await?;
    let authorities = registered.and_then(|found| {
        Bundle::parse(&BASE64.decode(found.webhooks.first()?.client_config.ca_bundle.as_bytes()).ok()?).ok()
    });
    let advice = match mounted {
        Some(_) => format!("Renew the Secret {name}. Orderly loads it by itself"),
        None => format!("A running server renews it by itself. See why it has not: {}", orderly.look_at_pods()),
    };
    let Some(leaf) = chain.and_then(|chain| expiry(chain.0.first()?)) else {
        return Ok(failed(format!("the Secret {name} is missing, or holds no certificate"), advice));
    };
    let trusted = authorities.and_then(|bundle| bundle.0.iter().filter_map(|ca| expiry(ca)).max());
    let (expires, now) = (trusted.map_or(leaf, |trusted| trusted.min(leaf)), Timestamp::now());
    let message = format!("valid until {}", expires.strftime("%F %R UTC"));
    Ok(match duration::between(now, expires) {
        Duration::ZERO => failed(format!("expired: it was {message}"), advice),
        left if left < EXPIRES_SOON => warning(message, advice),
        _ => ok(message),
    })
}

pub async fn leader(orderly: &Installation<'_>) -> Result<Finding> {
    Ok(if wait_for_leader(orderly.cluster, orderly.namespace).await? {
        ok("a replica holds the Lease")
    } else {
        failed(
            "no replica holds the Lease, so nothing is drained or collected",
            format!("See why: {}", orderly.look_at_pods()),
        )
    })
}
