//! `orderly delete namespace`.

use anyhow::{Context, Result, bail, ensure};

use super::drain::{Drain, drop_hidden, record_for};
use super::{Args, Receipt};
use crate::api::{Item, keys};
use crate::commands::release::readable_policies;
use crate::commands::{plan, require};
use crate::drain::cascade::Cascades;
use crate::drain::decide::cascade::{self, Cascade};
use crate::drain::decide::mode::{is_going, requires_drain};
use crate::drain::decide::{Inventory, Observed, Plan, Policies, drain, protect};
use crate::drain::inventory::{Lister, read_namespace};
use crate::drain::stepper::Stepper;
use crate::k8s::Deletion;

pub async fn run(mut drain: Drain<'_>, name: &str, args: &Args) -> Result<Option<Receipt>> {
    let namespace = require::namespace(drain.cluster, name).await?;
    ensure!(!is_going(&namespace.meta), "namespace {name} is being deleted already. See: orderly status {name}");
    let (inventory, policies, cascades) = check(&drain, &namespace, args).await?;
    if !drain.begin(
        &plan::of_namespace(drain.cluster, &namespace, &inventory, &policies).await.destroying(&cascades),
        args,
    )? {
        return Ok(None);
    }
    delete(&mut drain, &namespace).await?;
    Ok(Some(drain.end(Vec::new())))
}

/// Fails unless the caller could delete the namespace, and all that is drained from it. Also gives what that destroys
/// elsewhere, which the caller confirms with the plan.
pub async fn check(drain: &Drain<'_>, namespace: &Item, args: &Args) -> Result<(Inventory, Policies, Vec<Cascade>)> {
    let (cluster, meta, name) = (drain.cluster, &namespace.meta, &namespace.meta.name);
    let untouched = || format!("namespace {name} was not deleted, and nothing in it was");
    let is_permanent = name == "default" || keys::SYSTEM_NAMESPACES.contains(&&**name);
    ensure!(!is_permanent, "{}: it is one of Kubernetes' own", untouched());
    ensure!(!namespace.is_in_use(), "{}: it is labelled {}", untouched(), keys::CROSSPLANE_IN_USE);
    let policies = readable_policies(cluster, name).await?;
    let inventory =
        Lister { thorough: true, ..Lister::new(cluster, name, &policies) }.list_all(drain.discovery).await?;
    if let Some(why) = protect::of_namespace(meta).or_else(|| protect::of_contents(name, &inventory.items)) {
        bail!(why);
    }
    let mapper = drain.discovery.cached();
    let cascades = Cascades::for_commands(cluster, &mapper).of_installers(&inventory.items, &[name], |_| None).await?;
    if let Some(lines) = cascade::refusal(&format!("namespace {name}"), &cascades) {
        bail!(lines.join(". "));
    }
    match cluster.delete(Deletion::of(&namespace.resource, meta, drain.propagation).dry_run()).await {
        Err(error) if requires_drain(meta) => {
            return Err(error).with_context(|| format!("{}. Only the server can drain it", untouched()));
        }
        // The server does not know that the plan is confirmed.
        Err(error) if !cascades.is_empty() && error.to_string().contains(keys::CASCADE) => {}
        result => result.with_context(untouched)?,
    }
    let plan = Plan::new(&inventory, &policies);
    drain.check_rights(plan.planned.iter().map(|place| place.item)).await?;
    if !plan.is_empty() && !args.dry_run {
        drain.check_admission(namespace).await?;
    }
    drop(plan);
    Ok((inventory, policies, cascades))
}

/// Drains the namespace, and then deletes it.
pub async fn delete(drain: &mut Drain<'_>, namespace: &Item) -> Result<()> {
    let (cluster, name) = (drain.cluster, &namespace.meta.name);
    let policies = readable_policies(cluster, name).await?;
    let (mut teardown, mut stepper) = (record_for(&namespace.meta), Stepper::default());
    loop {
        let lister = Lister { thorough: true, expected: teardown.resources(), ..Lister::new(cluster, name, &policies) };
        let mut inventory = lister.list_all(drain.discovery).await?;
        drop_hidden(&mut inventory);
        let live = read_namespace(cluster, name).await?.filter(|live| live.meta.uid == namespace.meta.uid);
        let Some(mut live) = live.filter(|live| !live.meta.is_deleting()) else {
            bail!("somebody else deleted namespace {name} meanwhile. See: orderly status {name}")
        };
        // The step waits for this label, which only the server sets.
        live.meta.labels.insert(keys::DRAINING.to_owned(), "true".to_owned());
        let step = stepper
            .decide(cluster, &teardown, &policies, Some(&inventory), |observed| {
                drain::step(&Observed { namespace: Some(&live), ..observed })
            })
            .await;
        drain.send(&mut stepper, &step, step.delete.clone(), None).await;
        if drain.settle(&mut teardown, &stepper, step).await? {
            return drain.delete(namespace).await;
        }
    }
}
