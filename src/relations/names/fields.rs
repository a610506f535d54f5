//! The fields that are known to name an object of a built-in kind. Every feature learns of a new one from here.

use crate::api::GroupKind;

pub struct Nameable {
    pub group: &'static str,
    pub kind: &'static str,
    pub is_namespaced: bool,
    /// A field's exact name, or `*word` for any that ends in the word, in any case, and then perhaps in one of
    /// `SUFFIXES` or an `s`. So `*secret` covers `secretName`, `caSecretRef` and `imagePullSecrets`.
    pub fields: &'static [&'static str],
}

pub static NAMEABLE: &[Nameable] = &[
    namespaced("", "Secret", &["*secret"]),
    namespaced("", "ConfigMap", &["*configMap"]),
    namespaced("", "ServiceAccount", &["*serviceAccount"]),
    namespaced("", "PersistentVolumeClaim", &["claimName"]),
    namespaced("", "Service", &["service", "serviceName", "subdomain"]),
    namespaced("resource.k8s.io", "ResourceClaim", &["resourceClaimName"]),
    namespaced("resource.k8s.io", "ResourceClaimTemplate", &["resourceClaimTemplateName"]),
    cluster_scoped("", "Node", &["nodeName"]),
    cluster_scoped("node.k8s.io", "RuntimeClass", &["runtimeClassName"]),
    cluster_scoped("scheduling.k8s.io", "PriorityClass", &["priorityClassName"]),
    cluster_scoped("storage.k8s.io", "StorageClass", &["storageClassName"]),
];

const SUFFIXES: [&str; 3] = ["KeyRef", "Ref", "Name"];

const fn namespaced(group: &'static str, kind: &'static str, fields: &'static [&'static str]) -> Nameable {
    Nameable { group, kind, is_namespaced: true, fields }
}

const fn cluster_scoped(group: &'static str, kind: &'static str, fields: &'static [&'static str]) -> Nameable {
    Nameable { group, kind, is_namespaced: false, fields }
}

impl Nameable {
    pub fn of(kind: &GroupKind) -> Option<&'static Self> {
        NAMEABLE.iter().find(|known| kind.is(known.group, known.kind))
    }

    pub fn called(kind: &str) -> Option<&'static Self> {
        NAMEABLE.iter().find(|known| known.kind == kind)
    }

    /// The kind that a field names, and whether a plain string in that field is a name. In a bare `clientSecret`
    /// it may be the password itself, which must be neither sent nor shown.
    pub fn by_field(field: &str) -> Option<(&'static Self, bool)> {
        let singular = field.strip_suffix('s').unwrap_or(field);
        let stem = SUFFIXES.iter().find_map(|suffix| without_end(singular, suffix));
        let exact = NAMEABLE.iter().find(|known| known.fields.contains(&field)).map(|known| (known, true));
        let has_word = |known: &&Self| known.words().any(|word| without_end(stem.unwrap_or(singular), word).is_some());
        exact.or_else(|| Some((NAMEABLE.iter().find(has_word)?, stem.is_some())))
    }

    /// Whether a field, in lower case, has one of the table's words anywhere in it.
    pub fn is_hinted_by(field: &str) -> bool {
        NAMEABLE.iter().flat_map(Self::words).any(|word| field.contains(&word.to_lowercase()))
    }

    fn words(&self) -> impl Iterator<Item = &'static str> {
        self.fields.iter().filter_map(|field| field.strip_prefix('*'))
    }
}

fn without_end<'a>(text: &'a str, end: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(text.len().checked_sub(end.len())?)?;
    rest.eq_ignore_ascii_case(end).then_some(start)
}
