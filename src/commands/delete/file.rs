//! `orderly delete -f`.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::drain::{Drain, drop_hidden, record_for};
use super::{Args, Receipt, namespace};
use crate::api::{GroupKind, Item, Meta, NotServed, keys};
use crate::commands::plan::members::of_members;
use crate::commands::release::readable_policies;
use crate::drain::decide::uninstall::contents::{is_crd, is_namespace};
use crate::drain::decide::uninstall::helm::State;
use crate::drain::decide::uninstall::{self, Contents};
use crate::drain::decide::{TeardownMode, cascade};
use crate::drain::stepper::Stepper;
use crate::drain::uninstall::MemberLister;
use crate::k8s::Deletion;
use crate::relations::manifest::{Listed, Manifest};
use crate::util::text::{self, quoted};

pub async fn run(mut drain: Drain<'_>, flag: Option<&str>, args: &Args) -> Result<Option<Receipt>> {
    let (cluster, discovery) = (drain.cluster, drain.discovery);
    let home = flag.unwrap_or(cluster.default_namespace());
    let listed = args
        .given
        .iter()
        .map(|object| listed(&drain, object, &args.given, flag, home))
        .collect::<Result<Vec<Listed>>>()?;
    ensure!(!listed.is_empty(), "no object was given");
    let manifest = &Manifest::of(listed.iter().cloned());
    let first_namespace = listed.iter().map(|listed| &*listed.namespace).find(|name| !name.is_empty());
    let policies = &readable_policies(cluster, first_namespace.unwrap_or(home)).await?;
    let (propagation, mode, own_namespace) = (Some(drain.propagation), TeardownMode::All, keys::DEFAULT_NAMESPACE);
    let lister = MemberLister {
        cluster,
        discovery,
        policies,
        manifest,
        record: None,
        only: None,
        propagation,
        mode,
        own_namespace,
    };

    let first = lister.list().await?;
    let is_listed = |kind: &GroupKind| listed.iter().any(|listed| listed.kind == *kind);
    if let Some(failure) = first.inventory.failures.iter().find(|it| !it.is_forbidden() || is_listed(&it.resource.kind))
    {
        bail!("nothing was deleted: {} cannot be read: {}", failure.resource.kind, failure.error);
    }
    let instances = first.others().filter(|item| first.carrier(item).is_some_and(is_crd));
    drain.check_rights(first.members().iter().chain(instances)).await?;
    let mut cascades = lister.cascades(&first).await?;
    if let Some(lines) = cascade::refusal("these objects", &cascades) {
        bail!(lines.join(". "));
    }
    for item in first.members().iter().filter(|item| is_namespace(item) && !item.meta.is_deleting()) {
        cascades.extend(namespace::check(&drain, item, args).await?.2);
    }
    for crd in first.emptied_crds().filter(|crd| !crd.meta.is_deleting() && !args.dry_run) {
        let dry_run = cluster.delete(Deletion::of(&crd.resource, &crd.meta, drain.propagation).dry_run()).await;
        dry_run.with_context(|| format!("nothing was deleted: {crd} cannot be"))?;
        drain.check_admission(crd).await?;
    }
    if !drain.begin(&of_members(cluster, home, &first, policies).await.destroying(&cascades), args)? {
        return Ok(None);
    }

    // Only what the plan showed is deleted, whatever is made under those names meanwhile.
    let shown: HashSet<String> = first.members().iter().map(|item| item.meta.uid.clone()).collect();
    let contents = Box::pin(drain_members(&mut drain, MemberLister { only: Some(&shown), ..lister }, home)).await?;
    let is_it = |item: &Item, listed: &Listed| {
        (item.kind(), &item.meta.namespace, &item.meta.name) == (&listed.kind, &listed.namespace, &listed.name)
    };
    let mut rest: Vec<&Item> = contents.members().iter().filter(|item| !item.meta.is_deleting()).collect();
    rest.sort_by_key(|item| (is_namespace(item), is_crd(item), listed.iter().position(|listed| is_it(item, listed))));
    for item in rest {
        drain.delete(item).await?;
    }
    let missing = manifest.listed.iter().filter(|listed| !first.members().iter().any(|item| is_it(item, listed)));
    Ok(Some(drain.end(missing.map(|listed| format!("{}/{}", listed.kind.kind, listed.name)).collect())))
}

/// Gives what is left.
async fn drain_members(drain: &mut Drain<'_>, lister: MemberLister<'_>, home: &str) -> Result<Contents> {
    let (mut teardown, mut stepper) =
        (record_for(&Meta { name: home.to_owned(), ..Meta::default() }), Stepper::default());
    let mut seen = HashSet::new();
    loop {
        let mut contents = lister.list_again(&mut seen).await?;
        drop_hidden(&mut contents.inventory);
        let step = stepper
            .decide(drain.cluster, &teardown, lister.policies, Some(&contents.inventory), |observed| {
                uninstall::step(&observed, Some(&contents), State::Uninstalling)
            })
            .await;
        let (namespaces, others): (Vec<&Item>, _) = step.delete.iter().partition(|item| is_namespace(item));
        drain.send(&mut stepper, &step, others, Some(&contents)).await;
        for item in namespaces {
            namespace::delete(drain, item).await?;
        }
        if drain.settle(&mut teardown, &stepper, step).await? {
            return Ok(contents);
        }
    }
}

fn listed(drain: &Drain<'_>, object: &Value, all: &[Value], flag: Option<&str>, home: &str) -> Result<Listed> {
    let field = |pointer: &str| object.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
    let (api_version, kind) =
        field("/apiVersion").zip(field("/kind")).context("an object has no apiVersion or no kind")?;
    let name = field("/metadata/name").with_context(|| format!("a {} has no metadata.name", quoted(kind)))?;
    ensure!(text::is_path_segment(name), "no object can have the name {}", quoted(name));
    let (kind, given) = (GroupKind::of(api_version, kind), field("/metadata/namespace"));
    let is_namespaced = match drain.discovery.cached().preferred(&kind) {
        Ok(resource) => resource.namespaced,
        // Its CRD went in an earlier run.
        Err(NotServed::NotInstalled) if all.iter().any(|other| defines(other, &kind)) => false,
        Err(NotServed::NotInstalled) => {
            bail!("nothing was deleted: the cluster has no kind {}", quoted(&kind.to_string()))
        }
        Err(NotServed::Stale) => bail!("the APIService that serves {kind} is down"),
    };
    let namespace = if is_namespaced { given.unwrap_or(home) } else { "" };
    if is_namespaced {
        ensure!(text::is_namespace_name(namespace), "no namespace can have the name {}", quoted(namespace));
        ensure!(
            flag.is_none_or(|flag| flag == namespace),
            "{} {} is in namespace {namespace}, but -n says {home}",
            kind.kind,
            quoted(name)
        );
    }
    Ok(Listed { kind, namespace: namespace.to_owned(), name: name.to_owned() })
}

fn defines(crd: &Value, kind: &GroupKind) -> bool {
    let says = |pointer: &str, wanted: &str| crd.pointer(pointer).is_some_and(|found| found == wanted);
    says("/spec/group", &kind.group) && says("/spec/names/kind", &kind.kind)
}
