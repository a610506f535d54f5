//! The two leaders, which reconcile a read at a time.

use serde_json::Value;

use super::orderly::Act;
use super::state::{History, Pass};
use super::world::{Read, Reply, reference, text};
use crate::sim::play::{Checked, one_in, require};

impl History<'_> {
    /// While Orderly runs, it sees each change before much time passes. Its reads can fail even then.
    pub fn pass_time(&mut self) -> Checked {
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
                self.world.secrets[index].given_up_by = Some(text(owner, "uid").to_owned());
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

    pub fn advance(&mut self, leader: usize) -> Checked {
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
}
