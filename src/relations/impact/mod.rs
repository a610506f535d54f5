//! What a deletion would destroy, strand and leave, each with the evidence.

mod going;
pub mod index;
pub mod reads;
mod stranded;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Serialize, Serializer};

use self::going::{Cause, Going};
pub use self::index::Index;
use self::index::{Fact, Node};
use self::stranded::{Losses, binding_kind};
use super::kinds::{is_claim, is_namespace};
use super::names::objects::Place;
use super::rbac::Subject;
use super::volumes::is_data;
use crate::api::{GroupKind, Resource};

/// What Kubernetes makes for a workload or a Service.
const MADE: [(&str, &str); 5] = [
    ("", "Pod"),
    ("apps", "ReplicaSet"),
    ("apps", "ControllerRevision"),
    ("batch", "Job"),
    ("discovery.k8s.io", "EndpointSlice"),
];

/// Each list has the worst first.
#[derive(Clone, Default, Serialize)]
pub struct Impact {
    /// What goes besides the objects that are named.
    pub destroyed: Vec<Effect>,
    /// What stays, and needs something that goes.
    pub stranded: Vec<Effect>,
    /// What stays, and is there only for something that goes.
    pub left: Vec<Effect>,
    /// What refuses the deletion. `why` is the annotation's text.
    pub protected: Vec<Effect>,
    #[serde(skip)]
    pub seen: Seen,
    /// As in the index.
    #[serde(skip)]
    pub finalized_in: HashSet<Arc<str>>,
}

/// How far the reading came in its time.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Seen {
    #[default]
    All,
    /// What is named, and a CRD's instances.
    Nearest,
    Less,
}

#[derive(Clone, Serialize)]
pub struct Effect {
    #[serde(flatten, serialize_with = "type_of")]
    pub resource: Arc<Resource>,
    pub namespace: Arc<str>,
    pub name: Box<str>,
    pub harm: Harm,
    pub why: Arc<str>,
    /// Nobody is surprised that it goes: it is in a namespace that was named, or is a workload's Pod or the like.
    #[serde(skip)]
    pub is_content: bool,
}

