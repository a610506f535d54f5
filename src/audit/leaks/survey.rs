//! All objects in a cluster and which of them are in use, to find the families in it.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::object::{HELM_RELEASES, Key, Object, Ownerless};
use super::presets;
use crate::api::{Meta, Resource, RestMapper, keys};
use crate::ownership::decide::left_alone;
use crate::relations::names::{self, Certainty, Form};
use crate::relations::{helm, installers, kinds, usage};
use crate::util::{hash, text};

/// The kinds that are most often generated and forgotten.
pub const OFTEN_LEAKED: [(&str, &str); 4] =
    [("", "Secret"), ("", "ConfigMap"), ("", "PersistentVolumeClaim"), ("batch", "Job")];

/// By these labels, programs find objects through the API: Sealed Secrets its keys, and Grafana's sidecar.
const FOUND_BY_LABEL: [&str; 2] = ["sealedsecrets.bitnami.com/", "grafana_"];

/// An object that names more namespaces than this is taken to mean any.
const MAX_NAMESPACES: usize = 4;

#[derive(Default)]
pub struct Survey {
    pub objects: Vec<Object>,
    /// The kinds of which every object was seen. Of any other, no object can be called gone.
    pub listed: HashSet<Arc<Resource>>,
    pub skips_presets: bool,
    /// Hashes of the namespace, kind and name of what workloads name.
    used: HashSet<u64>,
    /// Hashes of the namespace and name of what other objects mention. An empty namespace stands for any.
    mentioned: HashSet<u64>,
    /// By namespace and name. One that was uninstalled with `--keep-history` counts, since it can be rolled back.
    releases: HashSet<(Arc<str>, Box<str>)>,
    texts: HashSet<Arc<str>>,
}

/// Whether more than the metadata is needed, to see what such an object names.
pub fn reads_whole(resource: &Resource) -> bool {
    is_workload(resource) || usage::is_searched(resource)
}

fn is_workload(resource: &Resource) -> bool {
    static USERS: LazyLock<[Resource; 12]> = LazyLock::new(usage::users);
    USERS.iter().any(|user| user.kind == resource.kind)
}

/// Whether it could be a leak. Helm and Flux never delete a hook, whatever its labels say.
pub fn is_unmanaged(resource: &Resource, meta: &Meta, own_namespace: &str) -> bool {
    (resource.kind.is_any(&OFTEN_LEAKED) || resource.kind.is_any(&kinds::IDENTITIES))
        && !meta.labels.keys().any(|key| FOUND_BY_LABEL.iter().any(|prefix| key.starts_with(prefix)))
        && !installers::is_configuration(meta)
        && meta.owner_references.is_empty()
        && (!installers::is_installed(meta) || meta.annotations.contains_key(keys::HELM_HOOK))
        && !left_alone::applies(&resource.kind, meta, own_namespace)
}

impl Survey {
    /// `body` is null unless `reads_whole`. With `is_ownerless`, it may become a member of a family.
    pub fn note(
        &mut self,
        resource: &Arc<Resource>,
        meta: &Meta,
        body: &Value,
        is_ownerless: bool,
        mapper: &RestMapper,
    ) {
        let namespace = self.intern(&meta.namespace);
        if is_workload(resource) {
            self.used.extend(
                usage::names_in(&resource.kind, body).iter().map(|(kind, name)| hash((&*namespace, kind, name))),
            );
        }
        if usage::is_searched(resource) {
            self.note_mentions(resource, meta, body);
        }
        if helm::is_record(&resource.kind, meta) {
            self.releases.insert((namespace.clone(), helm::release_name(meta).into()));
        }
        let ownerless = is_ownerless.then(|| Box::new(self.ownerless(resource, meta, body, mapper)));
        self.objects.push(Object {
            resource: resource.clone(),
            namespace,
            name: meta.name.as_str().into(),
            created: meta.creation_timestamp,
            is_owned: !meta.owner_references.is_empty(),
            recurs: meta.controller().is_some_and(|owner| owner.kind == "StatefulSet"),
            ownerless,
        });
    }

    /// Call it once, after the last object.
    pub fn finish(&mut self, listed: impl IntoIterator<Item = Arc<Resource>>) {
        self.listed = listed.into_iter().collect();
        if self.has_listed("", "Secret") && self.has_listed("", "ConfigMap") {
            self.listed.insert(HELM_RELEASES.clone());
        }
        for (namespace, name) in self.releases.drain() {
            let resource = HELM_RELEASES.clone();
            let (created, is_owned, recurs, ownerless) = Default::default();
            self.objects.push(Object { resource, namespace, name, created, is_owned, recurs, ownerless });
        }
        // Kinds are listed side by side, and the result must not depend on which ended first.
        self.objects
            .sort_unstable_by(|a, b| (&a.namespace, &a.name, &a.resource).cmp(&(&b.namespace, &b.name, &b.resource)));
        self.texts = HashSet::new();
    }

