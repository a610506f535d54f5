//! A small cluster of Secrets and their owners, and all that people and tools do to it.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::one_in;
use crate::api::keys;
use crate::api::meta::Meta;
use crate::decide::catalog::Unserved;
use crate::decide::fixtures::{at, rulebook};
use crate::decide::ownership::question::{Answer, Question};
use crate::decide::ownership::rulebook::Rulebook;
use crate::decide::resource::Resource;

pub const OWNER_GONE_FOR: i64 = 60;
pub const NEVER_OWNED_FOR: i64 = 100;
const NAMESPACES: [&str; 2] = ["x", "y"];
const NAMES: [&str; 2] = ["a", "b"];

/// Rules, and what the model knows them to mean.
pub struct Rules {
    pub book: Rulebook,
    /// The kinds that own a Secret, under the name in its label `of`.
    pub owner_kinds: &'static [&'static str],
    /// Where those are, if not beside the Secret.
    pub owner_namespace: Option<&'static str>,
    pub collects_never_owned: bool,
}

pub fn rulebooks() -> Vec<Rules> {
    let owner = |kind: &str, more: &str| {
        format!("{{object: {{apiVersion: x.io/v1, kind: {kind}, name: $(label:of), {more}}}}}")
    };
    let (widget, tracked, gadget) =
        (owner("Widget", ""), owner("Widget", "track: true"), owner("Gadget", "track: true"));
    let shapes: [(Vec<String>, &[&str], _); 5] = [
        (vec![widget.clone()], &["Widget"], None),
        (vec![tracked.clone()], &["Widget"], None),
        (vec![owner("Widget", "namespace: x")], &["Widget"], Some("x")),
        (vec![format!("{gadget}, {widget}")], &["Widget", "Gadget"], None),
        (vec![tracked, gadget], &["Widget", "Gadget"], None),
    ];
    let mut all = Vec::new();
    for (rules, owner_kinds, owner_namespace) in shapes {
        for collects_never_owned in [false, true] {
            let collect =
                if collects_never_owned { format!("neverOwnedFor: {NEVER_OWNED_FOR}s") } else { String::new() };
            let specs: Vec<String> = rules
                .iter()
                .map(|owners| format!("{{match: {{kinds: [SECRET]}}, owners: [{owners}], collect: {{{collect}}}}}"))
                .collect();
            let book = rulebook(&specs.iter().map(String::as_str).collect::<Vec<_>>());
            all.push(Rules { book, owner_kinds, owner_namespace, collects_never_owned });
        }
    }
    all
}

/// Kind, namespace and name.
pub type Place = (String, String, String);

#[derive(Clone)]
pub struct Secret {
    pub meta: Meta,
    /// The version before, which a stale read returns.
    pub previous: Meta,
    pub born: i64,
    /// The UID that Orderly linked it to, for as long as the object says so.
    pub linked: Option<String>,
    /// Names in `of` for which Orderly has been told of a present owner.
    pub seen: Vec<String>,
    pub is_mounted: bool,
}

#[derive(Default)]
pub struct World {
    pub now: i64,
    pub owners: BTreeMap<Place, Meta>,
    pub secrets: Vec<Secret>,
    serial: u32,
}

impl World {
    pub fn fresh_id(&mut self) -> String {
        self.serial += 1;
        self.serial.to_string()
    }

    pub fn store(&mut self, index: usize, meta: Meta) {
        let meta = Meta { resource_version: self.fresh_id(), ..meta };
        self.secrets[index].previous = std::mem::replace(&mut self.secrets[index].meta, meta);
    }

