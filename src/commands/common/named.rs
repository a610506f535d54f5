//! The namespace or the Helm release that a command names.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use crate::api::{Item, Meta, Teardown, User};
use crate::inventory::helm::newest_record;
use crate::k8s::Cluster;
use crate::k8s::kinds::NAMESPACES;
use crate::relations::helm::{self, Release};

#[derive(clap::Args)]
pub struct ReleaseArg {
    /// A Helm release instead, with its record in the namespace of -n
    #[arg(long, value_name = "NAME", value_parser = name, conflicts_with = "target")]
    release: Option<String>,
}

fn name(given: &str) -> Result<String, &'static str> {
    helm::is_name(given)
        .then(|| given.to_owned())
        .ok_or("a release's name has only lower-case letters, digits, '-' and '.'")
}

#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub namespace: &'a str,
    pub release: Option<&'a str>,
}

impl ReleaseArg {
    /// The release, or else the namespace `target`. `flag` is that of -n.
    pub fn or<'a>(&'a self, target: Option<&'a str>, cluster: &'a Cluster, flag: Option<&'a str>) -> Named<'a> {
        Named { namespace: target.or(flag).unwrap_or(cluster.default_namespace()), release: self.release.as_deref() }
    }
}

/// A record that is kept only in memory, of a drain that begins now.
pub fn unstored(namespace: &Meta) -> Teardown {
    Teardown::of(namespace, Some(User::default()), Timestamp::now())
}

/// The same for the release of this record of Helm's.
pub fn unstored_release(record: &Meta) -> Teardown {
    let namespace = Meta { name: record.namespace.clone(), ..Meta::default() };
    Teardown::of_release(&namespace, record, User::default(), Timestamp::now())
}

impl Named<'_> {
    /// The Namespace, or Helm's newest record. None once it is gone.
    pub async fn find(self, cluster: &Cluster) -> Result<Option<Meta>> {
        let Some(name) = self.release else { return Ok(cluster.meta(NAMESPACES.named(self.namespace)).await?) };
        let record = newest_record(cluster, &Release::new(self.namespace, name)).await?;
        Ok(record.map(|Item { meta, .. }| meta).filter(|record| helm::Status::of(record) != helm::Status::Uninstalled))
    }

    pub async fn require(self, cluster: &Cluster) -> Result<Meta> {
        self.find(cluster).await?.with_context(|| self.not_found())
    }

    pub fn not_found(self) -> String {
        match self.release {
            Some(name) => format!("release {name} was not found in namespace {}", self.namespace),
            None => format!("namespace {} was not found", self.namespace),
        }
    }

    /// The record that its drain would have.
    pub async fn unstored(self, cluster: &Cluster) -> Result<Teardown> {
        let found = self.require(cluster).await?;
        Ok(if self.release.is_some() { unstored_release(&found) } else { unstored(&found) })
    }

    /// What `find` gives, and the record in which a person can decide. Fails if there is none.
    pub async fn recorded(self, cluster: &Cluster) -> Result<(Meta, Teardown)> {
        let (found, namespace) = (self.require(cluster).await?, self.namespace);
        let Some(name) = self.release else {
            return match cluster.teardown_of(&found).await? {
                Some(teardown) => Ok((found, teardown)),
                None if found.is_deleting() => bail!(
                    "namespace {namespace} is Terminating but has no Teardown. A running Orderly makes one after blockedAfter (2m), unless the namespace is exempt. \
                     To abandon single objects with your own rights, see: orderly status {namespace}"
                ),
                None => bail!("namespace {namespace} is not being deleted"),
            };
        };
        let teardown = cluster.release_teardown_of(&found).await?.filter(|teardown| !teardown.is_closed());
        let teardown = teardown.with_context(|| format!("release {name} is not being drained"))?;
        let argument = teardown.spec.argument();
        ensure!(!teardown.is_released(), "the drain of release {name} has ended. See: orderly status {argument}");
        Ok((found, teardown))
    }
}
