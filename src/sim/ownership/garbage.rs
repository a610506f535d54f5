//! Kubernetes' garbage collector, and the last check that its DELETE leads to.

use super::orderly::Act;
use super::state::History;
use super::world::{reference, text};
use crate::sim::play::{Checked, one_in, require};

impl History<'_> {
    /// Kubernetes' own collector. It reads an object in one step, and sends the DELETE in a later one.
    pub fn collect_garbage(&mut self) -> Checked {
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

    pub fn last_check(&mut self) -> Checked {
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
