//! Orderly's webhooks, two leaders and a late garbage collector at work on one world, a read or a write at a time.
//!
//! Only `orderly.rs` knows Orderly's code. Every deletion is judged, but for what no webhook can see: an owner's
//! request while Orderly is down, an object from which every trace of Orderly was wiped, and a user or an owner that
//! comes after the last read.

mod intent;
mod orderly;
mod world;

use std::collections::BTreeMap;
use std::fmt;

use fastrand::Rng;
use serde_json::{Value, json};

use self::intent::{Meaning, NEVER_OWNED_FOR, OWNER_GONE_FOR};
use self::orderly::Orderly;
use self::world::{OwnerWrite, Read, Reply, World, is_deleting, own_record, reference, text};
use crate::util::simulation::{Checked, Tally, one_in, play, require};

const EVENTS: usize = 100;

pub const MUST_REACH: &[&str] = &[
    "collected",
    "garbage collected",
    "refused with no server",
    "waited for a replacement",
    "linked to a replacement",
    "tracked object orphaned",
    "stripped object orphaned",
    "disowned",
    "backed up",
    "kept at the last check",
    "linked",
    "unlinked",
    "stale write refused",
    "crashed",
    "rule paused",
];

/// What Orderly does about one object.
pub enum Act {
    Nothing,
    Patch(json_patch::Patch),
    Delete,
    /// The last check has found the owner with this UID gone, and waits.
    Wait(String),
}

/// Performs a read, or returns None if that must wait for the next step.
pub type Reader<'a> = &'a mut dyn FnMut(Read) -> Option<Reply>;

/// The owners of each rule, and what they mean together.
fn draw_rules(rng: &mut Rng) -> (Vec<Value>, Meaning) {
    let owner = |kind: &str, more: Value| {
        let mut owner = json!({"apiVersion": "x.io/v1", "kind": kind, "name": "$(label:of)"});
        json_patch::merge(&mut owner, &more);
        json!({"object": owner})
    };
    let (widget, tracked, gadget) =
        (owner("Widget", json!({})), owner("Widget", json!({"track": true})), owner("Gadget", json!({"track": true})));
    let of_widget = Meaning { owner_kinds: &["Widget"], collects_never_owned: rng.bool(), ..Meaning::default() };
    let of_both = Meaning { owner_kinds: &["Widget", "Gadget"], ..of_widget };
    let confirming = owner("Widget", json!({"where": {"spec.secretName": "$(name)"}}));
    let elsewhere = owner("Widget", json!({"namespace": "x"}));
    match rng.u8(..9) {
        0 => (vec![json!([widget])], of_widget),
        1 => (vec![json!([tracked])], of_widget),
        2 => (vec![json!([elsewhere])], Meaning { owner_namespace: Some("x"), ..of_widget }),
        3 => (vec![json!([gadget, widget])], of_both),
        4 => (vec![json!([tracked]), json!([gadget])], of_both),
        5..=7 => (vec![json!([confirming])], Meaning { confirms: true, ..of_widget }),
        _ => (vec![json!([{"usedBy": {}}])], Meaning { owner_kinds: &[], by_use: true, ..of_widget }),
    }
}

#[derive(Clone, Copy)]
enum Event {
    Owner,
    Create,
    Edit,
    Use,
    Garbage,
    LastCheck,
    Time,
    Uninstall,
    Pause,
    Crash,
    Recover,
    Reconcile,
}

/// Each history leaves some kinds of event out, so that the rest meet far more often than in an even mix.
fn draw_events(rng: &mut Rng) -> Vec<Event> {
    use Event::{Crash, Create, Edit, Garbage, LastCheck, Owner, Pause, Reconcile, Recover, Time, Uninstall, Use};
    let optional = [(Edit, 8), (Use, 4), (Time, 6), (Uninstall, 1), (Pause, 2), (Crash, 2), (Reconcile, 20)];
    let weights = optional.into_iter().filter(|_| rng.bool()).chain([
        (Owner, 14),
        (Create, 8),
        (Garbage, 14),
        (LastCheck, 14),
        (Time, 5),
        (Recover, 5),
    ]);
    weights.flat_map(|(event, weight)| std::iter::repeat_n(event, weight)).collect()
}

