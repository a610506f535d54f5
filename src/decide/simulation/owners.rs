//! The webhook and two leaders at work on that world, one read or write at a time.

use fastrand::Rng;

use super::owner_world::{NEVER_OWNED_FOR, OWNER_GONE_FOR, Rules, Secret, World};
use super::{Checked, Tally, one_in, require};
use crate::api::keys;
use crate::api::meta::{GroupKind, Meta};
use crate::decide::fixtures::at;
use crate::decide::ownership::adopt::adopt;
use crate::decide::ownership::case::{Case, Pending, Setting};
use crate::decide::ownership::judge::Action;
use crate::decide::ownership::marks::Edit;
use crate::decide::ownership::question::{Answer, Question};
use crate::decide::ownership::ruling::rule_on;

const EVENTS: usize = 120;

/// One look at one object. The world goes on between its steps.
struct Pass {
    object: Meta,
    began: i64,
    answers: Vec<(Question, Answer)>,
}

impl Pass {
    fn decide<T>(&self, rules: &Rules, decision: impl Fn(&Case<'_>) -> Pending<T>) -> Pending<T> {
        let kind = GroupKind::new("", "Secret");
        let setting = Setting { own_namespace: "own", namespace: None, requester: None };
        let case = Case::new(&kind, &self.object, &rules.book.matching(&kind, &self.object), setting);
        decision(&Case { answers: self.answers.clone(), ..case })
    }

    fn ask(&mut self, question: Question, world: &World, rng: &mut Rng) {
        let answer = world.answer(&question, rng);
        self.answers.push((question, answer));
    }

    /// Notes in the model what an edit does, and checks any reference in it.
    fn check_edit(&self, edit: &Edit, secret: &mut Secret, tally: &mut Tally) -> Checked {
        if self.answers.iter().any(|answered| matches!(answered, (Question::Named { .. }, Answer::Present(_)))) {
            secret.seen.push(self.object.labels["of"].clone());
        }
        let Some(link) = &edit.link else { return Ok(()) };
        let mut found = self
            .answers
            .iter()
            .filter_map(|(_, answer)| if let Answer::Present(found) = answer { found.object.as_ref() } else { None });
        let owner = found
            .find(|owner| owner.reference.uid == link.uid)
            .ok_or("a reference was written to a UID that was not just read")?;
        require(owner.namespace == secret.meta.namespace, "a reference points into another namespace")?;
        require(!owner.deleting, "a reference points to an owner that is being deleted")?;
        require(
            !self.object.annotations.contains_key(keys::KEEP) && self.object.owner_references.is_empty(),
            "an object to be left alone was linked",
        )?;
        tally.note(if secret.linked.is_some() { "repaired" } else { "linked" });
        require(
            secret.linked.replace(link.uid.clone()).is_none_or(|before| before == link.uid),
            "a reference was moved to another owner",
        )
    }

    fn check_deletion(&self, secret: &Secret, rules: &Rules) -> Checked {
        let meta = &secret.meta;
        let (of, home) = (&meta.labels["of"], rules.owner_namespace.unwrap_or(&meta.namespace));
        let was_absent = |test: &dyn Fn(&Question) -> bool| {
            self.answers.iter().any(|(question, answer)| test(question) && *answer == Answer::Absent)
        };
        for wanted in rules.owner_kinds {
            let is_it = |question: &Question| matches!(question, Question::Named { kind, namespace, name } if kind.kind == *wanted && namespace == home && name == of);
            require(was_absent(&is_it), "an object was deleted whose owner is present or unknown")?;
        }
        require(
            was_absent(&|question| matches!(question, Question::Mounted(_))),
            "an object was deleted that a Pod may name",
        )?;
        require(
            !meta.annotations.contains_key(keys::KEEP) && meta.owner_references.is_empty(),
            "an object to be left alone was deleted",
        )?;
        require(secret.linked.is_none(), "an orphan was deleted")?;
        let is_seen = secret.seen.contains(of);
        let may_go_unseen = rules.collects_never_owned && !meta.labels.contains_key(keys::VELERO_RESTORE);
        require(is_seen || may_go_unseen, "an object was deleted whose owner was never seen")?;
        require(
            self.began - secret.born >= if is_seen { OWNER_GONE_FOR } else { NEVER_OWNED_FOR },
            "an object was deleted before its period had passed",
        )
    }
}

pub fn history(rulebooks: &[Rules], rng: &mut Rng, tally: &mut Tally) -> Checked {
    let (rules, mut world) = (&rulebooks[rng.usize(..rulebooks.len())], World::default());
    let mut leaders: [Option<Pass>; 2] = [None, None];
    for _ in 0..EVENTS {
        match rng.u8(..20) {
            0..=2 => world.change_owner(rng),
            3 if world.secrets.len() < 3 => create(&mut world, rules, rng, tally)?,
            4 => world.edit_secret(rng),
            5 => world.collect_garbage(),
            6 | 7 => world.now += rng.i64(1..80),
            8 => leaders[rng.usize(..2)].take().into_iter().for_each(|_| tally.note("crashed")),
            _ => advance(&mut leaders[usize::from(one_in(rng, 4))], &mut world, rules, rng, tally)?,
        }
    }
    Ok(())
}

fn create(world: &mut World, rules: &Rules, rng: &mut Rng, tally: &mut Tally) -> Checked {
    let mut secret = world.draft(rng);
    let is_orderly_up = !one_in(rng, 3);
    if is_orderly_up {
        let mut pass =
            Pass { object: Edit::forget(&secret.meta).applied_to(&secret.meta), began: world.now, answers: Vec::new() };
        let edit = loop {
            match pass.decide(rules, adopt) {
                Ok(edit) => break edit,
                Err(question) => pass.ask(*question, world, rng),
            }
        };
        edit.iter().try_for_each(|edit| pass.check_edit(edit, &mut secret, tally))?;
        secret.meta = edit.map_or_else(|| pass.object.clone(), |edit| edit.applied_to(&pass.object));
    }
    (secret.meta.uid, secret.meta.resource_version) = (world.fresh_id(), world.fresh_id());
    secret.previous = secret.meta.clone();
    world.secrets.push(secret);
    Ok(())
}

fn advance(leader: &mut Option<Pass>, world: &mut World, rules: &Rules, rng: &mut Rng, tally: &mut Tally) -> Checked {
    let Some(mut pass) = leader.take() else {
        let read = rng
            .choice(&world.secrets)
            .map(|secret| if one_in(rng, 5) { secret.previous.clone() } else { secret.meta.clone() });
        *leader = read.map(|object| Pass { object, began: world.now, answers: Vec::new() });
        return Ok(());
    };
    let action = match pass.decide(rules, |case| rule_on(case, at(pass.began))) {
        Ok(ruling) => ruling.verdict.action,
        Err(question) => {
            pass.ask(*question, world, rng);
            *leader = Some(pass);
            return Ok(());
        }
    };
    if action == Action::Nothing || one_in(rng, 10) {
        return Ok(());
    }
    // The API server's preconditions.
    let Some(index) =
        world.secrets.iter().position(|secret| secret.meta.resource_version == pass.object.resource_version)
    else {
        tally.note("stale write refused");
        return Ok(());
    };
    if let Action::Write(edit) = action {
        pass.check_edit(&edit, &mut world.secrets[index], tally)?;
        world.store(index, edit.applied_to(&pass.object));
        return Ok(());
    }
    tally.note("collected");
    pass.check_deletion(&world.secrets.remove(index), rules)
}
