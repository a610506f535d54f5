//! Reads the volumes whose disks are deleted with their claims.

use serde_json::Value;

use super::scope::Scope;
use crate::k8s::kinds::VOLUMES;
use crate::k8s::{Cluster, Result};
use crate::relations::volumes::Disk;

impl Cluster {
    /// That of the volume with this name, or with an empty name all.
    pub async fn disks(&self, name: &str) -> Result<Vec<Disk>> {
        let mut all = Vec::new();
        let keep = |volume: Value| all.extend(Disk::of(&volume));
        if name.is_empty() {
            self.each(&VOLUMES, &Scope::all(), keep).await?;
        } else {
            self.get(VOLUMES.named(name)).await?.into_iter().for_each(keep);
        }
        Ok(all)
    }
}
