//! The little that is kept of each object.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;

use crate::api::Resource;

/// Stands for Helm's releases among the owners.
pub static HELM_RELEASES: LazyLock<Arc<Resource>> =
    LazyLock::new(|| Arc::new(Resource::new("helm.sh/v3", "Helm release", "releases", true)));

pub struct Object {
    pub resource: Arc<Resource>,
    pub namespace: Arc<str>,
    pub name: Box<str>,
    pub created: Option<Timestamp>,
    pub is_owned: bool,
    /// It is a Pod of a StatefulSet, and so comes and goes under one name.
    pub recurs: bool,
    /// Set if it has no owner, no rule and no tool that manages it.
    pub ownerless: Option<Box<Ownerless>>,
}

pub struct Ownerless {
    /// Its labels, and those of its annotations that could hold a name.
    pub values: Box<[(Key, Arc<str>)]>,
    /// Its first field manager.
    pub writer: Arc<str>,
    pub is_running: bool,
    pub is_hook: bool,
    /// The preset that fits, and the owners that it would look for. None of those means that only users count.
    pub preset: Option<(&'static str, Box<[Sought]>)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Label(Arc<str>),
    Annotation(Arc<str>),
    /// An annotation of the form `NAMESPACE/NAME`, with the object's own namespace. Only the name is kept.
    Qualified(Arc<str>),
}

pub struct Sought {
    pub resource: Arc<Resource>,
    pub namespace: Arc<str>,
    pub name: Box<str>,
}

impl Key {
    pub fn text(&self) -> &str {
        let (Self::Label(key) | Self::Annotation(key) | Self::Qualified(key)) = self;
        key
    }

    /// Its domain, which may be empty, and its name.
    pub fn parts(&self) -> (&str, &str) {
        self.text().split_once('/').unwrap_or(("", self.text()))
    }

    /// As a template spells it.
    pub fn source(&self) -> &'static str {
        if matches!(self, Self::Label(_)) { "label" } else { "annotation" }
    }
}

impl Object {
    pub fn values(&self) -> impl Iterator<Item = (&Key, &str)> {
        self.ownerless.iter().flat_map(|found| &found.values).map(|(key, value)| (key, &**value))
    }

    pub fn value(&self, wanted: &Key) -> Option<&str> {
        self.values().find(|(key, _)| *key == wanted).map(|(_, value)| value)
    }

    pub fn is_hook(&self) -> bool {
        self.ownerless.as_ref().is_some_and(|found| found.is_hook)
    }

    pub fn writer(&self) -> &str {
        self.ownerless.as_ref().map_or("", |found| &found.writer)
    }
}
