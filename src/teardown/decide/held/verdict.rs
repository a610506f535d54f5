//! Whether a labelled credential is held now, from whom, and when its label may go.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::needs::{can_be_held, is_skipped};
use super::record::{Holder, Record};
use crate::api::{GroupKind, Meta, User, keys};
use crate::teardown::decide::finalizers::{FOREGROUND, has_third_party, third_party};
use crate::teardown::decide::hold::is_control_plane;
use crate::util::{duration, text};

/// The label is set while the holder's DELETE is still in admission. A pruner that deletes in parallel can arrive
/// before that DELETE is stored, so for this long the holder counts as being deleted.
pub const IN_ADMISSION: SignedDuration = SignedDuration::from_secs(5);

/// Longer than the API server spends on one DELETE. After this, a holder that is not being deleted was refused.
pub const SETTLED: SignedDuration = SignedDuration::from_secs(40);

/// A DELETE is kept waiting for this long after the holder's, so that a short cleanup refuses nobody.
const SHORT_CLEANUP: Duration = Duration::from_secs(10);

/// client-go's ten retries then last as long as this. Later they are quick, so that a person soon sees the reason.
const PATIENCE: Duration = Duration::from_mins(2);
const SLOWEST_RETRY_SECONDS: u64 = 15;

/// What live reads show of one holder.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub holder: Holder,
    /// False for an owner that the record does not list. A tool that replaces the whole object, as Helm does with
    /// its release records, can keep the label and drop the annotation.
    pub is_recorded: bool,
    /// The objects that the entry covers. None if they cannot be read just now.
    pub objects: Option<Vec<Meta>>,
    pub hold_for: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// The holder, in words.
    pub needed_by: String,
    pub finalizers: Vec<String>,
    pub since: Timestamp,
    pub until: Timestamp,
}

impl Sighting {
    fn waiting(&self) -> impl Iterator<Item = &Meta> {
        let waits = |object: &&Meta| self.holder.covers(object) && has_third_party(object) && !is_skipped(object);
        let objects = self.objects.iter().flatten().filter(waits);
        objects.filter(|object| self.is_recorded || object.has_finalizer(FOREGROUND))
    }

    /// Each holder with the time of its deletion. One that cannot be read is taken to be waiting still.
    fn terminating(&self, now: Timestamp) -> impl Iterator<Item = (Option<&Meta>, Timestamp)> {
        let in_admission = self.holder.is_within(IN_ADMISSION, now).then_some(self.holder.at);
        let known =
            self.waiting().filter_map(move |object| Some((Some(object), object.deletion_timestamp.or(in_admission)?)));
        let is_plausible = self.holder.at <= now || in_admission.is_some();
        let unknown = (self.objects.is_none() && is_plausible).then_some((None, self.holder.at));
        known.chain(unknown).filter(move |(_, since)| now < duration::after(*since, self.hold_for))
    }

    /// Anyone who may edit the held object can write an entry, so it reveals no name from another namespace.
    fn describe(&self, found: Option<&Meta>, held: &Meta) -> String {
        let Holder { kind, namespace, name, .. } = &self.holder;
        let is_near = *namespace == held.namespace;
        let place = if is_near || namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") };
        text::printable(&match found.filter(|_| is_near) {
            _ if !name.is_empty() => format!("{kind}/{name}{place}"),
            Some(found) => format!("{kind}/{} or another {kind}", found.name),
            None => format!("some {kind}{place}"),
        })
    }
}

/// The Helm release that installed an object, as its namespace and name.
pub fn release_of(object: &Meta) -> Option<(&str, &str)> {
    object.annotation(keys::HELM_RELEASE_NAMESPACE).zip(object.annotation(keys::HELM_RELEASE_NAME))
}

/// The hold that this user's DELETE meets, and of several the longest. `release_status` is that of the newest record
/// of the release that installed `held`.
pub fn hold(
    held: &Meta,
    user: &User,
    sightings: &[Sighting],
    release_status: Option<&str>,
    now: Timestamp,
) -> Option<Hold> {
    if is_exempt(held, user, sightings) {
        return None;
    }
    let release = release_of(held);
    // In any other state, or with no record to be found, this may be an upgrade or a rollback. Helm would leak it.
    let is_uninstall = release_status == Some("uninstalling");
    if !can_be_held(held) || (release.is_some() && !is_uninstall && release_status != Some("deployed")) {
        return None;
    }
    let first_refusal = Record::of(held).refused.map(|refusal| refusal.at);
    let holds = sightings.iter().flat_map(|sighting| {
        // The drain of a release orders its members, and a person may have handed it over.
        let is_fellow = move |found: Option<&Meta>| is_uninstall && found.is_some_and(|it| release_of(it) == release);
        sighting.terminating(now).filter(move |(found, _)| !is_fellow(*found)).map(move |(found, since)| {
            let shown = found.filter(|found| found.namespace == held.namespace || !sighting.holder.name.is_empty());
            Hold {
                needed_by: sighting.describe(found, held),
                finalizers: shown.into_iter().flat_map(third_party).cloned().collect(),
                since,
                // New holders must not keep a DELETE waiting for ever.
                until: duration::after(first_refusal.map_or(since, |first| first.min(since)), sighting.hold_for),
            }
        })
    });
    holds.filter(|hold| now < hold.until).max_by_key(|hold| (hold.until, hold.since))
}

