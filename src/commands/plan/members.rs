//! The plan of an uninstall, which deletes only its members.

use std::collections::{HashMap, HashSet};

use super::{Entry, Outline};
use crate::api::Item;
use crate::commands::common::located::ObjectId;
use crate::drain::decide::Plan;
use crate::drain::decide::uninstall::Contents;
use crate::relations::kinds::is_namespace;
use crate::util::text::some_of;

impl Outline {
    pub(super) fn narrow_to<'a>(&mut self, contents: &'a Contents, plan: &Plan<'a>) {
        let places: HashMap<&String, _> = plan.planned.iter().map(|place| (&place.item.meta.uid, place)).collect();
        let entry = |item: &&Item| {
            let namespace = Some(item.meta.namespace.clone()).filter(|name| !name.is_empty());
            if let Some(place) = places.get(&item.meta.uid) {
                return Entry { namespace, ..Entry::new(place) };
            }
            let is_carried =
                |other: &&Item| contents.carrier(other).is_some_and(|carrier| carrier.meta.uid == item.meta.uid);
            let carried: Vec<&Item> = plan.planned.iter().map(|place| place.item).filter(is_carried).collect();
            let why = if is_namespace(item.kind()) {
                "it is drained as a namespace, with all that is in it".to_owned()
            } else {
                format!("it takes {} with it", some_of(&carried, 3, carried.len()))
            };
            let (object, finalizers, deleting) = (item.reference(), Vec::new(), item.meta.is_deleting());
            Entry { object, namespace, finalizers, deleting, after: None, why }
        };
        self.stages = contents.stages(plan).iter().map(|stage| stage.iter().map(entry).collect()).collect();
        let dispensable = contents.dispensable();
        self.widening.retain(|entry| dispensable.contains(&*entry.object.uid));

        let staged: HashSet<&String> = self.stages.iter().flatten().map(|entry| &entry.object.uid).collect();
        let rest = contents.members().iter().filter(|item| !staged.contains(&item.meta.uid));
        (self.is_file, self.others) = (self.release.is_none(), rest.clone().count());
        if self.is_file {
            self.rest = rest.map(|item| ObjectId::new(&item.resource, &item.meta)).collect();
        } else if !self.stages.is_empty() && !contents.is_worth_draining(plan) {
            self.notes.push("no other member could be needed for these cleanups, so Helm is not held".to_owned());
        }
    }
}
