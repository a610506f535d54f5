//! The best reason to be found for why an awaited object has not gone.

mod conditions;
pub mod events;
mod kopf;
pub mod operator;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::NamespaceSpec;
use serde_json::Value;

use self::conditions::Trouble;
use self::events::Warning;
use self::operator::OperatorHealth;
use crate::api::builtin::{spec_of, view};
use crate::api::keys;
use crate::api::{GroupKind, Item, Meta};
use crate::relations::finalizers::{self, has_third_party};
use crate::relations::names::credentials::{self, Credential, Named};
use crate::relations::volumes::is_volume;
use crate::util::text;

/// Of one message that an operator wrote.
const MAX_MESSAGE_BYTES: usize = 330;

/// What further reads have shown about awaited objects, by UID.
#[derive(Debug, Default)]
pub struct Evidence {
    /// None for an object that could not be read.
    pub objects: HashMap<String, Symptoms>,
    /// Of the Secrets and ServiceAccounts that the objects name, those that do not exist.
    pub missing: Vec<Credential>,
    /// The last Event that was not Normal.
    pub warnings: HashMap<String, Warning>,
    /// The Events could not be listed.
    pub lacks_events: bool,
    /// How a dry run of the write that would free the object failed.
    pub probes: HashMap<String, String>,
    pub operators: OperatorHealth,
}

/// The little that is kept of an object that is being deleted.
#[derive(Debug)]
pub struct Symptoms {
    deleted_at: Option<Timestamp>,
    condition: Option<Trouble>,
    handler: Option<kopf::Failure>,
    pub named: Vec<Named>,
}

impl Symptoms {
    /// For a Secret, `body` is null.
    pub fn of(kind: &GroupKind, meta: &Meta, body: &Value) -> Self {
        let deleted_at = deleted_at(meta, body);
        let mut named = credentials::named_by(kind, body, &meta.namespace);
        // Kubernetes' own finalizers need no credentials.
        named.retain(|named| has_third_party(meta) && !named.is_optional);
        Self {
            deleted_at,
            condition: conditions::worst(body, meta.generation, deleted_at),
            handler: kopf::failure(meta, body, deleted_at),
            named,
        }
    }
}

/// A Pod's `deletionTimestamp` is the end of its grace period.
fn deleted_at(meta: &Meta, body: &Value) -> Option<Timestamp> {
    let grace = body.pointer("/metadata/deletionGracePeriodSeconds").and_then(Value::as_i64).unwrap_or(0);
    meta.deletion_timestamp?.checked_sub(SignedDuration::from_secs(grace)).ok()
}

/// Prefers a rejected write, which is the cause itself. Otherwise reports what is missing, and what the operator says.
pub fn reason(item: &Item, refusal: Option<&str>, evidence: &Evidence, namespace: Option<&Item>) -> String {
    if let Some(refusal) = refusal.or(evidence.probes.get(&item.meta.uid).map(String::as_str)) {
        return refusal.to_owned();
    }
    if item.kind().is("", "Namespace") {
        return namespace_reason(item);
    }
    if is_volume(item.kind()) && item.details.is_disk {
        let volume = format!("persistentvolume {}", text::shell_word(&item.meta.name));
        return format!(
            "its claim has gone, but its provisioner has not deleted the disk (kubectl describe {volume}). To leave the disk: kubectl label {volume} {}=skip",
            keys::TEARDOWN
        );
    }
    if !item.meta.is_deleting() {
        let failure = namespace.filter(|namespace| namespace.meta.is_deleting()).and_then(namespace_condition);
        return failure.unwrap_or_else(|| "its deletion has not begun".to_owned());
    }
    let causes = causes(item, evidence);
    match item.meta.finalizers.first() {
        _ if !causes.is_empty() => causes.join("; "),
        Some(_) if has_third_party(&item.meta) => {
            format!("its controller has not removed the finalizer{}", silence(item, evidence))
        }
        Some(finalizer) => format!(
            "Kubernetes has not removed its own finalizer {finalizer}; something may still use or depend on the object"
        ),
        None => "its deletion was accepted but has not ended; for a Pod, its node must confirm it".to_owned(),
    }
}

