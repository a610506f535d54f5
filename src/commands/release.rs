//! The Helm release that a command names, and a live list of its members.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use crate::api::{Item, Labels, Meta, Teardown, keys};
use crate::drain::decide::cascade::Cascade;
use crate::drain::decide::uninstall::helm::{self, Release, State};
use crate::drain::decide::uninstall::{self, Contents};
use crate::drain::decide::{Evidence, Failures, Observed, Policies, Step, TeardownMode};
use crate::drain::uninstall::MemberLister;
use crate::drain::uninstall::helm::{manifest, newest_record};
use crate::inventory::Discovery;
use crate::k8s::kinds::{NAMESPACES, POLICIES};
use crate::k8s::{Cluster, Error};
use crate::relations::manifest::Manifest;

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
pub struct ReleaseName<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

impl ReleaseArg {
    pub fn given<'a>(&'a self, cluster: &'a Cluster, namespace: Option<&'a str>) -> Option<ReleaseName<'a>> {
        Some(ReleaseName { namespace: namespace.unwrap_or(cluster.default_namespace()), name: self.release.as_ref()? })
    }
}

impl ReleaseName<'_> {
    /// Helm's newest record. None once the release is uninstalled.
    pub async fn record(self, cluster: &Cluster) -> Result<Option<Item>> {
        let record = newest_record(cluster, &Release::new(self.namespace, self.name)).await?;
        Ok(record.filter(|record| record.meta.label("status") != Some("uninstalled")))
    }

    pub async fn require(self, cluster: &Cluster) -> Result<Item> {
        self.record(cluster).await?.with_context(|| self.not_found())
    }

    pub fn not_found(self) -> String {
        format!("release {} was not found in namespace {}", self.name, self.namespace)
    }

    /// Helm's record and Orderly's. Fails unless the release is being drained.
    pub async fn draining(self, cluster: &Cluster) -> Result<(Item, Teardown)> {
        let record = self.require(cluster).await?;
        let teardown = cluster.release_teardown_of(&record.meta).await?.filter(|teardown| !teardown.is_closed());
        let teardown = teardown.with_context(|| format!("release {} is not being drained", self.name))?;
        let argument = teardown.spec.argument();
        ensure!(
            !teardown.is_released(),
            "the drain of release {} has ended. See: orderly status {argument}",
            self.name
        );
        Ok((record, teardown))
    }
}

/// The policies that select this namespace, as far as the caller may read either.
pub async fn readable_policies(cluster: &Cluster, namespace: &str) -> Result<Policies> {
    let read = async {
        let labels = cluster.meta(NAMESPACES.named(namespace)).await?.map_or_else(Labels::new, |found| found.labels);
        Ok(Policies::select(&cluster.all_of(&POLICIES).await?, &labels))
    };
    match read.await {
        Err(error) if Error::is_forbidden(&error) => Ok(Policies::default()),
        policies => Ok(policies?),
    }
}

pub struct Members {
    pub contents: Contents,
    pub policies: Policies,
    pub cascades: Vec<Cascade>,
}

impl Members {
    pub async fn list(
        cluster: &Cluster,
        discovery: &Discovery,
        record: &Item,
        teardown: Option<&Teardown>,
    ) -> Result<Self> {
        let policies = readable_policies(cluster, &record.meta.namespace).await?;
        let manifest: &Manifest = &manifest(cluster, record).await.context("the release cannot be drained")?;
        let (record, propagation): (Option<&Meta>, _) =
            (Some(&record.meta), teardown.and_then(|teardown| teardown.spec.propagation_policy));
        // The server's mode is not known here.
        let (mode, own_namespace) = (TeardownMode::All, keys::DEFAULT_NAMESPACE);
        let lister = MemberLister {
            cluster,
            discovery,
            policies: &policies,
            manifest,
            record,
            only: None,
            propagation,
            mode,
            own_namespace,
        };
        let contents = lister.list().await?;
        Ok(Self { cascades: lister.cascades(&contents).await?, contents, policies })
    }

    /// What the controller would do now, if its record were this one.
    pub fn step(&self, teardown: &Teardown, evidence: &Evidence) -> Step<'_> {
        let (inventory, policies) = (Some(&self.contents.inventory), &self.policies);
        let (failures, now) = (&Failures::default(), Timestamp::now());
        let observed =
            Observed { teardown, namespace: None, inventory, policies, failures, evidence, operators: None, now };
        uninstall::step(&observed, Some(&self.contents), State::Uninstalling)
    }
}
