//! Seeded applications of an operator, finalized objects that name each other, and their Secrets, all deleted in one wave.
//!
//! A cleanup ends only while all that it needs exists. Some names form circles.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::play::{Checked, Tally, one_in, play, require};
use crate::api::fixtures::at;
use crate::api::{GroupKind, HeldDeletionSpec, Meta, Resource};
use crate::holds::decide::needs::{self, Deleted, Need, Needs, can_be_held};
use crate::holds::decide::tests::{secrets, store, user, verified};
use crate::holds::decide::verdict::{Attempt, Fate, Sighting, Verdict, fate};
use crate::holds::decide::walk::Walk;
use crate::relations::graph::reachable;
use crate::relations::names::objects::Place;
use crate::util::text::digest;

/// Far longer than a history, so that a circle of holds cannot end by it.
const HOLD_FOR: Duration = Duration::from_hours(24);
const OPERATOR: usize = 0;

struct Object {
    resource: Arc<Resource>,
    meta: Meta,
    held: Option<HeldDeletionSpec>,
    is_gone: bool,
}

struct World {
    objects: Vec<Object>,
    /// What each names.
    names: Vec<Vec<usize>>,
    kinds: Vec<Arc<Resource>>,
    now: i64,
}

impl World {
    fn new(rng: &mut Rng) -> Self {
        let kinds =
            [Resource::new("apps/v1", "Deployment", "", true), secrets(), Resource::new("x.io/v1", "Store", "", true)];
        let (kinds, count) = (kinds.map(Arc::new).to_vec(), rng.usize(3..12));
        let object = |index: usize| {
            let resource = kinds[if index == OPERATOR { 0 } else { rng.usize(1..4).min(2) }].clone();
            let finalizers =
                Vec::from_iter((resource.is_custom() && !one_in(rng, 4)).then(|| "x.io/cleanup".to_owned()));
            let name = index.to_string();
            let meta = Meta { uid: name.clone(), name, namespace: "team".into(), finalizers, ..Meta::default() };
            Object { resource, meta, held: None, is_gone: false }
        };
        let objects: Vec<Object> = (0..count).map(object).collect();
        let names = |it: &Object| (1..count).filter(|_| it.resource.is_custom() && one_in(rng, 5)).collect();
        Self { names: objects.iter().map(names).collect(), objects, kinds, now: 0 }
    }

    fn body(&self, index: usize) -> Value {
        let Meta { name, namespace, uid, finalizers, .. } = &self.objects[index].meta;
        let named = |to: &usize| json!({"kind": self.objects[*to].resource.kind.kind, "name": to.to_string()});
        let metadata = json!({"name": name, "namespace": namespace, "uid": uid, "finalizers": finalizers});
        json!({"apiVersion": "x.io/v1", "metadata": metadata, "spec": {"refs": self.names[index].iter().map(named).collect::<Vec<_>>()}})
    }

    fn has_cleanup(&self, index: usize) -> bool {
        !self.objects[index].meta.finalizers.is_empty()
    }

    /// As the webhook does at the object's DELETE.
    fn label_needs(&mut self, index: usize) {
        let deleted = Deleted { requester: &user("argo"), propagation: None, at: at(self.now) };
        let kind: GroupKind = self.objects[index].resource.kind.clone();
        let Some(needs) = Needs::of(&kind, &self.body(index), deleted, &self.kinds) else { return };
        let (mut walk, mut found) = (Walk::new(&needs.place, needs.all), Vec::new());
        while let Some((number, need)) = walk.take() {
            let Need::Object(place) = need else {
                walk.add(number, vec![Need::Object(Place::new(&self.kinds[0].kind, "team", "0"))]);
                continue;
            };
            let needed: usize = place.name.parse().unwrap();
            if !self.objects[needed].is_gone {
                walk.add(number, needs::named_by(&place.kind, &self.body(needed), "team", &self.kinds));
                found.push((number, needed));
            }
        }
        found.retain(|(number, needed)| !(self.has_cleanup(*needed) && walk.leads_back(*number)));
        for (_, needed) in found {
            let meta = &mut self.objects[needed].meta;
            if let Some(record) = verified(meta).with_holder(needs.holder.clone(), digest).filter(|_| can_be_held(meta))
            {
                store(meta, Some(&record));
            }
        }
    }

