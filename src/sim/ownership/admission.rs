//! The requests that Orderly's webhooks review: a new Secret, and a write of an owner.

use serde_json::Value;

use super::orderly::Act;
use super::state::History;
use super::world::{self, OwnerWrite, own_record, reference, text};
use crate::sim::play::{Checked, one_in};

impl History<'_> {
    pub fn create(&mut self) -> Checked {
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
    pub fn write_owner(&mut self, write: OwnerWrite) -> Checked {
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
                    secret.given_up_by = Some(uid.to_owned());
                    self.tally.note("given up");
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
}
