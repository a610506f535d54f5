//! Seeded histories of finalized objects that share Secrets, and of the several people who delete both.
//!
//! Admission and storage are separate steps, and so are the controller's reads and its write. Orderly is away at
//! times, its reads fail, clients do not come back, and tenants edit the annotation. Every check uses the model's own knowledge.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use super::play::{Checked, Tally, one_in, play, require};
use crate::api::fixtures::at;
use crate::api::{GroupKind, HeldDeletionSpec, Meta, keys};
use crate::holds::decide::needs::{Deleted, Need, Needs, can_be_held};
use crate::holds::decide::record::{Record, is_labelled};
use crate::holds::decide::tests::{COLLECTOR, secrets, store, user, verified};
use crate::holds::decide::verdict::{Attempt, Fate, Sighting, Verdict, fate, still_needed};
use crate::relations::helm::Status;
use crate::util::text::digest;

const HOLD_FOR: i64 = 150;
const OPERATION: i64 = 60;
const SECRETS: usize = 4;

/// For how long an admitted DELETE that is not stored yet must protect, and after how long it must not.
const PROTECTED_IN_ADMISSION: i64 = 2;
const FORGOTTEN_IN_ADMISSION: i64 = 10;

/// Only the first two delete finalized objects.
const USERS: [&str; 5] =
    ["system:serviceaccount:flux:pruner", "tenant", "admin", "system:serviceaccount:apps:operator", COLLECTOR];