fn type_of<S: Serializer>(resource: &Arc<Resource>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map([("apiVersion", resource.api_version()), ("kind", resource.kind.kind.clone())])
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Harm {
    /// Requests of the whole cluster fail.
    Cluster,
    /// A claim, or a volume and its disk.
    Data,
    /// It has a finalizer, which often stands for something outside the cluster.
    Cleanup,
    Other,
}

impl Effect {
    pub fn label(&self) -> String {
        format!("{}/{}", self.resource.kind.kind, self.name)
    }
}

/// Thousands of objects can go for one reason.
#[derive(Default)]
struct Reasons(HashSet<Arc<str>>);

impl Reasons {
    fn effect(&mut self, node: &Node, why: &str) -> Effect {
        let harm = match node.kind() {
            kind if is_data(kind) => Harm::Data,
            _ if node.cleanup().is_some() => Harm::Cleanup,
            _ => Harm::Other,
        };
        let why = self.0.get(why).cloned().unwrap_or_else(|| why.into());
        self.0.insert(why.clone());
        Effect {
            resource: node.resource.clone(),
            namespace: node.namespace.clone(),
            name: node.name.clone(),
            harm,
            why,
            is_content: false,
        }
    }
}

impl Impact {
    pub fn of(roots: &[Place], index: &Index) -> Self {
        let (going, mut reasons, mut impact) = (Going::with(roots, index), Reasons::default(), Self::default());
        impact.add_destroyed(&going, roots, &mut reasons);
        impact.add_staying(&going, index, &mut reasons);
        for all in [&mut impact.destroyed, &mut impact.stranded, &mut impact.left, &mut impact.protected] {
            all.sort_unstable_by(|a, b| {
                (a.harm, &a.resource, &a.namespace, &a.name).cmp(&(b.harm, &b.resource, &b.namespace, &b.name))
            });
        }
        Self { finalized_in: index.finalized_in.clone(), ..impact }
    }

    fn add_destroyed(&mut self, going: &Going<'_>, roots: &[Place], reasons: &mut Reasons) {
        let named: HashSet<&str> = roots.iter().filter(|it| is_namespace(&it.kind)).map(|it| &*it.name).collect();
        let mut protecting = HashMap::new();
        for (node, cause) in going.gone() {
            let other = |at: usize| {
                let other = &going.nodes[at];
                let is_near = other.namespace == node.namespace || other.namespace.is_empty();
                if is_near { other.label() } else { format!("{} in {}", other.label(), other.namespace) }
            };
            let why = match cause {
                Cause::Named => None,
                Cause::Namespace => Some("it is in the namespace".to_owned()),
                Cause::Crd => Some("its CRD goes".to_owned()),
                Cause::Owner(owner) => Some(format!("its owner {} goes", other(owner))),
                Cause::Installer(installer) => Some(format!("{} installed it", other(installer))),
                Cause::Claim(claim) => Some(format!("its disk is deleted with {}", other(claim))),
            };
            let is_made = matches!(cause, Cause::Owner(owner) if !going.nodes[owner].resource.is_custom())
                && node.kind().is_any(&MADE);
            let is_content = is_made || named.contains(&*node.namespace);
            self.destroyed.extend(why.map(|why| Effect { is_content, ..reasons.effect(node, &why) }));
            self.protected.extend(node.protection().map(|reason| reasons.effect(node, reason)));
            if cause == Cause::Crd {
                protecting
                    .entry(&node.namespace)
                    .or_insert_with(|| going.find(&GroupKind::new("", "Namespace"), "", &node.namespace));
            }
            for fact in &node.facts {
                let Fact::Removes(removal) = fact else { continue };
                let why: Arc<str> = format!("{} installed it in another cluster", node.label()).into();
                self.destroyed.extend(removal.objects.iter().filter(|_| removal.is_remote).map(|it| Effect {
                    resource: Arc::new(Resource { kind: it.kind.clone(), ..Resource::default() }),
                    namespace: it.namespace.as_str().into(),
                    name: it.name.as_str().into(),
                    harm: if is_claim(&it.kind) { Harm::Data } else { Harm::Other },
                    why: why.clone(),
                    is_content: false,
                }));
            }
        }
        // A namespace's annotation also keeps a CRD from taking what is in it.
        let namespaces = protecting.into_values().flatten().filter(|at| !going.goes(*at)).map(|at| &going.nodes[at]);
        self.protected.extend(namespaces.filter_map(|it| Some(reasons.effect(it, it.protection()?))));
    }

    fn add_staying(&mut self, going: &Going<'_>, index: &Index, reasons: &mut Reasons) {
        let mut losses = Losses::new(going, &index.rbac);
        let claims: HashMap<u64, &Node> =
            going.gone().filter(|(it, _)| is_claim(it.kind())).map(|(it, _)| (it.uid, it)).collect();
        for node in going.staying() {
            let calls = node.facts.iter().filter_map(|fact| if let Fact::Calls(it) = fact { Some(it) } else { None });
            let claim =
                node.facts.iter().find_map(|fact| if let Fact::Claim(uid, _) = fact { claims.get(uid) } else { None });
            if let Some(call) = calls.filter(|call| losses.is_unanswered(call)).min_by_key(|call| !call.is_fatal) {
                let why = format!("it calls Service/{} in {}, so {}", call.service, call.namespace, call.effect);
                let harm = if call.is_fatal { Harm::Cluster } else { Harm::Other };
                self.left.push(Effect { harm, ..reasons.effect(node, &why) });
            } else if let Some(claim) = claim {
                let why = format!("it becomes Released, with the data of {} in {}", claim.label(), claim.namespace);
                self.left.push(reasons.effect(node, &why));
            } else if let Some(why) = losses.of_operator(node).or_else(|| losses.of_name(node)) {
                self.stranded.push(reasons.effect(node, &why));
            }
        }
        for binding in &index.rbac.bindings {
            let is_lost = |subject: &Subject| match subject {
                Subject::Account(it) => going.takes(&GroupKind::new("", "ServiceAccount"), &it.namespace, &it.name),
                Subject::AccountsOf(namespace) => going.namespaces.contains(&**namespace),
                _ => false,
            };
            let (meta, subjects) = (&binding.metadata, binding.subjects().collect::<Vec<_>>());
            let at =
                going.find(&binding_kind(&meta.namespace), &meta.namespace, &meta.name).filter(|at| !going.goes(*at));
            if let Some(at) = at.filter(|_| !subjects.is_empty() && subjects.iter().all(is_lost)) {
                let why = format!(
                    "it gives {}/{} to whoever next makes a ServiceAccount of the same name",
                    binding.role_ref.kind, binding.role_ref.name
                );
                self.left.push(reasons.effect(&going.nodes[at], &why));
            }
        }
    }
}
