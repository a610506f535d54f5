//! Orderly's webhooks, two leaders and a late garbage collector at work on one world, a read or a write at a time.
//!
//! Only `orderly.rs` knows Orderly's code. Every deletion is judged, but for what no webhook can see: an owner's
//! request while Orderly is down, an object from which every trace of Orderly was wiped, and a user or an owner that
//! comes after the last read.

mod admission;
mod draw;
mod garbage;
mod intent;
mod orderly;
mod reconciler;
mod state;
mod world;

use std::collections::BTreeMap;

use fastrand::Rng;

use self::draw::{Event, draw_events, draw_rules};
use self::orderly::Orderly;
use self::state::History;
use self::world::{World, is_deleting};
use super::play::{Checked, Tally, one_in, play};

const EVENTS: usize = 100;

pub const MUST_REACH: &[&str] = &[
    "collected",
    "garbage collected",
    "refused with no server",
    "waited for a replacement",
    "linked to a replacement",
    "tracked object orphaned",
    "stripped object orphaned",
    "given up",
    "backed up",
    "kept at the last check",
    "linked",
    "unlinked",
    "stale write refused",
    "crashed",
    "rule paused",
];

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
}

#[test]
fn nothing_is_deleted_that_its_user_meant_to_keep() {
    play(history, MUST_REACH);
}