/// Whether this DELETE may be part of a cleanup or a rotation, and so is never held.
fn is_exempt(held: &Meta, user: &User, sightings: &[Sighting]) -> bool {
    if is_control_plane(user) {
        // The token controller gives up after a few tries, and a token is worth nothing without its account.
        return held.annotations.contains_key(keys::TOKEN_ACCOUNT) && held.owner_references.is_empty();
    }
    let is_its_own = |sighting: &Sighting| {
        let holder = &sighting.holder;
        let mut names = sighting.waiting().filter(|it| it.is_deleting()).map(|it| &it.name).chain([&holder.name]);
        holder.accounts.contains(&user.username)
            || held.managed_fields.iter().any(|entry| holder.managers.contains(&entry.manager))
            || names.any(|name| is_labelled_for(held, holder, name))
    };
    // Any owner will do. Two operators that each wait for their own Secret to go would otherwise wait for each other.
    user.username.starts_with("system:serviceaccount:")
        && (!held.owner_references.is_empty() || sightings.iter().any(is_its_own))
}

/// Operators that set no owner reference say it with a label, such as `kustomize.toolkit.fluxcd.io/name`.
fn is_labelled_for(held: &Meta, holder: &Holder, name: &str) -> bool {
    let group = format!(".{}", GroupKind::of(&holder.api_version, &holder.kind).group);
    // A label such as `toolkit.fluxcd.io/tenant` may have the same value, and says nothing of who made the object.
    let names_it = |word: &str| word == "name" || word.to_lowercase().contains(&holder.kind.to_lowercase());
    let is_operators = |key: &str| {
        key.split_once('/').is_some_and(|(domain, word)| group.ends_with(&format!(".{domain}")) && names_it(word))
    };
    !name.is_empty() && held.labels.iter().any(|(key, value)| value == name && is_operators(key))
}

/// The record without the entries that can hold nothing any more. None if the label may go.
///
/// `now` must be from before the reads, or a holder that was deleted since would look as if it had been refused.
pub fn still_needed(held: &Meta, sightings: &[Sighting], now: Timestamp) -> Option<Record> {
    let may_hold = |sighting: &&Sighting| {
        let may_follow = sighting.waiting().any(|object| !object.is_deleting());
        sighting.terminating(now).next().is_some() || (may_follow && sighting.holder.is_within(SETTLED, now))
    };
    let needed: Vec<&Sighting> = sightings.iter().filter(may_hold).collect();
    let mut record = Record::of(held);
    record.holders.retain(|holder| needed.iter().any(|sighting| sighting.holder == *holder));
    (can_be_held(held) && !needed.is_empty()).then_some(record)
}

impl Hold {
    /// How much longer a client's first DELETE is kept waiting.
    pub fn wait(&self, now: Timestamp) -> Duration {
        duration::between(now, duration::after(self.since, SHORT_CLEANUP)).min(SHORT_CLEANUP)
    }

    pub fn retry_seconds(&self, now: Timestamp) -> u32 {
        let (age, left) = (duration::between(self.since, now), duration::between(now, self.until));
        let seconds = if age < PATIENCE { (age / 2).min(left).as_secs().clamp(1, SLOWEST_RETRY_SECONDS) } else { 1 };
        u32::try_from(seconds).unwrap_or(1)
    }

    /// Completes "… is held".
    pub fn explain(&self) -> String {
        let finalizers = text::some_of(&self.finalizers, 3, self.finalizers.len());
        let finalizers = if finalizers.is_empty() { finalizers } else { format!(" ({finalizers})") };
        let (needed_by, until) = (&self.needed_by, self.until.strftime("%FT%TZ"));
        format!("until the cleanup of {needed_by} ends{finalizers}, or {until} at the latest")
    }

    pub fn message(&self, kind: &str, held: &Meta) -> String {
        let (name, explanation, command) = (&held.name, self.explain(), lift_command(kind, held));
        format!("{kind}/{name} is held {explanation}. Delete it again then. To lift the hold now: {command}")
    }
}

pub fn lift_command(kind: &str, held: &Meta) -> String {
    let target = text::shell_word(&format!("{}/{}", kind.to_lowercase(), held.name));
    let place = if held.namespace.is_empty() { String::new() } else { format!(" -n {}", held.namespace) };
    format!("kubectl label {target}{place} {}=skip", keys::TEARDOWN)
}