    fn look(&self, index: usize) -> Vec<Sighting> {
        let live = |it: &Object| {
            let held_since = it.held.as_ref().map(|held| held.requested_at);
            Meta { deletion_timestamp: it.meta.deletion_timestamp.or(held_since), ..it.meta.clone() }
        };
        let objects: Vec<Meta> = self.objects.iter().filter(|it| !it.is_gone).map(live).collect();
        let sighting =
            |holder| Sighting { holder, is_recorded: true, objects: Some(objects.clone()), hold_for: HOLD_FOR };
        verified(&self.objects[index].meta).holders.into_iter().map(sighting).collect()
    }

    fn delete(&mut self, index: usize) {
        let object = &mut self.objects[index];
        (object.meta.deletion_timestamp, object.held) = (Some(at(self.now)), None);
        object.is_gone = object.meta.finalizers.is_empty();
    }

    fn review(&mut self, index: usize) {
        let (Object { resource, meta, .. }, now) = (&self.objects[index], at(self.now));
        let attempt = Attempt { held: meta, user: &user("argo"), earlier: &[], release_status: None, now };
        match attempt.verdict(&self.look(index)) {
            Verdict::Hold(hold) => self.objects[index].held = Some(attempt.record(resource, &hold, None, now)),
            _ => self.delete(index),
        }
    }

    /// The controller's turn at a held object, or the operator's at one that is being deleted.
    fn turn(&mut self, index: usize, tally: &mut Tally) -> Checked {
        let Object { meta, held, is_gone, .. } = &self.objects[index];
        if held.as_ref().is_some_and(|it| fate(it, meta, &self.look(index), None, at(self.now)) == Fate::CarryOut) {
            tally.note(if self.has_cleanup(index) { "a cleanup after another" } else { "carried out" });
            self.label_needs(index);
            self.delete(index);
        } else if meta.is_deleting() && !is_gone {
            // Of two that need each other, one must go first.
            let is_mutual = |other: usize| self.has_cleanup(other) && reachable(&self.names, other).contains(&index);
            let (mutual, needed): (Vec<_>, Vec<_>) =
                reachable(&self.names, index).into_iter().partition(|it| is_mutual(*it));
            tally.note(if mutual.iter().any(|other| *other != index) { "in a circle" } else { "cleaned up" });
            let is_whole = needed.iter().chain(&[OPERATOR]).all(|needed| !self.objects[*needed].meta.is_deleting());
            self.objects[index].is_gone = true;
            require(is_whole, "a cleanup lost what it needed")?;
        }
        Ok(())
    }
}

#[test]
fn whatever_a_cleanup_needs_outlasts_it_and_no_hold_is_circular() {
    let history = |rng: &mut Rng, tally: &mut Tally| {
        let mut world = World::new(rng);
        let mut wave: Vec<usize> = (0..world.objects.len()).collect();
        // Each DELETE of a wave waits until the others have labelled what they need.
        for step in [World::label_needs, World::review] {
            rng.shuffle(&mut wave);
            for index in &wave {
                step(&mut world, *index);
            }
        }
        for _ in 0..100 {
            world.now += rng.i64(1..10);
            rng.shuffle(&mut wave);
            wave.iter().try_for_each(|index| world.turn(*index, tally))?;
        }
        require(world.objects.iter().all(|object| object.is_gone), "a hold did not end")
    };
    play(history, &["cleaned up", "in a circle", "carried out", "a cleanup after another"]);
}