/// One reconcile of one object. The world goes on between its reads.
struct Pass {
    object: Value,
    /// The world's serial number at its start.
    began: u64,
    replies: Vec<(Read, Reply)>,
}

struct History<'a> {
    rng: &'a mut Rng,
    tally: &'a mut Tally,
    events: Vec<Event>,
    world: World,
    orderly: Orderly,
    owners: Vec<Value>,
    meaning: Meaning,
    /// None while the rules are deleted.
    mode: Option<&'static str>,
    /// The rules' UID and generation.
    edition: (u64, i64),
    down_since: Option<i64>,
    leaders: [Option<Pass>; 2],
    /// The object that the garbage collector has decided to delete, as it read it.
    garbage: Option<Value>,
    /// By the object's UID: the owner that the last check has found gone, and when.
    last_checks: BTreeMap<String, Option<(String, i64)>>,
    /// Whether its DELETE has a resourceVersion precondition, which older ones lack.
    pins_version: bool,
}

pub fn history(rng: &mut Rng, tally: &mut Tally) -> Checked {
    let ((owners, meaning), pins_version) = (draw_rules(rng), rng.bool());
    let mut history = History {
        events: draw_events(rng),
        rng,
        tally,
        world: World::new(),
        orderly: Orderly::default(),
        owners,
        meaning,
        mode: None,
        edition: (0, 0),
        down_since: None,
        leaders: [None, None],
        garbage: None,
        last_checks: BTreeMap::new(),
        pins_version,
    };
    history.set_mode(Some("Adopt"));
    let is_replay = std::env::var("ORDERLY_HISTORIES").is_ok_and(|count| count == "1");
    (0..EVENTS).try_for_each(|_| {
        if is_replay {
            println!("{history}");
        }
        history.event()
    })
}

impl fmt::Display for History<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let World { now, owners, secrets, widget_crd, .. } = &self.world;
        let Self { mode, down_since, .. } = self;
        writeln!(out, "at {now}: mode {mode:?}, down since {down_since:?}, rules {}", json!(self.owners))?;
        writeln!(out, "  CRD {}", json!(widget_crd))?;
        owners.iter().try_for_each(|((kind, ..), owner)| writeln!(out, "  {kind} {owner}"))?;
        secrets.iter().try_for_each(|secret| writeln!(out, "  Secret {} used by {:?}", secret.object, secret.users))
    }
}