    /// A live read, which sometimes fails.
    pub fn answer(&self, question: &Question, rng: &mut Rng) -> Answer {
        if one_in(rng, 8) {
            return Answer::unknown(&"timed out");
        }
        let find = |kind: &str, namespace: &str, name: &str, uid: Option<&str>| {
            let found = self
                .owners
                .get(&(kind.into(), namespace.into(), name.into()))
                .filter(|owner| uid.is_none_or(|uid| owner.uid == uid));
            found.map_or(Answer::Absent, |owner| Answer::object(&Resource::new("x.io/v1", kind, "", true), owner))
        };
        match question {
            Question::Named { kind, .. } if one_in(rng, 20) => Answer::unserved(&kind.kind, Unserved::Stale),
            Question::Named { kind, namespace, name } => find(&kind.kind, namespace, name, None),
            Question::Exact { owner, namespace } => find(&owner.kind, namespace, &owner.name, Some(&owner.uid)),
            Question::Mounted(target)
                if self.secrets.iter().any(|secret| secret.meta.name == target.name && secret.is_mounted) =>
            {
                Answer::present("a Pod")
            }
            Question::Mounted(_) => Answer::Absent,
            other => panic!("these rules never ask for {other}"),
        }
    }

    /// An owner comes, begins to go, or is gone.
    pub fn change_owner(&mut self, rng: &mut Rng) {
        let place: Place = (
            ["Widget", "Widget", "Gadget"][rng.usize(..3)].into(),
            NAMESPACES[rng.usize(..2)].into(),
            NAMES[rng.usize(..2)].into(),
        );
        let Some(mut owner) = self.owners.remove(&place) else {
            let owner =
                Meta { namespace: place.1.clone(), name: place.2.clone(), uid: self.fresh_id(), ..Meta::default() };
            return drop(self.owners.insert(place, owner));
        };
        if owner.is_deleting() || rng.bool() {
            return;
        }
        owner.deletion_timestamp = Some(at(self.now));
        if rng.bool() {
            owner.finalizers.push("orphan".into());
            for index in 0..self.secrets.len() {
                let mut meta = self.secrets[index].meta.clone();
                meta.owner_references.retain(|reference| reference.uid != owner.uid);
                self.store(index, meta);
            }
        }
        self.owners.insert(place, owner);
    }

    /// A Secret about to be created: a new one, or a copy or a restore of another, annotations and all.
    pub fn draft(&mut self, rng: &mut Rng) -> Secret {
        let source = rng.choice(&self.secrets).filter(|_| rng.bool()).map(|secret| secret.meta.clone());
        let mut meta = source.clone().unwrap_or_else(|| Meta {
            labels: [("of".into(), NAMES[rng.usize(..2)].into())].into(),
            ..Meta::default()
        });
        (meta.name, meta.uid, meta.namespace) =
            (format!("s{}", self.fresh_id()), String::new(), NAMESPACES[rng.usize(..2)].into());
        if source.is_some() && rng.bool() {
            meta.owner_references.clear();
            meta.labels.insert(keys::VELERO_RESTORE.into(), self.fresh_id());
        }
        Secret { previous: meta.clone(), meta, born: self.now, linked: None, seen: Vec::new(), is_mounted: false }
    }

    /// Somebody replaces, relabels, keeps or mounts a Secret.
    pub fn edit_secret(&mut self, rng: &mut Rng) {
        let Some(index) = rng.choice(0..self.secrets.len()) else { return };
        let secret = &mut self.secrets[index];
        let mut meta = secret.meta.clone();
        match rng.u8(..6) {
            0 | 1 => meta.owner_references.clear(),
            2 => (meta.owner_references, meta.annotations, secret.linked) = Default::default(),
            3 => drop(meta.labels.insert("of".into(), NAMES[rng.usize(..2)].into())),
            4 => drop(
                meta.annotations
                    .remove(keys::KEEP)
                    .or_else(|| meta.annotations.insert(keys::KEEP.into(), "true".into())),
            ),
            _ => return secret.is_mounted ^= true,
        }
        self.store(index, meta);
    }

    /// Kubernetes' own collector.
    pub fn collect_garbage(&mut self) {
        let exists = |uid: &str, namespace: &str| {
            self.owners.values().any(|owner| owner.uid == uid && owner.namespace == namespace)
        };
        self.secrets.retain(|Secret { meta, .. }| {
            meta.owner_references.iter().all(|owner| exists(&owner.uid, &meta.namespace))
        });
    }
}
