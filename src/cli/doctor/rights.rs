//! Whether Orderly's ServiceAccount may do what its flags and the rules need.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};

use super::installation::Installation;
use super::{Finding, failed, ok};
use crate::api::{Resource, RestMapper, keys};
use crate::inventory::CONCURRENT_READS;
use crate::k8s::Result;
use crate::k8s::access::service_account;
use crate::k8s::kinds::{
    ACCESS_REVIEWS, EVENTS, HELD_DELETIONS, LEASES, MUTATING, NAMESPACES, POLICIES, RULES, SECRETS, TEARDOWNS,
    VALIDATING,
};
use crate::ownership::decide::RuleSet;
use crate::util::text::{counted, some_of};

/// A verb, a resource, a namespace and a name. An empty one stands for all.
type Right<'a> = (&'static str, Resource, &'a str, &'static str);

pub async fn check(orderly: &Installation<'_>, mapper: &RestMapper) -> Result<Finding> {
    let rules = RuleSet::new(orderly.cluster.all_of(&RULES).await?.iter().map(RuleSet::entry).collect());
    let account = orderly.pod().and_then(|pod| pod.service_account_name.as_deref()).unwrap_or(keys::ORDERLY);
    let (user, needed) = (service_account(orderly.namespace, account), needed(orderly, &rules, mapper));
    let lacks = async |(verb, resource, namespace, name): &Right<'_>| -> Result<_> {
        let is_allowed = orderly.cluster.is_allowed(&user, verb, resource, namespace, name).await?;
        Ok((!is_allowed).then(|| format!("{verb} {}", resource.qualified())))
    };
    let missing: Vec<Option<String>> =
        stream::iter(&needed).map(lacks).buffered(CONCURRENT_READS).try_collect().await?;
    let missing: Vec<String> = missing.into_iter().flatten().collect();
    Ok(if missing.is_empty() {
        ok(format!("its ServiceAccount has the {} that were checked", counted(needed.len(), "right")))
    } else {
        let advice = "Upgrade the chart, which restores its roles. With rbac.scope=listed, add the kinds to rbac.matched or rbac.owners";
        failed(format!("its ServiceAccount may not {}", some_of(&missing, 6, missing.len())), advice)
    })
}

fn needed<'a>(orderly: &Installation<'a>, rules: &RuleSet, mapper: &RestMapper) -> BTreeSet<Right<'a>> {
    const READ: &[&str] = &["get", "list", "watch"];
    let (mut all, writes) = (BTreeSet::new(), !orderly.is_read_only());
    let mut add = |verbs: &[&'static str], resource: &Resource, namespace: &'a str, name: &'static str| {
        all.extend(verbs.iter().map(|verb| (*verb, resource.clone(), namespace, name)));
    };
    for resource in [&RULES, &POLICIES, &TEARDOWNS, &HELD_DELETIONS, &NAMESPACES] {
        add(READ, resource, "", "");
    }
    for resource in [&VALIDATING].into_iter().chain(writes.then_some(&MUTATING)) {
        add(&["patch"], resource, "", keys::ORDERLY);
    }
    add(&["get", "update"], &LEASES, orderly.namespace, keys::ORDERLY);
    add(&["list", "watch", "create"], &SECRETS, orderly.namespace, "");
    add(&["create"], &EVENTS, "", "");
    for rule in rules.rules() {
        for resource in rule.matcher.kinds.iter().filter_map(|kind| mapper.resolve(kind).ok()) {
            add(READ, resource, "", "");
            add(if writes && rule.acts() { &["patch", "delete"] } else { &[] }, resource, "", "");
        }
        for resource in rule.owners.iter().filter_map(|owner| mapper.resolve(&owner.object()?.kind).ok()) {
            add(READ, resource, "", "");
        }
        add(if writes && rule.save_for.is_some() { &["delete"] } else { &[] }, &SECRETS, orderly.namespace, "");
    }
    if orderly.drains() {
        add(&["create", "patch"], &TEARDOWNS, "", "");
        add(&["create", "patch", "delete"], &HELD_DELETIONS, "", "");
        add(&["patch", "delete"], &NAMESPACES, "", "");
        add(&["create"], &ACCESS_REVIEWS, "", "");
        for resource in mapper.namespace_content() {
            add(&["list", "delete"], resource, "", "");
        }
        let impersonates = orderly.options.as_ref().is_some_and(|options| options.impersonate);
        add(if impersonates { &["impersonate"] } else { &[] }, &Resource::new("v1", "User", "users", false), "", "");
    }
    all
}