#[derive(Default)]
struct App {
    meta: Meta,
    secret: usize,
    /// When its DELETE passed admission, if it has been neither stored nor refused.
    admitted: Option<i64>,
    /// Who last sent its DELETE, and when.
    asked: Option<(&'static str, i64)>,
    deleted: Option<i64>,
    /// Orderly saw its DELETE, while its Secret existed.
    was_seen: bool,
    is_stuck: bool,
    is_gone: bool,
}

#[derive(Default)]
struct Secret {
    meta: Meta,
    is_gone: bool,
    /// Its label or its annotation has been edited.
    is_lifted: bool,
    /// Who was refused, and when first, if nobody has written the Secret since.
    owed: Option<(&'static str, i64)>,
    /// Its `HeldDeletion`.
    record: Option<HeldDeletionSpec>,
}

struct World<'a> {
    rng: &'a mut Rng,
    tally: &'a mut Tally,
    now: i64,
    apps: Vec<App>,
    secrets: Vec<Secret>,
    is_up: bool,
    is_calm: bool,
    /// Each DELETE of an app, and each refusal: by whom, and when.
    admissions: Vec<(&'static str, i64)>,
    refusals: Vec<(&'static str, i64)>,
    /// A read has failed since the history began.
    had_failures: bool,
    /// Decided by a controller, maybe one that has lost the Lease, and not sent yet.
    writes: Vec<(usize, String, Option<Record>)>,
}

impl<'a> World<'a> {
    fn new(rng: &'a mut Rng, tally: &'a mut Tally) -> Self {
        let meta = |name: String| Meta { uid: name.clone(), name, namespace: "team".into(), ..Meta::default() };
        // Every other one has a generation and a status, as a Deployment or a store has.
        let needed = |index: usize| Meta { generation: (index % 2 == 1).into(), ..meta(format!("s{index}")) };
        let secrets = (0..SECRETS).map(|index| Secret { meta: needed(index), ..Secret::default() }).collect();
        let count = if one_in(rng, 4) { 50 } else { 5 };
        let app = |index: usize| App {
            meta: Meta { finalizers: vec!["example.com/cleanup".into()], ..meta(format!("a{index}")) },
            secret: rng.usize(..SECRETS).min(rng.usize(..SECRETS)),
            is_stuck: one_in(rng, 3),
            ..App::default()
        };
        let apps = (0..count).map(app).collect();
        let (is_up, is_calm, had_failures) = (true, one_in(rng, 2), false);
        let (admissions, refusals, writes) = Default::default();
        Self { rng, tally, now: 0, apps, secrets, is_up, is_calm, admissions, refusals, had_failures, writes }
    }

    /// Orderly's own write, which a held DELETE survives.
    fn write(&mut self, index: usize, record: Option<&Record>) {
        let secret = &mut self.secrets[index];
        let asked = secret.record.as_mut().filter(|asked| asked.is_for(&secret.meta));
        store(&mut secret.meta, record);
        secret.meta.resource_version.push('+');
        if let Some(asked) = asked {
            asked.resource_version.clone_from(&secret.meta.resource_version);
        }
    }

    /// Somebody else's write.
    fn edit(&mut self, index: usize) {
        let secret = &mut self.secrets[index];
        match self.rng.u8(..4) {
            0 => secret.is_lifted |= secret.meta.labels.insert(keys::TEARDOWN.into(), "skip".into()).is_none(),
            1 if let Some(text) = secret.meta.annotations.get_mut(keys::HELD_FOR) => {
                (*text, secret.is_lifted) = (text.replace("tenant", "admin"), true);
            }
            _ => {}
        }
        secret.meta.resource_version.push('+');
        secret.meta.generation += secret.meta.generation.signum();
        secret.owed = None;
    }

    /// Its controller's write, which is no sign that anybody wants it.
    fn write_status(&mut self, index: usize) {
        let secret = &mut self.secrets[index];
        if secret.meta.generation > 0 {
            secret.meta.resource_version.push('+');
            self.tally.note(if secret.owed.is_some() { "status written while held" } else { "status written" });
        }
    }

    fn look(&mut self, index: usize) -> Vec<Sighting> {
        let holders = verified(&self.secrets[index].meta).holders;
        let sighting = |holder: crate::holds::decide::Holder| {
            let fails = !self.is_calm && one_in(self.rng, 10);
            self.had_failures |= fails;
            let live = self.apps.iter().filter(|app| !app.is_gone).map(|app| app.meta.clone());
            let objects =
                (!fails).then(|| live.filter(|app| holder.name.is_empty() || app.name == holder.name).collect());
            Sighting { holder, is_recorded: true, objects, hold_for: Duration::from_secs(HOLD_FOR.unsigned_abs()) }
        };
        holders.into_iter().map(sighting).collect()
    }

    fn admit(&mut self, index: usize) {
        let (app, by) = (&mut self.apps[index], USERS[usize::from(one_in(self.rng, 4))]);
        if app.deleted.is_some() || app.admitted.is_some() {
            return;
        }
        let secret = &self.secrets[app.secret];
        (app.admitted, app.asked, app.was_seen) = (Some(self.now), Some((by, self.now)), self.is_up && !secret.is_gone);
        self.admissions.push((by, self.now));
        let Meta { name, namespace, uid, finalizers, .. } = &app.meta;
        let metadata = json!({"name": name, "namespace": namespace, "uid": uid, "finalizers": finalizers});
        let object =
            json!({"apiVersion": "example.com/v1", "metadata": metadata, "spec": {"secretName": secret.meta.name}});
        let deleted = Deleted { requester: &user(by), propagation: None, at: at(self.now) };
        let needs = Needs::of(&GroupKind::new("example.com", "App"), &object, deleted, &[Arc::new(secrets())]);
        let needs =
            needs.filter(|it| app.was_seen && matches!(it.all[0], Need::Object(_)) && can_be_held(&secret.meta));
        if let Some(record) = needs.and_then(|needs| verified(&secret.meta).with_holder(needs.holder, digest)) {
            if record.holders.iter().any(|holder| holder.name.is_empty()) {
                self.tally.note("one entry for many");
            }
            let index = app.secret;
            self.write(index, Some(&record));
        }
    }

    /// The API server stores the DELETE within its time limit, unless another webhook refuses it.
    fn settle(&mut self, index: usize) {
        let app = &mut self.apps[index];
        if app.admitted.take().is_some_and(|admitted| self.now - admitted < 34) && !one_in(self.rng, 6) {
            (app.deleted, app.meta.deletion_timestamp) = (Some(self.now), Some(at(self.now)));
        }
    }

    /// Whether a cleanup that this user began, at a time that passes the test, surely still needs the Secret.
    fn is_needed(&self, index: usize, by: &str, test: impl Fn(i64) -> bool) -> bool {
        // An unreadable holder's period runs from its admission, which is up to 36 s before its deletion.
        let period = if self.had_failures { HOLD_FOR - 36 } else { HOLD_FOR };
        let needs_it = |app: &App| {
            let is_cleaning = !app.is_gone && app.deleted.is_some_and(|deleted| self.now - deleted < period);
            let is_arriving = app.admitted.is_some_and(|admitted| self.now - admitted < PROTECTED_IN_ADMISSION);
            let is_theirs = app.asked.is_some_and(|(user, time)| user == by && test(time));
            app.secret == index && app.was_seen && is_theirs && (is_cleaning || is_arriving)
        };
        !self.secrets[index].is_lifted && self.apps.iter().any(needs_it)
    }

    fn reconcile(&mut self, index: usize) -> Checked {
        let Secret { meta, is_gone, record, owed, .. } = &self.secrets[index];
        let (meta, record, owed) = (meta.clone(), record.clone(), *owed);
        if !self.is_up || *is_gone {
            return Ok(());
        }
        let sightings = self.look(index);
        let Some(asked) = record else {
            let needed = still_needed(&meta, &sightings, at(self.now));
            self.writes.extend(is_labelled(&meta).then_some((index, meta.resource_version, needed)));
            return Ok(());
        };
        match fate(&asked, &meta, &sightings, None, at(self.now)) {
            Fate::Wait => Ok(()),
            Fate::CallOff => {
                self.tally.note("called off");
                self.secrets[index].record = None;
                require(owed.is_none(), "a held DELETE was dropped")
            }
            Fate::CarryOut => {
                self.tally.note("carried out");
                let (by, first) = owed.ok_or("a Secret was deleted after somebody had written it")?;
                let is_early = self.now - first < HOLD_FOR && self.is_needed(index, by, |_| true);
                self.secrets[index].is_gone = true;
                require(!is_early, "a held DELETE was carried out while its cleanup ran")
            }
        }
    }

    fn send_writes(&mut self) {
        for (index, version, record) in std::mem::take(&mut self.writes) {
            if self.secrets[index].meta.resource_version == version {
                self.tally.note(if record.is_none() { "label removed" } else { "label kept" });
                self.secrets[index].is_lifted |= self.secrets[index].owed.is_some();
                self.write(index, record.as_ref());
            }
        }
    }

    /// Whether Orderly's answer is to refuse.
    fn review(&mut self, index: usize, by: &str, is_upgrade: bool) -> bool {
        let (mut held, sightings) = (self.secrets[index].meta.clone(), self.look(index));
        let release = [keys::HELM_RELEASE_NAME, keys::HELM_RELEASE_NAMESPACE].map(|key| (key.into(), "r".into()));
        held.annotations.extend(release.into_iter().filter(|_| is_upgrade));
        let records = self.secrets.iter().filter_map(|secret| secret.record.clone());
        let earlier: Vec<_> = records.filter(|asked| asked.requester.username == by).collect();
        let (release_status, now) = (is_upgrade.then_some(Status::Other), at(self.now));
        let attempt = Attempt { held: &held, user: &user(by), earlier: &earlier, release_status, now };
        let Verdict::Hold(hold) = attempt.verdict(&sightings) else { return false };
        self.secrets[index].record = Some(attempt.record(&secrets(), &hold, None, now));
        true
    }

    fn delete(&mut self, index: usize, by: &'static str, is_upgrade: bool) -> Checked {
        if self.secrets[index].is_gone {
            return Ok(());
        }
        let is_refused = self.is_up && is_labelled(&self.secrets[index].meta) && self.review(index, by, is_upgrade);
        let now = self.now;
        let first = self.secrets[index].owed.filter(|(user, _)| *user == by).map(|(_, first)| first);
        let is_overdue = first.is_some_and(|first| now - first >= HOLD_FOR);
        let within =
            |events: &[(&str, i64)], seconds| events.iter().any(|(user, time)| *user == by && now - time < seconds);
        if is_refused {
            self.tally.note("refused");
            let is_cleaning =
                self.apps.iter().any(|app| !app.is_gone && app.deleted.is_some_and(|at| now - at < HOLD_FOR));
            let has_cause = is_cleaning || within(&self.admissions, FORGOTTEN_IN_ADMISSION) || self.had_failures;
            let is_same_operation =
                first.is_some() || within(&self.admissions, OPERATION) || within(&self.refusals, OPERATION);
            require(within(&self.admissions, i64::MAX), "one person's deletion delayed another's")?;
            require(is_same_operation, "a DELETE of a later operation was held")?;
            require(!is_upgrade, "an upgrade was held")?;
            require(!self.secrets[index].meta.labels.contains_key(keys::TEARDOWN), "a hold that was lifted went on")?;
            require(!is_overdue, "a DELETE was refused for longer than holdFor")?;
            self.secrets[index].owed = Some((by, first.unwrap_or(now)));
            self.refusals.push((by, now));
            return require(has_cause, "a DELETE was refused while no cleanup ran");
        }
        // An entry is not written again for 2 seconds.
        let is_lost = self.is_needed(index, by, |time| first.is_some() || now - time < OPERATION - 2);
        let is_others = USERS.iter().any(|other| *other != by && self.is_needed(index, other, |_| true));
        self.secrets[index].is_gone = true;
        self.tally.note(match (is_lost, is_overdue, is_others) {
            (true, true, _) => "ended by holdFor despite a new holder",
            (true, false, _) => "deleted as in plain Kubernetes",
            (false, _, true) => "deleted at once, although another's cleanup ran",
            _ => "deleted when not needed",
        });
        require(
            !is_lost || !self.is_up || is_upgrade || is_overdue,
            "a Secret went while its deleter's cleanup needed it",
        )
    }

    fn step(&mut self) -> Checked {
        let (app, secret) = (self.rng.usize(..self.apps.len()), self.rng.usize(..SECRETS));
        let anyone = USERS[self.rng.usize(..USERS.len())];
        match self.rng.u32(..100) {
            0..22 => {
                self.admit(app);
                if !one_in(self.rng, 3) {
                    self.settle(app);
                }
            }
            22..32 => self.settle(app),
            32..38 => self.apps[app].is_gone |= self.apps[app].deleted.is_some() && !self.apps[app].is_stuck,
            38..50 => return self.reconcile(secret),
            50..58 => self.send_writes(),
            58..62 => return self.delete(secret, USERS[0], false),
            62..64 => return self.delete(secret, anyone, false),
            64 if one_in(self.rng, 3) => return self.delete(secret, anyone, true),
            65..67 => self.edit(secret),
            67..70 => self.is_up = self.is_calm || one_in(self.rng, 2),
            70..73 => self.write_status(secret),
            73..90 => self.now += 1,
            _ => self.now += self.rng.i64(0..24),
        }
        Ok(())
    }

    /// Some operators never finish and no client comes back. All the same, what was asked for goes, and no label stays.
    fn end(&mut self) -> Checked {
        (self.is_up, self.is_calm, self.now) = (true, true, self.now + HOLD_FOR);
        for index in (0..SECRETS).flat_map(|index| [index; 3]) {
            self.send_writes();
            self.reconcile(index)?;
        }
        self.send_writes();
        for Secret { meta, owed, .. } in self.secrets.iter().filter(|secret| !secret.is_gone) {
            require(owed.is_none(), "a held DELETE was never carried out")?;
            require(!is_labelled(meta) && meta.annotations.is_empty(), "a label was left behind")?;
        }
        Ok(())
    }
}

#[test]
fn holds_delay_only_their_own_client_and_are_carried_out() {
    let history = |rng: &mut Rng, tally: &mut Tally| {
        let mut world = World::new(rng, tally);
        (0..250).try_for_each(|_| world.step())?;
        world.end()
    };
    let outcomes = [
        "deleted as in plain Kubernetes",
        "deleted at once, although another's cleanup ran",
        "carried out",
        "called off",
        "status written while held",
    ];
    play(history, &[&["refused", "label removed", "one entry for many"][..], &outcomes].concat());
}
