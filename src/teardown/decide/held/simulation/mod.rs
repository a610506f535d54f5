//! Seeded histories of finalized objects that share Secrets, and of those who delete both.
//!
//! Admission and storage are separate steps, and so are the controller's reads and its write. Orderly is away at
//! times, and its reads fail. Every check uses the model's own knowledge.

use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use super::needs::{Needs, can_be_held};
use super::record::{Record, is_labelled};
use super::tests::{store, user};
use super::verdict::{Sighting, hold, still_needed};
use crate::api::fixtures::at;
use crate::api::meta::FieldManager;
use crate::api::{GroupKind, Meta, keys};
use crate::util::simulation::{Checked, Tally, one_in, play, require};

const HOLD_FOR: i64 = 90;
const SECRETS: usize = 3;

/// For how long an admitted DELETE that is not stored yet must protect, and after how long it must not.
const PROTECTED_IN_ADMISSION: i64 = 2;
const FORGOTTEN_IN_ADMISSION: i64 = 5;

#[derive(Clone, Copy, PartialEq)]
enum Requester {
    Pruner,
    GarbageCollector,
    Operator,
    Upgrade,
}

#[derive(Default)]
struct App {
    meta: Meta,
    secret: usize,
    /// When its DELETE passed admission, if it has been neither stored nor refused.
    admitted: Option<i64>,
    deleted: Option<i64>,
    /// Orderly saw its DELETE, while its Secret existed.
    was_seen: bool,
    is_stuck: bool,
    is_gone: bool,
}

#[derive(Default)]
struct Secret {
    meta: Meta,
    version: u32,
    is_gone: bool,
    is_lifted: bool,
    /// Since the label was last absent.
    first_refusal: Option<i64>,
}

struct World<'a> {
    rng: &'a mut Rng,
    tally: &'a mut Tally,
    now: i64,
    apps: Vec<App>,
    secrets: Vec<Secret>,
    is_up: bool,
    is_calm: bool,
    last_admission: i64,
    /// A read has failed since the history began.
    had_failures: bool,
    /// Decided by a controller, maybe one that has lost the Lease, and not sent yet.
    writes: Vec<(usize, u32, Option<Record>)>,
}

impl<'a> World<'a> {
    fn new(rng: &'a mut Rng, tally: &'a mut Tally) -> Self {
        let meta = |name: String| Meta { uid: name.clone(), name, namespace: "team".into(), ..Meta::default() };
        let secrets =
            (0..SECRETS).map(|index| Secret { meta: meta(format!("s{index}")), ..Secret::default() }).collect();
        let count = if one_in(rng, 4) { 40 } else { 5 };
        let app = |index: usize| App {
            meta: Meta { finalizers: vec!["example.com/cleanup".into()], ..meta(format!("a{index}")) },
            secret: rng.usize(..SECRETS).min(rng.usize(..SECRETS)),
            is_stuck: one_in(rng, 3),
            ..App::default()
        };
        let apps = (0..count).map(app).collect();
        let (is_up, is_calm, had_failures) = (true, one_in(rng, 2), false);
        Self { rng, tally, now: 0, apps, secrets, is_up, is_calm, last_admission: 0, had_failures, writes: Vec::new() }
    }

    fn write(&mut self, index: usize, record: Option<&Record>) {
        let secret = &mut self.secrets[index];
        store(&mut secret.meta, record);
        secret.version += 1;
        secret.first_refusal = secret.first_refusal.filter(|_| record.is_some());
    }

