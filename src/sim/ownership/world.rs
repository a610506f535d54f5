//! A small cluster of Secrets, their owners and their users, and all that people and tools do to it.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::sim::play::one_in;

pub const KEEP: &str = "orderly.dev/keep";
pub const RESTORED: &str = "velero.io/restore-name";
/// The users that only a search of the whole cluster finds.
pub const ELSEWHERE: [&str; 3] = ["Issuer", "PersistentVolume", "Gateway in another namespace"];
const NAMESPACES: [&str; 2] = ["x", "y"];
const NAMES: [&str; 2] = ["a", "b"];

/// Kind, namespace and name.
pub type Place = (String, String, String);

/// A live read of the cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum Read {
    Owner(Place),
    /// A Pod that mounts the Secret of this name.
    Pod(String),
    /// One of `ELSEWHERE` that names it.
    Elsewhere(String),
    /// The Helm release that installed it.
    Release(String),
    /// The CRD of this kind.
    Crd(String),
}

#[derive(Clone, Debug)]
pub enum Reply {
    Found(Value),
    NotFound,
    NotServed,
    TimedOut,
}

/// A request that Orderly may see before it is stored.
pub struct OwnerWrite {
    pub place: Place,
    pub before: Value,
    /// None for a deletion with `--cascade=orphan`.
    pub after: Option<Value>,
}

#[derive(Clone)]
pub struct Secret {
    pub object: Value,
    /// The version before, which a stale read returns.
    pub previous: Value,
    pub born: i64,
    /// `Pod`, `Release` or one of `ELSEWHERE`, each with the serial number at which the use began.
    pub users: BTreeMap<&'static str, u64>,
    /// Until when it was last in use.
    pub used_until: Option<i64>,
    /// The UIDs of the owners that have existed in its lifetime.
    pub met: BTreeMap<Place, BTreeSet<String>>,
    /// It was orphaned, or made as a backup, and nobody has wiped Orderly's annotations since.
    pub is_orphan: bool,
    /// Its reference has lost everything that says that Orderly set it.
    pub is_untraceable: bool,
    /// The UID of an owner that stopped naming it, at a time when Orderly could see that.
    pub given_up_by: Option<String>,
}

#[derive(Default)]
pub struct World {
    pub now: i64,
    /// Counts every change. It also serves as the time of creation.
    pub serial: u64,
    pub owners: BTreeMap<Place, Value>,
    pub secrets: Vec<Secret>,
    /// None while Widget is not installed.
    pub widget_crd: Option<Value>,
    /// Until when each owner last existed.
    pub present_until: BTreeMap<Place, i64>,
    /// By UID, until when each owner existed.
    pub lived_until: BTreeMap<String, i64>,
    /// The UIDs of the owners that went with their CRD.
    pub uninstalled: BTreeSet<String>,
    /// Each owner's UID, with every Secret that it has named.
    pub named: BTreeSet<(String, String)>,
}

pub fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

pub fn reference(object: &Value) -> Option<&Value> {
    object["metadata"]["ownerReferences"].get(0)
}

pub fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub fn serial_of(object: &Value) -> u64 {
    text(object, "uid").parse().unwrap()
}

/// The annotation `orderly.dev/reference`, if it was written for this very object.
pub fn own_record(object: &Value) -> Option<Value> {
    let record: Value =
        serde_json::from_str(object["metadata"]["annotations"]["orderly.dev/reference"].as_str()?).ok()?;
    let restore = object["metadata"]["labels"][RESTORED].as_str().unwrap_or_default();
    let provisional = format!("new:{}/{}/{restore}", text(object, "namespace"), text(object, "name"));
    (record["uid"] == text(object, "uid") || record["uid"] == provisional).then_some(record)
}

fn remove(map: &mut Value, key: &str) -> bool {
    map.as_object_mut().and_then(|map| map.remove(key)).is_some()
}

/// The API server takes a field from its manager when another removes it.
fn drop_reference(object: &mut Value) {
    remove(&mut object["metadata"], "ownerReferences");
    remove(&mut object["metadata"], "managedFields");
}

impl World {
    pub fn new() -> Self {
        let mut world = Self::default();
        world.widget_crd = Some(world.new_object("", "widgets.x.io"));
        world
    }

    fn new_object(&mut self, namespace: &str, name: &str) -> Value {
        self.serial += 1;
        let created = jiff::Timestamp::from_second(self.serial.cast_signed()).unwrap();
        json!({"metadata": {"namespace": namespace, "name": name, "uid": self.serial.to_string(), "creationTimestamp": created}})
    }

    pub fn store(&mut self, index: usize, mut object: Value) {
        self.serial += 1;
        object["metadata"]["resourceVersion"] = self.serial.to_string().into();
        self.secrets[index].previous = std::mem::replace(&mut self.secrets[index].object, object);
    }

    pub fn position(&self, field: &str, value: &str) -> Option<usize> {
        self.secrets.iter().position(|secret| text(&secret.object, field) == value)
    }

