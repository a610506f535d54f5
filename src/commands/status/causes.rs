//! Why objects that are being deleted have not gone.

use crate::api::{Blocked, Item};
use crate::drain::decide::{Evidence, diagnosis, reasons};
use crate::drain::evidence::evidence;
use crate::k8s::Cluster;

/// One entry for each item. Evidence is read for the first `examined` of them, in the namespace of the first.
pub async fn causes(cluster: &Cluster, items: &[&Item], examined: usize) -> Vec<Blocked> {
    let (examined, mut found) = (&items[..items.len().min(examined)], Evidence::default());
    if let Some(first) = examined.first() {
        found = evidence(cluster, &first.meta.namespace, examined, &found).await;
    }
    let entry = |item: &&Item| {
        let since = item.meta.deletion_timestamp.unwrap_or_default();
        diagnosis::entry(item, since, &reasons::reason(item, None, &found, None))
    };
    items.iter().map(entry).collect()
}
