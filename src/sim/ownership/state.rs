//! The state of one history, and the changes to it that several actors make.

use std::collections::BTreeMap;
use std::fmt;

use fastrand::Rng;
use serde_json::{Value, json};

use super::draw::Event;
use super::intent::{Meaning, NEVER_OWNED_FOR, OWNER_GONE_FOR};
use super::orderly::{Act, Orderly, Reader};
use super::world::{Read, Reply, World, reference, text};
use crate::sim::play::{Checked, Tally, one_in, require};

/// One reconcile of one object. The world goes on between its reads.
pub struct Pass {
    pub object: Value,
    /// The world's serial number at its start.
    pub began: u64,
    pub replies: Vec<(Read, Reply)>,
}

pub struct History<'a> {
    pub rng: &'a mut Rng,
    pub tally: &'a mut Tally,
    pub events: Vec<Event>,
    pub world: World,
    pub orderly: Orderly,
    pub owners: Vec<Value>,
    pub meaning: Meaning,
    /// None while the rules are deleted.
    pub mode: Option<&'static str>,
    /// The rules' UID and generation.
    pub edition: (u64, i64),
    pub down_since: Option<i64>,
    pub leaders: [Option<Pass>; 2],
    /// The object that the garbage collector has decided to delete, as it read it.
    pub garbage: Option<Value>,
    /// By the object's UID: the owner that the last check has found gone, and when.
    pub last_checks: BTreeMap<String, Option<(String, i64)>>,
    /// Whether its DELETE has a resourceVersion precondition, which older ones lack.
    pub pins_version: bool,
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
    pub fn recover(&mut self) {
        match self.down_since.take() {
            Some(since) => {
                self.orderly.restart(since, self.world.now);
                self.apply_rules();
            }
            None => self.set_mode(Some("Adopt")),
        }
    }

    /// The collector reads a rule live before it deletes, so an edit ends the reconciles under way.
    pub fn set_mode(&mut self, mode: Option<&'static str>) {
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
    pub fn at_once(&mut self, failing: u32, decide: impl Fn(&Orderly, Reader<'_>) -> Option<Act>) -> Act {
        let mut read =
            |read: Read| Some(if one_in(self.rng, failing) { Reply::TimedOut } else { self.world.read(&read) });
        decide(&self.orderly, &mut read).unwrap()
    }

    pub fn check_link(&mut self, before: &Value, after: &Value) -> Checked {
        let Some(link) = reference(after).filter(|link| reference(before) != Some(link)) else { return Ok(()) };
        self.tally.note("linked");
        let elsewhere = self.world.owners.values().find(|owner| link["uid"] == text(owner, "uid"));
        let is_local = elsewhere.is_none_or(|owner| text(owner, "namespace") == text(after, "namespace"));
        require(is_local, "a reference points into another namespace")?;
        let is_named = link["name"] == after["metadata"]["labels"]["of"];
        require(is_named, "an object was linked to an owner that it does not name")
    }

    /// Applies Orderly's patch and, as the API server would, names Orderly in `managedFields` for a new reference.
    pub fn patch(&mut self, index: usize, patch: &json_patch::Patch) -> Checked {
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
}