    pub fn read(&self, read: &Read) -> Reply {
        let user = |name: &str, how: &str| {
            let secret = self.secrets.iter().find(|secret| text(&secret.object, "name") == name);
            secret.filter(|secret| secret.users.contains_key(how)).map(|_| json!({}))
        };
        let found = match read {
            Read::Owner((kind, ..)) if kind == "Widget" && self.widget_crd.is_none() => return Reply::NotServed,
            Read::Owner(place) => self.owners.get(place).cloned(),
            Read::Pod(name) => user(name, "Pod"),
            Read::Elsewhere(name) => ELSEWHERE.iter().find_map(|how| user(name, how)),
            Read::Release(name) => user(name, "Release"),
            Read::Crd(kind) if kind == "Widget" => self.widget_crd.clone(),
            Read::Crd(_) => Some(json!({"metadata": {}})),
        };
        found.map_or(Reply::NotFound, Reply::Found)
    }

    /// An owner comes, is replaced, begins to go, or is gone. An edit or an orphaning is returned, not yet stored.
    pub fn change_owner(&mut self, rng: &mut Rng) -> Option<OwnerWrite> {
        let kind = ["Widget", "Widget", "Gadget"][rng.usize(..3)];
        let place: Place = (kind.into(), NAMESPACES[usize::from(one_in(rng, 6))].into(), NAMES[rng.usize(..2)].into());
        let spec = json!({"secretName": format!("s{}", rng.usize(..2))});
        let Some(mut owner) = self.owners.remove(&place) else {
            if kind == "Gadget" || self.widget_crd.as_ref().is_some_and(|crd| !is_deleting(crd)) {
                self.create_owner(place, spec);
            }
            return None;
        };
        match rng.u8(..7) {
            _ if is_deleting(&owner) => {}
            0..=2 => {}
            3 => self.create_owner(place, owner["spec"].take()),
            4 => {
                owner["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z".into();
                self.owners.insert(place, owner);
            }
            choice => {
                self.owners.insert(place.clone(), owner.clone());
                let after = (choice == 5).then(|| json!({"metadata": owner["metadata"], "spec": spec}));
                return Some(OwnerWrite { place, before: owner, after });
            }
        }
        None
    }

    fn create_owner(&mut self, place: Place, spec: Value) {
        let mut owner = self.new_object(&place.1, &place.2);
        owner["spec"] = spec;
        self.store_owner(place, owner);
    }

    pub fn store_owner(&mut self, place: Place, owner: Value) {
        let name = owner["spec"]["secretName"].as_str().unwrap();
        self.named.insert((text(&owner, "uid").to_owned(), name.to_owned()));
        for secret in self.secrets.iter_mut().filter(|secret| text(&secret.object, "name") == name) {
            secret.given_up_by = None;
        }
        self.owners.insert(place, owner);
    }

    /// Kubernetes removes the references, and may be done with the owner before anyone has looked at it.
    pub fn orphan(&mut self, place: Place, mut owner: Value, is_at_once: bool) {
        for index in 0..self.secrets.len() {
            let mut object = self.secrets[index].object.clone();
            if reference(&object).is_some_and(|reference| reference["uid"] == text(&owner, "uid")) {
                self.secrets[index].is_orphan |= own_record(&object).is_some();
                drop_reference(&mut object);
                self.store(index, object);
            }
        }
        self.owners.remove(&place);
        owner["metadata"]["finalizers"] = json!(["orphan"]);
        owner["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z".into();
        self.owners.extend((!is_at_once).then_some((place, owner)));
    }

    /// The CRD of Widget is deleted with all Widgets, is gone, or is installed again.
    pub fn change_crd(&mut self) {
        self.widget_crd = match self.widget_crd.take() {
            None => Some(self.new_object("", "widgets.x.io")),
            Some(crd) if is_deleting(&crd) => None,
            Some(mut crd) => {
                for (_, owner) in self.owners.extract_if(.., |(kind, ..), _| kind == "Widget") {
                    self.uninstalled.insert(text(&owner, "uid").to_owned());
                }
                crd["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z".into();
                Some(crd)
            }
        };
    }

    /// A Secret about to be created: a new one, or a copy or a restore of another, annotations and all.
    pub fn draft(&mut self, rng: &mut Rng) -> Option<Secret> {
        // Users delete Secrets too, which makes room for new histories of one.
        if self.secrets.len() == 3 && rng.bool() {
            self.secrets.remove(rng.usize(..3));
        }
        let is_free = |name: &String| self.secrets.iter().all(|secret| text(&secret.object, "name") != name);
        let name = (0..3).map(|number| format!("s{number}")).find(is_free)?;
        let source = rng.choice(&self.secrets).filter(|_| rng.bool()).map(|secret| secret.object.clone());
        let mut object =
            source.clone().unwrap_or_else(|| json!({"metadata": {"labels": {"of": NAMES[rng.usize(..2)]}}}));
        let is_of_linked = own_record(&object).is_some_and(|record| record["uid"] == text(&object, "uid"));
        let metadata = &mut object["metadata"];
        for field in ["uid", "resourceVersion", "managedFields"] {
            remove(metadata, field);
        }
        (metadata["name"], metadata["namespace"]) =
            (name.clone().into(), NAMESPACES[usize::from(one_in(rng, 6))].into());
        metadata["annotations"]["meta.helm.sh/release-name"] = name.into();
        if source.is_some() && one_in(rng, 3) {
            remove(metadata, "ownerReferences");
            metadata["labels"][RESTORED] = self.serial.to_string().into();
        }
        let is_backup = is_of_linked
            && reference(&object).is_some()
            && !self.is_garbage(&object)
            && object["metadata"]["labels"]["of"].is_string()
            && object["metadata"]["labels"][RESTORED].is_null();
        Some(Secret {
            is_untraceable: reference(&object).is_some()
                && object["metadata"]["annotations"]["orderly.dev/reference"].is_null(),
            previous: Value::Null,
            object,
            born: self.now,
            users: BTreeMap::new(),
            used_until: None,
            met: BTreeMap::new(),
            is_orphan: is_backup,
            given_up_by: None,
        })
    }

    pub fn insert(&mut self, mut secret: Secret) {
        self.serial += 1;
        for field in ["uid", "resourceVersion"] {
            secret.object["metadata"][field] = self.serial.to_string().into();
        }
        secret.object["metadata"]["creationTimestamp"] =
            json!(jiff::Timestamp::from_second(self.serial.cast_signed()).unwrap());
        secret.previous = secret.object.clone();
        self.secrets.push(secret);
    }

    /// Somebody replaces, strips, relabels, keeps or overwrites a Secret.
    pub fn edit_secret(&mut self, rng: &mut Rng) {
        let Some(index) = rng.choice(0..self.secrets.len()) else { return };
        let source = self.secrets[rng.usize(..self.secrets.len())].object["metadata"].clone();
        let secret = &mut self.secrets[index];
        let mut object = secret.object.clone();
        let metadata = &mut object["metadata"];
        match rng.u8(..11) {
            // A replicator copies by updating, which no webhook sees.
            8 | 9 if source["annotations"]["orderly.dev/reference"].is_string() && source["uid"] != metadata["uid"] => {
                for field in ["labels", "ownerReferences"] {
                    metadata[field] = source[field].clone();
                }
                let release = metadata["name"].clone();
                metadata["annotations"] = source["annotations"].clone();
                metadata["annotations"]["meta.helm.sh/release-name"] = release;
                remove(metadata, "managedFields");
                (secret.is_orphan, secret.is_untraceable) = (false, false);
            }
            0 => drop_reference(&mut object),
            1 | 2 => {
                for key in ["rule", "reference", "tracking"] {
                    remove(&mut metadata["annotations"], &format!("orderly.dev/{key}"));
                }
                secret.is_orphan = false;
                secret.is_untraceable = metadata["managedFields"].is_null();
            }
            3..=5 => metadata["labels"]["of"] = NAMES[rng.usize(..2)].into(),
            6 => drop(remove(&mut metadata["labels"], "of")),
            _ if remove(&mut metadata["annotations"], KEEP) => {}
            _ => metadata["annotations"][KEEP] = "true".into(),
        }
        self.store(index, object);
    }

    /// Something begins or ceases to use a Secret.
    pub fn change_use(&mut self, rng: &mut Rng) {
        let Some(index) = rng.choice(0..self.secrets.len()) else { return };
        self.serial += 1;
        let users = &mut self.secrets[index].users;
        if users.pop_first().is_none() {
            users.insert(rng.choice([["Pod", "Pod", "Release"], ELSEWHERE].concat()).unwrap(), self.serial);
        }
    }

    pub fn note_owners(&mut self) {
        self.lived_until.extend(self.owners.values().map(|owner| (text(owner, "uid").to_owned(), self.now)));
        for secret in &mut self.secrets {
            for (place, owner) in &self.owners {
                secret.met.entry(place.clone()).or_default().insert(text(owner, "uid").to_owned());
            }
        }
    }

    pub fn pass_time(&mut self, seconds: i64) {
        self.now += seconds;
        self.present_until.extend(self.owners.keys().map(|place| (place.clone(), self.now)));
        self.lived_until.extend(self.owners.values().map(|owner| (text(owner, "uid").to_owned(), self.now)));
        // Nothing tells Orderly of a use that only the search before a deletion finds.
        for secret in self.secrets.iter_mut().filter(|secret| secret.users.keys().any(|how| !ELSEWHERE.contains(how))) {
            secret.used_until = Some(self.now);
        }
    }

    /// Whether Kubernetes' garbage collector would delete this object.
    pub fn is_garbage(&self, object: &Value) -> bool {
        reference(object).is_some_and(|reference| {
            let is_it = |owner: &Value| {
                reference["uid"] == text(owner, "uid") && text(owner, "namespace") == text(object, "namespace")
            };
            !self.owners.values().any(is_it)
        })
    }
}