impl History<'_> {
    fn event(&mut self) -> Checked {
        let is_disturbed = self.mode != Some("Adopt") || self.down_since.is_some();
        match self.events[self.rng.usize(..self.events.len())] {
            Event::Owner => {
                if let Some(write) = self.world.change_owner(self.rng) {
                    self.write_owner(write)?;
                }
                self.world.note_owners();
            }
            Event::Create => self.create()?,
            Event::Edit => self.world.edit_secret(self.rng),
            Event::Use => self.world.change_use(self.rng),
            Event::Garbage => self.collect_garbage()?,
            Event::LastCheck => self.last_check()?,
            Event::Time => self.pass_time()?,
            Event::Recover if self.world.widget_crd.as_ref().is_none_or(is_deleting) => self.world.change_crd(),
            Event::Uninstall => self.world.change_crd(),
            Event::Recover if is_disturbed => self.recover(),
            Event::Pause => {
                self.tally.note("rule paused");
                let mode = [Some("Report"), Some("Report"), None][self.rng.usize(..3)];
                self.set_mode(mode);
            }
            Event::Crash => {
                self.tally.note("crashed");
                self.last_checks.clear();
                (self.down_since, self.leaders) = (self.down_since.or(Some(self.world.now)), [None, None]);
            }
            Event::Reconcile if self.down_since.is_none() => {
                let leader = usize::from(one_in(self.rng, 4));
                self.advance(leader)?;
            }
            Event::Recover | Event::Reconcile => {}
        }
        Ok(())
    }

    fn recover(&mut self) {
        match self.down_since.take() {
            Some(since) => {
                self.orderly.restart(since, self.world.now);
                self.apply_rules();
            }
            None => self.set_mode(Some("Adopt")),
        }
    }

    /// The collector reads a rule live before it deletes, so an edit ends the reconciles under way.
    fn set_mode(&mut self, mode: Option<&'static str>) {
        self.edition = if self.mode.is_none() { (self.edition.0 + 1, 1) } else { (self.edition.0, self.edition.1 + 1) };
        (self.mode, self.leaders) = (mode, [None, None]);
        if self.down_since.is_none() {
            self.apply_rules();
        }
    }

    fn apply_rules(&mut self) {
        let collect = json!({"neverOwnedFor": self.meaning.collects_never_owned.then(|| format!("{NEVER_OWNED_FOR}s")), "ownerGoneFor": format!("{OWNER_GONE_FOR}s")});
        let rule = |(index, owners): (usize, &Value)| {
            let matching = json!({"kinds": [{"apiVersion": "v1", "kind": "Secret"}], "objectSelector": {"matchExpressions": [{"key": "of", "operator": "Exists"}]}});
            json!({
                "metadata": {"name": format!("r{index}"), "uid": self.edition.0.to_string(), "generation": self.edition.1},
                "spec": {"match": matching, "owners": owners, "mode": self.mode, "collect": collect},
            })
        };
        let rules: Vec<Value> = self.owners.iter().enumerate().filter(|_| self.mode.is_some()).map(rule).collect();
        self.orderly.set_rules(&rules, self.world.now);
    }

    /// Runs a decision to its end. One read in `failing` fails.
    fn at_once(&mut self, failing: u32, decide: impl Fn(&Orderly, Reader<'_>) -> Option<Act>) -> Act {
        let mut read =
            |read: Read| Some(if one_in(self.rng, failing) { Reply::TimedOut } else { self.world.read(&read) });
        decide(&self.orderly, &mut read).unwrap()
    }

    fn create(&mut self) -> Checked {
        let Some(mut secret) = self.world.draft(self.rng) else { return Ok(()) };
        secret.is_orphan &= self.is_watching();
        if secret.is_orphan {
            self.tally.note("backed up");
        }
        if self.down_since.is_none()
            && let Act::Patch(patch) = self.at_once(8, |orderly, read| orderly.admit(&secret.object, read))
        {
            let before = secret.object.clone();
            json_patch::patch(&mut secret.object, &patch).unwrap();
            self.check_link(&before, &secret.object)?;
        }
        self.world.insert(secret);
        self.world.note_owners();
        Ok(())
    }

    fn is_watching(&self) -> bool {
        self.down_since.is_none() && self.mode == Some("Adopt")
    }

    /// Orderly reviews the request, and another webhook may refuse it even so.
    fn write_owner(&mut self, write: OwnerWrite) -> Checked {
        let (uid, is_stored) = (text(&write.before, "uid"), !one_in(self.rng, 6));
        for index in (0..self.world.secrets.len()).filter(|_| self.is_watching()).collect::<Vec<_>>() {
            let object = self.world.secrets[index].object.clone();
            if let Some(patch) = self.orderly.review_owner(&write, &object, self.world.now) {
                self.patch(index, &patch)?;
            }
            let secret = &mut self.world.secrets[index];
            let is_linked = reference(&object).is_some_and(|link| link["uid"] == uid) && !secret.is_untraceable;
            let is_tracked = reference(&object).is_none()
                && own_record(&object).is_none_or(|record| record["owner"]["uid"] == uid)
                && object["metadata"]["annotations"][world::KEEP].is_null();
            if !is_stored || !self.meaning.owners(&object).contains(&write.place) {
                continue;
            }
            let names_it = |owner: &Value| owner["spec"]["secretName"] == text(&object, "name");
            match &write.after {
                None if is_tracked || is_linked => {
                    secret.is_orphan = true;
                    if own_record(&object).is_none() {
                        self.tally.note(if is_linked { "stripped object orphaned" } else { "tracked object orphaned" });
                    }
                }
                Some(after) if is_linked && names_it(&write.before) && !names_it(after) => {
                    secret.disowned_by = Some(uid.to_owned());
                    self.tally.note("disowned");
                }
                _ => {}
            }
        }
        match write.after {
            _ if !is_stored => {}
            Some(after) => {
                self.world.store_owner(write.place.clone(), after);
                // The very next request may delete it.
                if self.rng.bool() {
                    self.world.owners.remove(&write.place);
                }
            }
            None => self.world.orphan(write.place, write.before, self.rng.bool()),
        }
        Ok(())
    }

    fn check_link(&mut self, before: &Value, after: &Value) -> Checked {
        let Some(link) = reference(after).filter(|link| reference(before) != Some(link)) else { return Ok(()) };
        self.tally.note("linked");
        let elsewhere = self.world.owners.values().find(|owner| link["uid"] == text(owner, "uid"));
        let is_local = elsewhere.is_none_or(|owner| text(owner, "namespace") == text(after, "namespace"));
        require(is_local, "a reference points into another namespace")?;
        let is_named = link["name"] == after["metadata"]["labels"]["of"];
        require(is_named, "an object was linked to an owner that it does not name")
    }

    /// Applies Orderly's patch and, as the API server would, names Orderly in `managedFields` for a new reference.
    fn patch(&mut self, index: usize, patch: &json_patch::Patch) -> Checked {
        let before = self.world.secrets[index].object.clone();
        let mut object = before.clone();
        json_patch::patch(&mut object, patch).unwrap();
        if reference(&object) != reference(&before) {
            let links_orphan = reference(&object).is_some() && self.world.secrets[index].is_orphan;
            require(!links_orphan, "an orphan was linked to a namesake")?;
            self.check_link(&before, &object)?;
            let key = reference(&object).map(|link| format!("k:{}", json!({"uid": link["uid"]})));
            if key.is_none() {
                self.tally.note("unlinked");
            }
            let fields = key.map(|key| json!({"f:metadata": {"f:ownerReferences": {key: {}}}}));
            let managers = fields.map(|fields| json!([{"manager": "orderly", "fieldsV1": fields}]));
            object["metadata"]["managedFields"] = managers.into();
            self.world.secrets[index].is_untraceable = false;
        }
        self.world.store(index, object);
        Ok(())
    }

    /// While Orderly runs, it sees each change before much time passes. Its reads can fail even then.
    fn pass_time(&mut self) -> Checked {
        self.leaders = [None, None];
        let is_reliable = !one_in(self.rng, 4);
        for index in (0..self.world.secrets.len()).rev().filter(|_| self.down_since.is_none()).collect::<Vec<_>>() {
            let (now, object) = (self.world.now, self.world.secrets[index].object.clone());
            let is_owner = |owner: &&Value| reference(&object).is_some_and(|link| link["uid"] == text(owner, "uid"));
            let owner = self.world.owners.values().find(is_owner);
            if let Some(owner) = owner.filter(|owner| owner["spec"]["secretName"] != text(&object, "name"))
                && is_reliable
                && self.mode == Some("Adopt")
            {
                self.world.secrets[index].disowned_by = Some(text(owner, "uid").to_owned());
            }
            for _ in 0..3 {
                let (object, began) = (self.world.secrets[index].object.clone(), self.world.serial);
                let failing = if is_reliable { u32::MAX } else { 3 };
                let act = self.at_once(failing, |orderly, read| orderly.reconcile(&object, now, read));
                let is_last = !matches!(act, Act::Patch(_));
                self.execute(act, &Pass { object, began, replies: Vec::new() })?;
                if is_last {
                    break;
                }
            }
        }
        let longest = if one_in(self.rng, 4) { 10 } else { 80 };
        self.world.pass_time(self.rng.i64(1..longest));
        Ok(())
    }

    fn advance(&mut self, leader: usize) -> Checked {
        let Some(mut pass) = self.leaders[leader].take() else {
            let Some(secret) = self.rng.choice(&self.world.secrets) else { return Ok(()) };
            let object = if one_in(self.rng, 5) { &secret.previous } else { &secret.object }.clone();
            self.leaders[leader] = Some(Pass { object, began: self.world.serial, replies: Vec::new() });
            return Ok(());
        };
        let mut next = None;
        let mut read = |read: Read| {
            let known = pass.replies.iter().find(|(asked, _)| *asked == read).map(|(_, reply)| reply.clone());
            next = Some(read).filter(|_| known.is_none());
            known
        };
        if let Some(act) = self.orderly.reconcile(&pass.object, self.world.now, &mut read) {
            return if one_in(self.rng, 10) { Ok(()) } else { self.execute(act, &pass) };
        }
        let read = next.unwrap();
        let reply = if one_in(self.rng, 8) { Reply::TimedOut } else { self.world.read(&read) };
        pass.replies.push((read, reply));
        self.leaders[leader] = Some(pass);
        Ok(())
    }

    fn execute(&mut self, act: Act, pass: &Pass) -> Checked {
        match (act, self.world.position("resourceVersion", text(&pass.object, "resourceVersion"))) {
            (Act::Patch(patch), Some(index)) => return self.patch(index, &patch),
            (Act::Delete, Some(index)) => {
                self.tally.note("collected");
                require(self.mode == Some("Adopt"), "an object was collected by a rule that does not act")?;
                let secret = self.world.secrets.remove(index);
                return self.meaning.check_collection(&self.world, &secret, pass.began);
            }
            (Act::Patch(_) | Act::Delete, None) => self.tally.note("stale write refused"),
            (Act::Nothing | Act::Wait(_), _) => {}
        }
        Ok(())
    }

    /// Kubernetes' own collector. It reads an object in one step, and sends the DELETE in a later one.
    fn collect_garbage(&mut self) -> Checked {
        let Some(read) = self.garbage.take() else {
            let objects = self.world.secrets.iter().map(|secret| &secret.object);
            self.garbage = objects.into_iter().find(|object| self.world.is_garbage(object)).cloned();
            return Ok(());
        };
        let field = if self.pins_version { "resourceVersion" } else { "uid" };
        let Some(index) = self.world.position(field, text(&read, field)) else {
            return Ok(());
        };
        let object = self.world.secrets[index].object.clone();
        if self.orderly.refuses(&object, self.down_since.is_none()) {
            if self.down_since.is_some() {
                self.tally.note("refused with no server");
            } else {
                self.last_checks.entry(text(&object, "uid").to_owned()).or_default();
                return self.last_check();
            }
            return Ok(());
        }
        let is_bare =
            reference(&object).is_none() && !object["metadata"]["annotations"].to_string().contains("orderly.dev/r");
        let secret = self.world.secrets.remove(index);
        self.tally.note("deleted with no trace of Orderly");
        require(secret.is_untraceable || is_bare, "an object was deleted by Orderly's reference with no last check")
    }

    fn last_check(&mut self) -> Checked {
        let Some(uid) = self.rng.choice(self.last_checks.keys()).cloned() else { return Ok(()) };
        let (gone, now) = (self.last_checks.remove(&uid).flatten(), self.world.now);
        // What changes during the wait, the reconciler may not have seen.
        if gone.is_some() && one_in(self.rng, 3) {
            self.world.edit_secret(self.rng);
        }
        let Some(index) = self.world.position("uid", &uid) else { return Ok(()) };
        let object = self.world.secrets[index].object.clone();
        let waited = gone.as_ref().map(|(owner, since)| (owner.as_str(), now - since));
        match self.at_once(12, |orderly, read| orderly.last_check(&object, waited, read)) {
            Act::Nothing => {}
            Act::Wait(owner) => {
                self.tally.note("waited for a replacement");
                self.last_checks.insert(uid, gone.filter(|(known, _)| *known == owner).or(Some((owner, now))));
                // The wait is short, so often nothing else happens in it.
                if self.rng.bool() {
                    self.pass_time()?;
                    return self.last_check();
                }
            }
            Act::Patch(patch) => {
                self.patch(index, &patch)?;
                let is_linked = reference(&self.world.secrets[index].object).is_some();
                self.tally.note(if is_linked { "linked to a replacement" } else { "kept at the last check" });
            }
            Act::Delete => {
                self.tally.note("garbage collected");
                let secret = self.world.secrets.remove(index);
                return self.meaning.check_garbage_collection(&self.world, &secret, self.mode.is_some());
            }
        }
        Ok(())
    }
}

#[test]
fn nothing_is_deleted_that_its_user_meant_to_keep() {
    play(history, MUST_REACH);
}