    /// The objects of every kind that have this name.
    pub fn named(&self, namespace: &str, name: &str) -> &[Object] {
        let start = self.objects.partition_point(|object| (&*object.namespace, &*object.name) < (namespace, name));
        let same =
            self.objects[start..].iter().take_while(|object| &*object.name == name && &*object.namespace == namespace);
        &self.objects[start..start + same.count()]
    }

    pub fn find(&self, resource: &Resource, namespace: &str, name: &str) -> Option<&Object> {
        let named = self.named(if resource.namespaced { namespace } else { "" }, name);
        named.iter().find(|object| object.resource.kind == resource.kind)
    }

    pub fn has_listed(&self, group: &str, kind: &str) -> bool {
        self.listed.iter().any(|resource| resource.kind.is(group, kind))
    }

    /// Whether a Pod, a pod template, a ServiceAccount or an Ingress names it.
    pub fn is_mounted(&self, object: &Object) -> bool {
        let spellings = usage::spellings(&object.resource.kind, &object.name);
        spellings.iter().any(|(kind, name)| self.used.contains(&hash((&*object.namespace, kind, name))))
    }

    pub fn is_in_use(&self, object: &Object) -> bool {
        let is_mentioned =
            || [&*object.namespace, ""].iter().any(|home| self.mentioned.contains(&hash((home, &*object.name))));
        if kinds::can_run(&object.resource.kind) {
            object.ownerless.as_ref().is_some_and(|found| found.is_running)
        } else {
            self.is_mounted(object) || (usage::can_be_named(&object.resource.kind) && is_mentioned())
        }
    }

    /// Wider than the collector's own search, since it is made for all namespaces at once.
    fn note_mentions(&mut self, resource: &Resource, meta: &Meta, body: &Value) {
        let (mut names, mut homes) = (HashSet::new(), HashSet::from([meta.namespace.clone()]));
        let references = names::in_object(&resource.kind, body, Certainty::Possible);
        for found in references.iter().filter(|found| found.form != Form::Label) {
            let (home, name) = found.name.split_once('/').map_or((None, found.name), |(home, name)| (Some(home), name));
            if text::is_domain(name) {
                let home = home.or(names::is_namespace_field(found.field).then_some(name));
                homes.extend(home.filter(|home| text::is_namespace_name(home)).map(str::to_owned));
                names.insert(name.to_owned());
            }
        }
        // A volume may repeat its claim's name elsewhere, and that is no use of the claim.
        let claim = body.pointer("/spec/claimRef/name").and_then(Value::as_str);
        names.retain(|name| Some(name.as_str()) != claim);
        if homes.len() > MAX_NAMESPACES {
            homes = HashSet::from([String::new()]);
        }
        self.mentioned.extend(homes.iter().flat_map(|home| names.iter().map(move |name| hash((home, name)))));
    }

    fn ownerless(&mut self, resource: &Resource, meta: &Meta, body: &Value, mapper: &RestMapper) -> Ownerless {
        let mut values = Vec::new();
        for (key, value) in &meta.labels {
            values.push((Key::Label(self.intern(key)), self.intern(value)));
        }
        for (key, value) in &meta.annotations {
            match value.split_once('/') {
                None if text::is_domain(value) => values.push((Key::Annotation(self.intern(key)), self.intern(value))),
                Some((home, name)) if home == meta.namespace => {
                    values.push((Key::Qualified(self.intern(key)), self.intern(name)));
                }
                _ => {}
            }
        }
        Ownerless {
            values: values.into(),
            writer: self.intern(meta.managed_fields.first().map_or("", |entry| &entry.manager)),
            is_running: kinds::can_run(&resource.kind) && !kinds::has_finished(body),
            is_hook: meta.annotations.contains_key(keys::HELM_HOOK),
            preset: if self.skips_presets {
                None
            } else {
                presets::fitting(resource, meta, mapper, |text| self.intern(text))
            },
        }
    }

    fn intern(&mut self, text: &str) -> Arc<str> {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text: Arc<str> = text.into();
            self.texts.insert(text.clone());
            text
        })
    }
}
