//! The little that is kept of each object, to say what a deletion would do to it.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use crate::api::builtin::{Backend, spec_of, view};
use crate::api::details::{Certainty, Mention, Pods};
use crate::api::{GroupKind, Labels, Meta, Resource, WebhookConfiguration};
use crate::relations::finalizers::has_third_party;
use crate::relations::installers::{InstallerKind, Removal, helm_release_of};
use crate::relations::kinds::is_workload;
use crate::relations::names::objects::Place;
use crate::relations::rbac::Rbac;
use crate::relations::volumes::{Disk, is_volume};
use crate::relations::{marks, operators, transform};
use crate::util::hash;

pub const RBAC: &str = "rbac.authorization.k8s.io";

#[derive(Default)]
pub struct Index {
    pub nodes: Vec<Node>,
    pub rbac: Rbac,
    /// The namespaces in which something has a third-party finalizer.
    pub finalized_in: HashSet<Arc<str>>,
    uids: HashSet<u64>,
    namespaces: HashSet<Arc<str>>,
}

pub struct Node {
    pub resource: Arc<Resource>,
    pub namespace: Arc<str>,
    pub name: Box<str>,
    /// Hashes, as are those of its owners.
    pub uid: u64,
    pub owners: Box<[u64]>,
    pub facts: Box<[Fact]>,
}

pub enum Fact {
    /// It has a third-party finalizer. These wrote that, or its status.
    Cleanup(Vec<String>),
    Protected(Box<str>),
    Names(Mention),
    Pods(Box<Pods>),
    Selector(Labels),
    Removes(Box<Removal>),
    InstalledBy(Box<Place>),
    /// A volume: the hash of its claim's UID, and whether its disk is deleted with that.
    Claim(u64, bool),
    Calls(Box<Call>),
}

/// The API server's calls to a Service, for a webhook or an aggregated API.
pub struct Call {
    pub namespace: String,
    pub service: String,
    /// What happens when nobody answers.
    pub effect: String,
    pub is_fatal: bool,
}

pub fn is_caller(kind: &GroupKind) -> bool {
    kind.kind.ends_with("WebhookConfiguration") || kind.is("apiregistration.k8s.io", "APIService")
}

/// Whether more than its metadata is needed.
pub fn reads_whole(resource: &Resource) -> bool {
    let kind = &resource.kind;
    resource.is_custom()
        || kind.group == RBAC
        || (is_workload(kind) && kind.kind != "ReplicaSet")
        || is_caller(kind)
        || is_volume(kind)
        || kind.is_any(&[("", "Service"), ("networking.k8s.io", "Ingress")])
}

impl Node {
    pub fn kind(&self) -> &GroupKind {
        &self.resource.kind
    }

    pub fn label(&self) -> String {
        format!("{}/{}", self.kind().kind, self.name)
    }

    pub fn pods(&self) -> Option<&Pods> {
        self.facts.iter().find_map(|fact| if let Fact::Pods(pods) = fact { Some(&**pods) } else { None })
    }

    pub fn cleanup(&self) -> Option<&Vec<String>> {
        self.facts.iter().find_map(|fact| if let Fact::Cleanup(managers) = fact { Some(managers) } else { None })
    }

    pub fn protection(&self) -> Option<&str> {
        self.facts.iter().find_map(|fact| if let Fact::Protected(reason) = fact { Some(&**reason) } else { None })
    }
}

impl Index {
    /// `body` is null unless `reads_whole`. An object may be noted twice.
    pub fn note(&mut self, resource: &Arc<Resource>, meta: &Meta, body: &Value) {
        let (kind, uid) = (&resource.kind, hash(&meta.uid));
        if !self.uids.insert(uid) {
            return;
        }
        self.rbac.add(kind, body);
        let namespace =
            self.namespaces.get(&*meta.namespace).cloned().unwrap_or_else(|| meta.namespace.as_str().into());
        self.namespaces.insert(namespace.clone());
        self.finalized_in.extend(has_third_party(meta).then(|| namespace.clone()));
        let owners = meta.owner_references.iter().map(|owner| hash(&owner.uid)).collect();
        let (resource, name, facts) = (resource.clone(), meta.name.as_str().into(), facts(resource, meta, body).into());
        self.nodes.push(Node { resource, namespace, name, uid, owners, facts });
    }
}

fn facts(resource: &Resource, meta: &Meta, body: &Value) -> Vec<Fact> {
    let (kind, mut all) = (&resource.kind, Vec::new());
    all.extend(marks::protection(kind, meta).map(|reason| Fact::Protected(reason.into())));
    let installer = helm_release_of(meta).filter(|_| marks::kept(meta).is_none() && meta.owner_references.is_empty());
    all.extend(installer.map(|(it, home, name)| Fact::InstalledBy(Box::new(Place::new(&it.kind, home, name)))));
    if resource.is_custom() && has_third_party(meta) {
        let installer = InstallerKind::of(kind);
        all.push(Fact::Cleanup(
            installer.map_or_else(|| operators::managers(body), |it| vec![it.controller.to_owned()]),
        ));
        all.extend(installer.and_then(|it| (it.removal)(body)).map(|removal| Fact::Removes(Box::new(removal))));
    }
    // The workload that made it stands for it.
    let is_made = is_workload(kind) && meta.controller().is_some_and(|owner| is_workload(&owner.group_kind()));
    if body.is_null() || is_made {
        return all;
    }
    let is_name = |it: &Mention| it.certainty > Certainty::Likely || it.kind.is_some() || it.field.ends_with("Name");
    if kind.group != RBAC && !is_caller(kind) {
        all.extend(transform::mentions(kind, body, meta).into_iter().filter(is_name).map(Fact::Names));
    }
    all.extend(is_workload(kind).then(|| Fact::Pods(Box::new(transform::pods(kind, body)))));
    all.extend(spec_of(body).get("selector").filter(|_| kind.is("", "Service")).map(|it| Fact::Selector(view(it))));
    let claim = body.pointer("/spec/claimRef/uid").and_then(Value::as_str).filter(|_| is_volume(kind));
    all.extend(claim.map(|uid| Fact::Claim(hash(uid), Disk::of(body).is_some())));
    if is_caller(kind) {
        all.extend(calls(body).into_iter().map(|call| Fact::Calls(Box::new(call))));
    }
    all
}

fn calls(body: &Value) -> Vec<Call> {
    let call = |backend: Backend, effect: String, is_fatal| {
        backend.service.map(|service| Call { namespace: service.namespace, service: service.name, effect, is_fatal })
    };
    let webhooks = view::<WebhookConfiguration>(body).webhooks.into_iter().filter_map(|webhook| {
        let is_fatal = webhook.failure_policy != "Ignore";
        let effect = if is_fatal { "fail" } else { "go unchecked" };
        call(
            webhook.client_config,
            format!("the requests that its webhook {} covers will {effect}", webhook.name),
            is_fatal,
        )
    });
    webhooks.chain(call(view(spec_of(body)), "every namespace deletion will hang".to_owned(), true)).collect()
}