/// What Orderly saw for itself comes first, since a long reason is cut at its end.
fn causes(item: &Item, evidence: &Evidence) -> Vec<String> {
    let symptoms = evidence.objects.get(&item.meta.uid);
    let down = evidence.operators.down(item.kind()).filter(|_| has_third_party(&item.meta));
    let missing = symptoms.and_then(|found| missing(&found.named, &evidence.missing, &item.meta.namespace));
    let handler = symptoms.and_then(|found| found.handler.as_ref());
    let condition = symptoms.and_then(|found| found.condition.as_ref());
    let deleted_at = symptoms.map_or(item.meta.deletion_timestamp, |found| found.deleted_at);
    // kopf repeats each failure of a handler in an Event.
    let is_repeat = |warning: &Warning| handler.is_some_and(|handler| handler.is_told_in(&warning.message));
    let warning = evidence.warnings.get(&item.meta.uid).filter(|last| last.time >= deleted_at && !is_repeat(last));

    let mut causes: Vec<String> = down.into_iter().chain(missing).collect();
    causes.extend(handler.map(ToString::to_string));
    causes.extend(condition.filter(|found| found.is_current).map(|found| found.words.clone()));
    causes.extend(warning.map(|warning| format!("last warning: {}", warning.message)));
    let undated = condition.filter(|found| !found.is_current);
    causes.extend(undated.map(|found| format!("{} (this may be from before the deletion)", found.words)));
    causes
}

fn missing(named: &[Named], absent: &[Credential], home: &str) -> Option<String> {
    let describe = |Named { credential: Credential { kind, namespace, name }, field, .. }: &Named| {
        let place = if namespace == home { String::new() } else { format!(" in namespace {namespace}") };
        format!("{kind:?}/{name}{place} ({field})")
    };
    let all: Vec<String> = named.iter().filter(|named| absent.contains(&named.credential)).map(describe).collect();
    let verb = if all.len() == 1 { "does" } else { "do" };
    (!all.is_empty()).then(|| format!("it names {}, which {verb} not exist", text::some_of(&all, 2, all.len())))
}

/// Claims that there is no error only if all the places for one were read.
fn silence(item: &Item, evidence: &Evidence) -> &'static str {
    if evidence.lacks_events {
        "; Events might say why, but could not be read"
    } else if !evidence.objects.contains_key(&item.meta.uid) {
        "; the object might say why, but could not be read"
    } else if evidence.operators.has_no_account(item.kind()) {
        ", and reports no error; no ServiceAccount has a role that names its kind, so is it installed and running?"
    } else {
        ", and reports no error; is it running?"
    }
}

fn excerpt(message: &str) -> String {
    text::excerpt(message, MAX_MESSAGE_BYTES)
}

pub(super) fn foreign_spec_finalizers(item: &Item) -> impl Iterator<Item = String> {
    let spec: Option<NamespaceSpec> = item.kind().is("", "Namespace").then(|| view(spec_of(&item.body)));
    spec.and_then(|spec| spec.finalizers).into_iter().flatten().filter(|name| name != finalizers::NAMESPACE_CONTENT)
}

fn namespace_reason(namespace: &Item) -> String {
    if !namespace.meta.finalizers.is_empty() {
        "the Namespace has finalizers of its own, which their controller has not removed".to_owned()
    } else if foreign_spec_finalizers(namespace).next().is_some() {
        "the Namespace has spec.finalizers, which only their controller may remove".to_owned()
    } else {
        namespace_condition(namespace)
            .unwrap_or_else(|| "nothing is left in it; is kube-controller-manager running?".to_owned())
    }
}

fn namespace_condition(namespace: &Item) -> Option<String> {
    let Item { meta, body, .. } = namespace;
    conditions::worst(body, meta.generation, meta.deletion_timestamp).map(|found| found.words)
}
