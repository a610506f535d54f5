//! Two leaders, a client and an administrator at work on one namespace, one read or write at a time.

mod difference;
mod world;

use fastrand::Rng;

use self::world::{BLOCKED_AFTER, Object, Parts, World};
use super::play::{Checked, Tally, one_in, play, require};
use crate::api::fixtures::at;
use crate::api::teardown::Action;
use crate::api::{Abandon, Phase, Teardown, TeardownStatus, keys};
use crate::drain::decide::creation::{self, Verdict};
use crate::drain::decide::step::namespace::step;
use crate::drain::decide::update::validate_update;
use crate::drain::decide::{Evidence, Failures, Inventory, Observed};

const EVENTS: usize = 90;
const CALM_ROUNDS: usize = 400;

/// How far a leader's reconcile has come. The cluster can change between these states.
#[derive(Default)]
enum Leader {
    #[default]
    Idle,
    HasRecord(Box<Teardown>, u32),
    HasListed(Box<Teardown>, u32, Inventory),
    HasDecided(Box<TeardownStatus>, u32, Vec<Act>),
    Executor(Vec<Act>),
}

enum Act {
    Latch,
    Delete(String),
    RemoveFinalizers(String),
    Finish,
}

struct History<'a> {
    parts: &'a Parts,
    world: World,
    rng: &'a mut Rng,
    tally: &'a mut Tally,
    is_calm: bool,
    has_deleted: bool,
}

pub fn history(parts: &Parts, rng: &mut Rng, tally: &mut Tally) -> Checked {
    let world = World::new(parts, rng);
    let originals = world.objects.clone();
    let mut history = History { parts, world, rng, tally, is_calm: false, has_deleted: false };
    let mut leaders: [Leader; 2] = Default::default();
    for _ in 0..history.rng.usize(..EVENTS) {
        match history.rng.u8(..30) {
            0..=5 => history.world.run_controllers(parts, history.rng),
            6 => history.world.now += history.rng.i64(1..BLOCKED_AFTER),
            7 => history.delete_namespace(false)?,
            8 => history.decide_as_a_person(),
            9 => history.try_to_recreate(&originals)?,
            10 => {
                leaders[history.rng.usize(..2)] = Leader::Idle;
                history.tally.note("crashed");
            }
            _ => history.advance_one_of(&mut leaders)?,
        }
    }
    history.end(&mut leaders[0])
}

