//! Asks the API server which of a namespace's workloads could be operators.

use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::decide::Operators;
use crate::api::Item;
use crate::k8s::access::service_account;
use crate::k8s::{Cluster, Result};

const CONCURRENT_REVIEWS: usize = 8;

/// Adds the answers that `operators` lacks for these items.
pub async fn review_access(cluster: &Cluster, items: &[Item], operators: &mut Operators) -> Result<()> {
    let reviews = operators.unknown(items).into_iter().map(|(account, item)| {
        async move { may_update(cluster, account, item).await.map(|may| (account, item, may)) }.boxed()
    });
    let mut answers = stream::iter(reviews.collect::<Vec<_>>()).buffer_unordered(CONCURRENT_REVIEWS);
    while let Some((account, item, may_update)) = answers.try_next().await? {
        operators.insert(account, item.kind(), may_update);
    }
    Ok(())
}

async fn may_update(cluster: &Cluster, account: &str, Item { resource, meta, .. }: &Item) -> Result<bool> {
    let user = service_account(&meta.namespace, account);
    let may = |verb| cluster.is_allowed(&user, verb, resource, &meta.namespace, &meta.name);
    Ok(may("update").await? || may("patch").await?)
}
