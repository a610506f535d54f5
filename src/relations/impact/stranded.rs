//! What stays, and loses its operator, its backend or something that it names.

use std::collections::{BTreeSet, HashMap};

use super::going::Going;
use super::index::{Call, Fact, Node, RBAC};
use crate::api::{GroupKind, Resource};
use crate::relations::names;
use crate::relations::operators::{Suspects, VERBS, is_named_like};
use crate::relations::rbac::{Account, Binding, Rbac};

pub struct Losses<'a> {
    going: &'a Going<'a>,
    rbac: &'a Rbac,
    workloads: Vec<usize>,
    /// By kind, namespace and field managers. Thousands of objects share an operator.
    operators: HashMap<(&'a Resource, &'a str, &'a [String]), Option<String>>,
    has_rights_or_workloads: bool,
}

pub fn binding_kind(namespace: &str) -> GroupKind {
    GroupKind::new(RBAC, if namespace.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" })
}

impl<'a> Losses<'a> {
    pub fn new(going: &'a Going<'a>, rbac: &'a Rbac) -> Self {
        let workloads = (0..going.nodes.len()).filter(|at| going.nodes[*at].pods().is_some()).collect();
        let matters = |it: &Node| it.pods().is_some() || it.kind().group == RBAC || it.kind().is("", "ServiceAccount");
        let has_rights_or_workloads = going.gone().any(|(node, _)| matters(node));
        Self { going, rbac, workloads, operators: HashMap::new(), has_rights_or_workloads }
    }

    /// Why nobody would be left to remove its finalizer.
    pub fn of_operator(&mut self, node: &'a Node) -> Option<String> {
        let key = (&*node.resource, &*node.namespace, &node.cleanup().filter(|_| self.has_rights_or_workloads)?[..]);
        if !self.operators.contains_key(&key) {
            self.operators.insert(key, self.find_lost_operator(key));
        }
        self.operators[&key].clone()
    }

    fn find_lost_operator(&self, (resource, namespace, managers): (&Resource, &str, &[String])) -> Option<String> {
        let workload = |at: usize| Some((at, &self.going.nodes[at], self.going.nodes[at].pods()?));
        let among = |suspects: Suspects| {
            let all = self.workloads.iter().copied().filter_map(workload);
            all.filter(|(_, it, pods)| suspects.includes(&it.namespace, &it.name, pods)).collect::<Vec<_>>()
        };
        let mut all = Suspects::of(resource, namespace, managers.to_vec(), self.rbac)
            .into_iter()
            .map(among)
            .find(|it| !it.is_empty())?;
        // Several controllers can share a role.
        if all.iter().any(|(_, it, pods)| is_named_like(&it.name, pods, managers)) {
            all.retain(|(_, it, pods)| is_named_like(&it.name, pods, managers));
        }
        let mut losses = Vec::new();
        for (at, operator, pods) in all {
            let account = Account { namespace: operator.namespace.to_string(), name: pods.service_account.clone() };
            let bindings = self.rbac.bindings_with(namespace, |role| role.allows(resource, &VERBS));
            let own: Vec<&Binding> = bindings.filter(|it| it.subjects().any(|it| it.names(&account))).collect();
            let binding = &own.first()?.metadata;
            let what = if self.going.goes(at) {
                "goes"
            } else if self.going.takes(&GroupKind::new("", "ServiceAccount"), &account.namespace, &account.name) {
                "loses its ServiceAccount"
            } else if own.iter().all(|it| self.is_revoked(it)) {
                "loses that right"
            } else {
                return None;
            };
            losses.push(format!(
                "nothing could remove its finalizer: {} in {}, which may update it by {}/{}, {what}",
                operator.label(),
                operator.namespace,
                binding_kind(&binding.namespace).kind,
                binding.name
            ));
        }
        losses.into_iter().next()
    }

    fn is_revoked(&self, binding: &Binding) -> bool {
        let ((home, role), own) = (binding.role(), &binding.metadata);
        self.going.takes(&binding_kind(&own.namespace), &own.namespace, &own.name)
            || self.going.takes(&GroupKind::new(RBAC, &binding.role_ref.kind), home, role)
    }

    /// The first object that it names, and that goes.
    pub fn of_name(&self, node: &Node) -> Option<String> {
        node.facts.iter().find_map(|fact| {
            let Fact::Names(mention) = fact else { return None };
            let (nodes, home) = (self.going.nodes, mention.namespace.as_deref().unwrap_or(&node.namespace));
            let near = BTreeSet::from([home, ""]).into_iter().flat_map(|home| self.going.called(home, &mention.name));
            let (meant, fits) =
                names::meant(near.map(|at| (at, nodes[at].kind())).collect(), &mention.field, mention.kind.as_deref());
            let lost =
                meant.first().filter(|_| fits && meant.iter().all(|at| self.going.goes(*at))).map(|at| &nodes[*at])?;
            let place = if lost.namespace == node.namespace || lost.namespace.is_empty() {
                String::new()
            } else {
                format!(" in {}", lost.namespace)
            };
            Some(format!("it names {}{place} ({})", lost.label(), mention.field))
        })
    }

    /// Whether the Service goes, or all that is behind it.
    pub fn is_unanswered(&self, Call { namespace, service, .. }: &Call) -> bool {
        let (kind, nodes) = (GroupKind::new("", "Service"), self.going.nodes);
        let mut facts = self.going.find(&kind, namespace, service).into_iter().flat_map(|at| &nodes[at].facts);
        let selector = facts.find_map(|fact| if let Fact::Selector(it) = fact { Some(it) } else { None });
        let is_behind = |at: &&usize| {
            let pods = nodes[**at].pods().filter(|_| *nodes[**at].namespace == **namespace);
            pods.zip(selector)
                .is_some_and(|(pods, it)| it.iter().all(|(key, value)| pods.labels.get(key) == Some(value)))
        };
        let mut behind = self.workloads.iter().filter(is_behind).peekable();
        self.going.takes(&kind, namespace, service)
            || (behind.peek().is_some() && behind.all(|at| self.going.goes(*at)))
    }
}