    fn look(&mut self, index: usize) -> Vec<Sighting> {
        let holders = Record::of(&self.secrets[index].meta).holders;
        let sighting = |holder: super::Holder| {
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
        let app = &mut self.apps[index];
        if app.deleted.is_some() || app.admitted.is_some() {
            return;
        }
        let secret = &self.secrets[app.secret];
        (app.admitted, app.was_seen) = (Some(self.now), self.is_up && !secret.is_gone);
        self.last_admission = self.now;
        let managed = json!([{"manager": "operator", "fieldsV1": {"f:metadata": {"f:finalizers": {"v:\"example.com/cleanup\"": {}}}}}]);
        let Meta { name, namespace, uid, finalizers, .. } = &app.meta;
        let metadata = json!({"name": name, "namespace": namespace, "uid": uid, "finalizers": finalizers, "managedFields": managed});
        let object =
            json!({"apiVersion": "example.com/v1", "metadata": metadata, "spec": {"secretName": secret.meta.name}});
        let needs = Needs::of(&GroupKind::new("example.com", "App"), &object, None, &user("ann"), at(self.now));
        let needs = needs.filter(|needs| app.was_seen && !needs.secrets.is_empty() && can_be_held(&secret.meta));
        if let Some(record) = needs.and_then(|needs| Record::of(&secret.meta).with_holder(needs.holder)) {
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

    fn reconcile(&mut self, index: usize) {
        let secret = &self.secrets[index];
        if self.is_up && !secret.is_gone && is_labelled(&secret.meta) {
            let (meta, version) = (secret.meta.clone(), secret.version);
            let record = still_needed(&meta, &self.look(index), at(self.now));
            self.writes.push((index, version, record));
        }
    }

    fn send_writes(&mut self) {
        for (index, version, record) in std::mem::take(&mut self.writes) {
            if self.secrets[index].version == version {
                self.tally.note(if record.is_none() { "label removed" } else { "label kept" });
                self.write(index, record.as_ref());
            }
        }
    }

    /// Whether Orderly's answer is to refuse.
    fn review(&mut self, index: usize, requester: Requester) -> bool {
        let mut meta = self.secrets[index].meta.clone();
        let (name, status) = match requester {
            Requester::Pruner => ("system:serviceaccount:flux:pruner", None),
            Requester::GarbageCollector => ("system:serviceaccount:kube-system:generic-garbage-collector", None),
            Requester::Operator => {
                meta.managed_fields.push(FieldManager { manager: "operator".into(), ..FieldManager::default() });
                ("system:serviceaccount:apps:operator", None)
            }
            Requester::Upgrade => {
                meta.annotations.extend(
                    [keys::HELM_RELEASE_NAME, keys::HELM_RELEASE_NAMESPACE].map(|key| (key.into(), "r".into())),
                );
                ("ann", Some("pending-upgrade"))
            }
        };
        let is_refused = hold(&meta, &user(name), &self.look(index), status, at(self.now)).is_some();
        if let Some(record) = Record::of(&meta).with_refusal(&user(name), at(self.now)).filter(|_| is_refused) {
            self.write(index, Some(&record));
        }
        is_refused
    }

    fn delete(&mut self, index: usize, requester: Requester) -> Checked {
        if self.secrets[index].is_gone {
            return Ok(());
        }
        let is_refused = self.is_up && is_labelled(&self.secrets[index].meta) && self.review(index, requester);
        let (now, secret) = (self.now, &mut self.secrets[index]);
        let is_cleaning = |app: &App| !app.is_gone && app.deleted.is_some_and(|deleted| now - deleted < HOLD_FOR);
        let is_outsider = matches!(requester, Requester::Pruner | Requester::GarbageCollector);
        let is_overdue = secret.first_refusal.is_some_and(|first| now - first >= HOLD_FOR);
        if is_refused {
            self.tally.note("refused");
            secret.first_refusal.get_or_insert(now);
            let has_cause = self.apps.iter().any(is_cleaning) || now - self.last_admission < FORGOTTEN_IN_ADMISSION;
            require(is_outsider, "an operator's own cleanup or an upgrade was held")?;
            require(!secret.is_lifted, "a hold that was lifted went on")?;
            require(!is_overdue, "a DELETE was refused for longer than holdFor")?;
            return require(has_cause || self.had_failures, "a DELETE was refused while no cleanup ran");
        }
        secret.is_gone = true;
        let is_needed = |app: &App| {
            let is_arriving = app.admitted.is_some_and(|admitted| now - admitted < PROTECTED_IN_ADMISSION);
            // An unreadable holder's period runs from its admission, which is up to 36 s before its deletion.
            let is_sure = !self.had_failures || app.deleted.is_some_and(|deleted| now - deleted < HOLD_FOR - 36);
            app.secret == index && app.was_seen && ((is_cleaning(app) && is_sure) || is_arriving)
        };
        let is_lost = self.apps.iter().any(is_needed);
        self.tally.note(match (is_lost, is_overdue) {
            (true, true) => "ended by holdFor despite a new holder",
            (true, false) => "deleted as in plain Kubernetes",
            _ => "deleted when not needed",
        });
        let is_excused = !self.is_up || !is_outsider || secret.is_lifted || is_overdue;
        require(!is_lost || is_excused, "a Secret went while a cleanup needed it")
    }

    fn step(&mut self) -> Checked {
        let (app, secret) = (self.rng.usize(..self.apps.len()), self.rng.usize(..SECRETS));
        match self.rng.u32(..100) {
            0..22 => {
                self.admit(app);
                if !one_in(self.rng, 3) {
                    self.settle(app);
                }
            }
            22..32 => self.settle(app),
            32..38 => self.apps[app].is_gone |= self.apps[app].deleted.is_some() && !self.apps[app].is_stuck,
            38..50 => self.reconcile(secret),
            50..58 => self.send_writes(),
            58..62 => return self.delete(secret, Requester::Pruner),
            62..64 => return self.delete(secret, Requester::GarbageCollector),
            64 if one_in(self.rng, 3) => return self.delete(secret, Requester::Operator),
            65 if one_in(self.rng, 3) => return self.delete(secret, Requester::Upgrade),
            66 if one_in(self.rng, 3) => {
                let secret = &mut self.secrets[secret];
                secret.meta.labels.insert(keys::TEARDOWN.into(), "skip".into());
                (secret.is_lifted, secret.version) = (true, secret.version + 1);
            }
            67..70 => self.is_up = self.is_calm || one_in(self.rng, 2),
            70..90 => self.now += 1,
            _ => self.now += self.rng.i64(0..12),
        }
        Ok(())
    }

    /// Some operators never finish, and all the same no label stays and every DELETE passes.
    fn end(&mut self) -> Checked {
        (self.is_up, self.is_calm, self.now) = (true, true, self.now + HOLD_FOR);
        self.send_writes();
        for index in 0..SECRETS {
            self.reconcile(index);
            self.send_writes();
            let Secret { meta, is_gone, .. } = &self.secrets[index];
            require(*is_gone || (!is_labelled(meta) && meta.annotations.is_empty()), "a label was left behind")?;
            self.delete(index, Requester::Pruner)?;
        }
        require(self.secrets.iter().all(|secret| secret.is_gone), "a hold lasted for ever")
    }
}

#[test]
fn holds_keep_what_is_needed_and_always_end() {
    let history = |rng: &mut Rng, tally: &mut Tally| {
        let mut world = World::new(rng, tally);
        (0..250).try_for_each(|_| world.step())?;
        world.end()
    };
    play(
        history,
        &[
            "refused",
            "label removed",
            "one entry for many",
            "ended by holdFor despite a new holder",
            "deleted as in plain Kubernetes",
        ],
    );
}
