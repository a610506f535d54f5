//! Whether a DELETE may have overtaken that of an object whose cleanup needs it.
//!
//! Argo CD sends the DELETEs of a wave at once, so the needed object's can come before it has its label.

use super::needs::can_be_holder;
use crate::api::{GroupKind, Meta, keys};
use crate::relations::finalizers::has_third_party;
use crate::relations::installers::application_of;
use crate::relations::marks::is_skipped;
use crate::relations::volumes::{deletion_secret, is_volume};

/// An object whose cleanup has not begun, by what it could be deleted together with.
#[derive(Debug, PartialEq)]
pub enum Pending {
    /// Anything of its application, or where no installer says which that is, of its namespace or its instance.
    Finalized { namespace: String, name: String, application: Option<String>, instance: Option<String> },
    /// The Secret with which it is deleted.
    Disk { namespace: String, secret: String },
}

impl Pending {
    pub fn of(kind: &GroupKind, object: &Meta) -> Option<Self> {
        if object.is_deleting() || is_skipped(object) || !can_be_holder(kind) {
            None
        } else if is_volume(kind) {
            deletion_secret(object)
                .map(|(home, name)| Self::Disk { namespace: home.to_owned(), secret: name.to_owned() })
        } else {
            let (namespace, application) = (object.namespace.clone(), application_of(object).map(str::to_owned));
            let instance = object.label(keys::INSTANCE).map(str::to_owned);
            has_third_party(object).then_some(Self::Finalized {
                namespace,
                name: object.name.clone(),
                application,
                instance,
            })
        }
    }

    pub fn may_need(&self, kind: &GroupKind, object: &Meta) -> bool {
        match self {
            Self::Finalized { namespace, application, instance, .. } => match application_of(object) {
                Some(own) => application.as_deref() == Some(own),
                None => {
                    *namespace == object.namespace
                        || (instance.is_some() && instance.as_deref() == object.label(keys::INSTANCE))
                }
            },
            Self::Disk { namespace, secret } => {
                kind.is("", "Secret") && (namespace, secret) == (&object.namespace, &object.name)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::parse;

    #[test]
    fn only_a_cleanup_of_the_same_application_is_waited_for() {
        let tracked = |application: &str| format!("annotations: {{argocd.argoproj.io/tracking-id: '{application}:a'}}");
        let secret: Meta = parse(&format!("{{name: key, namespace: team, {}}}", tracked("shop")));
        let disk = |name: &str| {
            let key = "volume.kubernetes.io/provisioner-deletion-secret";
            format!("annotations: {{{key}-name: {name}, {key}-namespace: team}}")
        };
        let (widget, volume) = (GroupKind::new("x.io", "Widget"), GroupKind::new("", "PersistentVolume"));
        for (kind, fields, expected) in [
            (&widget, "namespace: team, finalizers: [x]".to_owned(), false),
            (&widget, format!("finalizers: [x], {}", tracked("shop")), true),
            (&widget, format!("namespace: far, finalizers: [x], {}", tracked("other")), false),
            (&widget, format!("finalizers: [orphan], {}", tracked("shop")), false),
            (
                &widget,
                format!("finalizers: [x], deletionTimestamp: '2026-01-01T00:00:00Z', {}", tracked("shop")),
                false,
            ),
            (&volume, disk("key"), true),
            (&volume, disk("other"), false),
        ] {
            let pending = Pending::of(kind, &parse(&format!("{{{fields}}}")));
            assert_eq!(
                pending.is_some_and(|it| it.may_need(&GroupKind::new("", "Secret"), &secret)),
                expected,
                "{fields}"
            );
        }
    }
}
