//! What must be read to know a deletion's impact. Each round of reads may show that more is needed.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::going::{Cause, Going};
use super::index::{Fact, Index, Node, RBAC, is_caller};
use crate::api::{GroupKind, Resource, RestMapper};
use crate::relations::kinds::{is_claim, is_crd, is_namespace};
use crate::relations::names::objects::Place;
use crate::relations::operators::{by_roles, is_operators_role};
use crate::relations::rbac::{Account, Binding};
use crate::relations::volumes::is_volume;

/// Past this many namespaces, one list of them all is cheaper.
const MAX_NAMESPACES: usize = 8;

/// A kind, and a namespace or "" for all.
pub type Wanted = BTreeSet<(Arc<Resource>, String)>;

#[derive(Clone, Copy)]
pub enum Reach<'a> {
    /// All that could matter.
    Whole,
    /// For a webhook, which has little time: only what the objects that go lead to.
    Near,
    /// The same for a namespace that is known to hold only these kinds.
    Within(&'a [Arc<Resource>]),
}

/// The kinds that an operator runs as, or that hold data.
fn is_common(kind: &GroupKind) -> bool {
    is_operator_kind(kind) || is_claim(kind) || kind.is_any(&[("", "Secret"), ("", "ConfigMap")])
}

fn is_operator_kind(kind: &GroupKind) -> bool {
    kind.is_any(&[("apps", "Deployment"), ("apps", "StatefulSet"), ("apps", "DaemonSet")])
}

pub fn wanted(roots: &[Place], index: &Index, mapper: &RestMapper, reach: Reach<'_>) -> Wanted {
    let (going, is_whole, mut all) = (Going::with(roots, index), matches!(reach, Reach::Whole), Wanted::new());
    let mut want = |test: &dyn Fn(&Resource) -> bool, namespace: &str| {
        let place = |it: &Arc<Resource>| (it.clone(), if it.namespaced { namespace } else { "" }.to_owned());
        all.extend(mapper.content().filter(|it| test(it)).map(place));
    };
    let removals = going.gone().flat_map(|(node, _)| &node.facts);
    let removals = removals.filter_map(|fact| if let Fact::Removes(it) = fact { Some(it) } else { None });
    let removals: Vec<_> = removals.filter(|removal| !removal.is_remote).collect();
    let named = roots.iter().filter(|it| is_whole || !(is_namespace(&it.kind) || is_crd(&it.kind)));
    let named = named.map(|it| (&it.kind, &it.namespace));
    let listed = removals.iter().flat_map(|removal| &removal.objects).map(|it| (&it.kind, &it.namespace));
    let mut homes = BTreeSet::new();
    for (kind, namespace) in named.chain(listed).collect::<BTreeSet<_>>() {
        want(&|it| it.kind == *kind, namespace);
        // It stands for anything there, and in the cluster scope.
        homes.extend(kind.kind.is_empty().then_some(&**namespace));
    }
    if removals.iter().any(|removal| removal.release.is_some()) {
        want(&|it| !it.namespaced, "");
    }
    want(&|it| it.is_custom() && going.crds.contains(&*it.qualified()), "");

    // Dependents are beside their owner. Those of a cluster-scoped one can be anywhere.
    let owners =
        going.gone().filter(|(node, cause)| *cause != Cause::Namespace && !going.namespaces.contains(&*node.namespace));
    let is_named =
        |node: &Node, cause| is_whole && cause == Cause::Named && !is_namespace(node.kind()) && !is_crd(node.kind());
    let owners = owners
        .filter(|(node, cause)| !node.namespace.is_empty() || node.resource.is_custom() || is_named(node, *cause));
    homes.extend(owners.map(|(node, _)| &*node.namespace));
    if homes.contains("") || homes.len() > MAX_NAMESPACES {
        want(&|it| is_whole || is_common(&it.kind), "");
    }
    if is_whole && going.namespaces.len() > MAX_NAMESPACES {
        want(&|it| it.namespaced, "");
    }
    for home in homes.iter().filter(|home| !home.is_empty()).take(MAX_NAMESPACES).chain(&going.namespaces) {
        want(
            &|it| {
                it.namespaced
                    && if let Reach::Within(kinds) = reach { kinds.iter().any(|known| **known == *it) } else { true }
            },
            home,
        );
    }

    let has = |test: &dyn Fn(&GroupKind) -> bool| going.gone().any(|(node, _)| test(node.kind()));
    let (has_claims, has_workloads) = (has(&is_claim), has(&is_operator_kind));
    let has_accounts = going.gone().any(|(it, _)| it.kind().is("", "ServiceAccount") && &*it.name != "default");
    want(&|it| is_caller(&it.kind) || (has_claims && is_volume(&it.kind)), "");
    want(&|it| !going.crds.is_empty() && is_namespace(&it.kind), "");
    if is_whole {
        let names_others = |it: &Resource| it.is_custom() || is_operator_kind(&it.kind) || !it.namespaced;
        want(&|it| (names_others(it) && !is_crd(&it.kind) && !it.kind.is("", "Node")) || it.kind.group == RBAC, "");
    } else if has_workloads || has_accounts {
        want(&|it| it.kind.group == RBAC && !it.namespaced, "");
        for resource in operated(&going, index, mapper) {
            want(&|it| it == resource, "");
            for account in by_roles(resource, "", &index.rbac).into_iter().flatten() {
                want(&|it| is_operator_kind(&it.kind), &account.namespace);
            }
        }
    }
    all
}

/// The kinds whose roles name a workload that goes.
fn operated<'a>(going: &Going<'_>, index: &Index, mapper: &'a RestMapper) -> Vec<&'a Resource> {
    let accounts = going.gone().filter_map(|(node, _)| Some((node, node.pods()?)));
    let accounts: BTreeSet<Account> = accounts
        .map(|(it, pods)| Account { namespace: it.namespace.to_string(), name: pods.service_account.clone() })
        .collect();
    let is_theirs = |binding: &Binding| binding.subjects().any(|it| accounts.iter().any(|account| it.names(account)));
    let is_operated = |it: &&Resource| index.rbac.bindings_with("", |role| is_operators_role(role, it)).any(is_theirs);
    mapper.content().map(|it| &**it).filter(|it| it.is_custom() && !accounts.is_empty()).filter(is_operated).collect()
}