impl History<'_> {
    fn advance_one_of(&mut self, leaders: &mut [Leader; 2]) -> Checked {
        let leader = &mut leaders[usize::from(one_in(self.rng, 4))];
        self.advance(leader)
    }

    fn fails(&mut self) -> bool {
        !self.is_calm && one_in(self.rng, 10)
    }

    fn advance(&mut self, leader: &mut Leader) -> Checked {
        *leader = match std::mem::take(leader) {
            Leader::Idle => Leader::HasRecord(self.world.teardown.clone().into(), self.world.version),
            Leader::HasRecord(teardown, version) => {
                Leader::HasListed(teardown, version, self.world.list(self.parts, !self.is_calm, self.rng))
            }
            Leader::HasListed(teardown, version, inventory) => self.decide(&teardown, version, &inventory),
            Leader::HasDecided(_, version, _) if version != self.world.version => {
                self.tally.note("stale write refused");
                Leader::Idle
            }
            Leader::HasDecided(..) if self.fails() => Leader::Idle,
            Leader::HasDecided(status, _, acts) => {
                let is_accurate = status.phase != Phase::Completed || self.world.uncleaned == 0;
                require(is_accurate, "cleanup that did not happen was reported as done")?;
                (self.world.teardown.status, self.world.version) = (Some(*status), self.world.version + 1);
                Leader::Executor(acts)
            }
            Leader::Executor(mut acts) => match acts.pop() {
                Some(act) => self.execute(act).map(|()| Leader::Executor(acts))?,
                None => Leader::Idle,
            },
        };
        Ok(())
    }

    fn decide(&mut self, teardown: &Teardown, version: u32, inventory: &Inventory) -> Leader {
        let (failures, evidence, world) = (&Failures::default(), &Evidence::default(), &self.world);
        let (namespace, policies) = (world.namespace.as_ref(), &self.parts.policies[usize::from(world.has_waves)]);
        let now = at(world.now);
        let blind =
            Observed { teardown, namespace, inventory: None, policies, failures, evidence, operators: None, now };
        let step = step(&Observed { inventory: blind.needs_inventory().then_some(inventory), ..blind });
        let mut acts: Vec<Act> = step.delete.iter().map(|item| Act::Delete(item.meta.uid.clone())).collect();
        acts.extend(step.removal.iter().map(|strip| Act::RemoveFinalizers(strip.item.meta.uid.clone())));
        acts.extend(step.latch.then_some(Act::Latch).into_iter().chain(step.finish.then_some(Act::Finish)));
        self.rng.shuffle(&mut acts);
        Leader::HasDecided(step.status.into(), version, acts)
    }

    fn execute(&mut self, act: Act) -> Checked {
        if self.fails() {
            return Ok(());
        }
        let find = |uid: &str| self.world.objects.iter().position(|object| object.item.meta.uid == uid);
        match act {
            Act::Latch => {
                if let Some(meta) = self.world.own_namespace() {
                    meta.labels.insert(keys::DRAINING.into(), "true".into());
                }
            }
            Act::Finish => self.delete_namespace(true)?,
            Act::Delete(uid) => find(&uid).map_or(Ok(()), |index| self.delete(index))?,
            Act::RemoveFinalizers(uid) => find(&uid).map_or(Ok(()), |index| self.strip(index))?,
        }
        Ok(())
    }

    fn delete(&mut self, index: usize) -> Checked {
        let world = &mut self.world;
        let object = &world.objects[index];
        require(object.item.meta.uid != "namesake", "a namesake's object was deleted")?;
        if !object.item.meta.is_deleting() {
            let is_early = world.objects.iter().any(|other| world.must_precede(other, object));
            require(!is_early, "an object went before one that must precede it")?;
            world.objects[index].item.meta.deletion_timestamp = Some(at(world.now));
            self.has_deleted = true;
            self.tally.note("deleted");
        }
        Ok(())
    }

    fn strip(&mut self, index: usize) -> Checked {
        let meta = self.world.objects.remove(index).item.meta;
        let teardown = &self.world.teardown;
        let mut abandoned = teardown.status.iter().flat_map(|status| &status.abandoned);
        let is_recorded = abandoned.any(|entry| entry.uid == meta.uid && entry.finalizers == meta.finalizers);
        let is_wanted =
            teardown.spec.abandon.iter().any(|entry| entry.name.as_ref().is_none_or(|name| *name == meta.name));
        self.world.uncleaned += 1;
        self.tally.note("abandoned");
        require(is_recorded, "a finalizer was removed without its record")?;
        require(is_wanted && meta.is_deleting(), "a finalizer was removed that nobody abandoned")
    }

    /// A DELETE from the leader or a client. With Orderly down, only the latch stands in its way.
    fn delete_namespace(&mut self, is_leader: bool) -> Checked {
        let (is_orderly_up, now) = (is_leader || !one_in(self.rng, 3), at(self.world.now));
        let (is_released, is_handed_over) =
            (self.world.teardown.is_released(), self.world.teardown.spec.action == Some(Action::HandOver));
        // Secrets alone are not waited for: no other cleanup needs them.
        let is_drained = self.world.objects.iter().all(|object| object.item.kind().kind == "Secret");
        let Some(namespace) = self.world.own_namespace().filter(|namespace| !namespace.is_deleting()) else {
            return Ok(());
        };
        let gets_through = if is_orderly_up { is_released } else { !namespace.labels.contains_key(keys::DRAINING) };
        if !gets_through {
            return Ok(());
        }
        namespace.deletion_timestamp = Some(now);
        let is_allowed = is_drained || is_handed_over || !(is_orderly_up || self.has_deleted);
        require(is_allowed, "a namespace went Terminating before its drain ended")
    }

    fn decide_as_a_person(&mut self) {
        let mut edited = self.world.teardown.clone();
        match self.rng.u8(..8) {
            0 => edited.spec.action = Some(Action::Cancel),
            1 => edited.spec.action = Some(Action::HandOver),
            choice => edited.spec.abandon.push(Abandon {
                reason: "r".into(),
                name: (choice < 5).then(|| format!("o{}", choice - 2)),
                ..Abandon::default()
            }),
        }
        let is_active = self.world.namespace.as_ref().is_some_and(|it| !it.meta.is_deleting());
        if let Ok(spec) = validate_update(&self.world.teardown, &edited, "admin", is_active) {
            (self.world.teardown.spec, self.world.version) = (spec, self.world.version + 1);
        }
    }

    /// A GitOps loop. It must be refused whatever the drain has deleted, even right after a crash.
    fn try_to_recreate(&mut self, originals: &[Object]) -> Checked {
        let is_missing = |original: &&Object| {
            !original.is_owned()
                && self.world.objects.iter().all(|object| object.item.meta.uid != original.item.meta.uid)
        };
        let is_guarded = self.world.is_active() && !self.world.teardown.is_cancelled();
        let Some(Object { item, .. }) = originals.iter().find(is_missing).filter(|_| is_guarded) else { return Ok(()) };
        self.tally.note("comeback refused");
        let status = self.world.teardown.status.as_ref();
        let is_refused = status.is_some_and(|status| {
            matches!(creation::verdict(status, item.kind(), &item.meta, false), Verdict::Refuse(_))
        });
        require(is_refused, "what the drain deleted could come back")
    }

    /// The faults stop. With working operators, or with the rest abandoned, the deletion must end with no client waiting.
    fn end(mut self, leader: &mut Leader) -> Checked {
        self.is_calm = true;
        if self.world.teardown.is_cancelled() {
            self.tally.note("cancelled");
            return Ok(());
        }
        if self.world.objects.iter().any(|object| !object.has_operator) {
            self.world.teardown.spec.abandon.push(Abandon::default());
            self.world.version += 1;
        }
        for _ in 0..CALM_ROUNDS {
            let phase = self.world.teardown.phase();
            if phase.is_completed() {
                self.tally.note(if phase == Phase::Completed { "completed" } else { "with residue" });
                return Ok(());
            }
            self.advance(leader)?;
            self.world.run_controllers(self.parts, self.rng);
            self.world.now += BLOCKED_AFTER / 10;
        }
        Err("a drain with working operators did not end")
    }
}

#[test]
fn drains_keep_their_order_and_their_record_and_end() {
    let parts = world::Parts::new();
    let outcomes = ["deleted", "abandoned", "completed", "with residue", "cancelled"];
    let faults = ["stale write refused", "crashed", "comeback refused"];
    play(|rng, tally| history(&parts, rng, tally), &[&outcomes[..], &faults].concat());
}
