//! Uninstalls seeded releases twice, as plain Helm would and with the real step function, and compares the cleanups.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::play::{Checked, Tally, one_in, play, require};
use crate::api::fixtures::at;
use crate::api::{Item, Meta, Phase, Teardown, User, keys};
use crate::drain::decide::cascade::{self, Guard};
use crate::drain::decide::tests::item;
use crate::drain::decide::uninstall::{self, Contents};
use crate::drain::decide::{Evidence, Failures, Observed, Plan};
use crate::relations::helm::State;
use crate::relations::kinds::is_crd;
use crate::relations::{Operators, Policies};

const TICK: i64 = 10;
const HOLD_FOR: i64 = 1800;
const CRD: &str = "crd";

#[derive(Clone)]
struct Object {
    item: Item,
    /// Otherwise it is an instance of the chart's CRD, or Helm keeps it.
    is_member: bool,
    /// For an instance in another team's namespace.
    guard: Option<Guard>,
    needs_present: Vec<String>,
    needs_gone: Vec<String>,
    /// How long its cleanup is silent.
    seconds: i64,
}

#[derive(Clone, Default)]
struct World {
    objects: Vec<Object>,
    cleaned: BTreeSet<String>,
    now: i64,
}

impl World {
    fn generate(rng: &mut Rng) -> Self {
        let plain = |line: &str, is_member| Object {
            item: item(line),
            is_member,
            guard: None,
            needs_present: vec![],
            needs_gone: vec![],
            seconds: 0,
        };
        let mut objects =
            vec![plain("Secret/key", true), plain("Deployment/worker", true), plain("Kept/kept !", false)];
        let has_operator = rng.bool();
        objects.extend(
            has_operator.then(|| plain("Deployment/operator {template: {spec: {serviceAccountName: operator}}}", true)),
        );
        let instances = if rng.bool() { rng.usize(1..3) } else { 0 };
        let mut crd = plain("CustomResourceDefinition/crd", true);
        crd.item.meta.annotations.extend(rng.bool().then(|| (keys::CASCADE.to_owned(), "true".to_owned())));
        objects.extend((instances > 0).then_some(crd));
        let members = rng.usize(0..4);
        for number in 0..members + instances {
            let is_member = number < members;
            let is_foreign = !is_member && rng.bool();
            let referent = (!is_foreign && members > 0 && number > 0 && rng.bool())
                .then(|| format!("o{}", rng.usize(..number.min(members))));
            let needs_key = rng.bool();
            let named = [
                referent.as_ref().map(|name| format!("aRef: {{name: {name}}}")),
                needs_key.then(|| "secretName: key".to_owned()),
            ];
            let spec = format!("{{{}}}", named.into_iter().flatten().collect::<Vec<_>>().join(", "));
            let mut object =
                plain(&format!("{}/o{number} ! {spec}", if is_member { "A" } else { "Instance" }), is_member);
            object.seconds = [0, 20, 100, 170][rng.usize(..4)];
            if is_foreign {
                object.item.meta.namespace = "elsewhere".to_owned();
                object.guard = rng.choice([Guard::None, Guard::None, Guard::Exempt, Guard::Protected]);
            }
            let needs = [has_operator.then(|| "operator".to_owned()), needs_key.then(|| "key".to_owned()), referent];
            object.needs_present = needs.into_iter().flatten().collect();
            if one_in(rng, 4) {
                object.needs_gone.push("worker".to_owned());
            }
            if is_member && one_in(rng, 4) {
                objects.push(plain(&format!("User/u{number} {{aRef: {{name: o{number}}}}}"), true));
                object.needs_gone.push(format!("u{number}"));
            }
            objects.push(object);
        }
        Self { objects, ..Self::default() }
    }

    fn delete(&mut self, uid: &str) {
        let takes = |item: &Item| item.meta.uid == uid || (uid == CRD && item.kind().kind == "Instance");
        for object in self.objects.iter_mut().filter(|object| takes(&object.item)) {
            object.item.meta.deletion_timestamp.get_or_insert(at(self.now));
        }
        let has_instances = self.objects.iter().any(|object| object.item.kind().kind == "Instance");
        let stays = |item: &Item| {
            !item.meta.is_deleting() || !item.meta.finalizers.is_empty() || (is_crd(item.kind()) && has_instances)
        };
        self.objects.retain(|object| stays(&object.item));
    }

    fn tick(&mut self) {
        self.now += TICK;
        let present: BTreeSet<String> = self.objects.iter().map(|object| object.item.meta.uid.clone()).collect();
        let is_done = |object: &mut Object| {
            object.item.meta.deletion_timestamp.is_some_and(|since| since <= at(self.now - object.seconds))
                && !object.item.meta.finalizers.is_empty()
                && object.needs_present.iter().all(|name| present.contains(name))
                && !object.needs_gone.iter().any(|name| present.contains(name))
        };
        self.cleaned.extend(self.objects.extract_if(.., is_done).map(|object| object.item.meta.uid));
    }

    /// Helm deletes all members at once, and the operators then get time.
    fn finish(&mut self) {
        let members = self.objects.iter().filter(|object| object.is_member);
        for uid in members.map(|object| object.item.meta.uid.clone()).collect::<Vec<_>>() {
            self.delete(&uid);
        }
        (0..60).for_each(|_| self.tick());
    }

    fn contents(&self) -> Contents {
        let of = |wanted: fn(&Object) -> bool| {
            self.objects.iter().filter(|it| wanted(it)).map(|it| it.item.clone()).collect()
        };
        let mut contents = Contents::of(of(|object| object.is_member));
        let guard = |meta: &Meta| self.objects.iter().find(|it| it.item.meta.uid == meta.uid).and_then(|it| it.guard);
        let instances = of(|object| object.item.kind().kind == "Instance");
        contents.add_instances(CRD, instances, Some("team"), |meta| guard(meta).unwrap_or(Guard::None));
        contents
    }
}

/// Whether somebody agreed to the cleanup of another team's instance.
fn is_agreed(world: &World, instance: &Object) -> bool {
    let is_confirmed = world.objects.iter().any(|it| it.item.meta.annotations.contains_key(keys::CASCADE));
    instance.guard.is_none_or(|guard| guard == Guard::None && is_confirmed)
}

fn history(rng: &mut Rng, tally: &mut Tally) -> Checked {
    let (mut world, policies) = (World::generate(rng), &Policies::default());
    let mut plain = world.clone();
    plain.finish();
    let all =
        world.objects.iter().filter(|it| it.item.meta.uid.starts_with('o') && !it.item.meta.finalizers.is_empty());
    let (agreed, foreign): (Vec<&Object>, Vec<&Object>) = all.partition(|object| is_agreed(&world, object));
    let [agreed, foreign] =
        [agreed, foreign].map(|all| all.iter().map(|it| it.item.meta.uid.clone()).collect::<BTreeSet<_>>());
    let contents = world.contents();
    if cascade::refusal("it", &contents.cascades).is_some() {
        tally.note("refused");
        return require(!foreign.is_empty(), "an uninstall that stays within what was named was refused");
    }
    require(world.objects.iter().all(|it| it.guard != Some(Guard::Protected)), "a protected instance did not refuse")?;
    let is_unasked = |it: &Object| it.guard == Some(Guard::None) && !is_agreed(&world, it);
    require(!world.objects.iter().any(is_unasked), "an uninstall that reaches another team was not refused")?;
    if !contents.is_worth_draining(&Plan::new(&contents.inventory, policies)) {
        return require(agreed.is_empty(), "a cleanup that could need a member got no drain");
    }
    // Helm is interrupted, and is run again later.
    let away = if one_in(rng, 3) { rng.i64(0..100) } else { 0 };
    let away = away..away * rng.i64(1..40);
    let mut operators = Operators::default();
    for (account, item) in operators.unknown(&contents.inventory.items) {
        operators.insert(account, item.kind(), account == "operator");
    }
    let mut teardown = Teardown::of_release(&Meta::default(), &Meta::default(), User::default(), at(0));
    let interruption =
        one_in(rng, 4).then(|| (rng.i64(0..200), [State::Uninstalled, State::Superseded][rng.usize(..2)]));
    let (failures, evidence, mut state) = (&Failures::default(), &Evidence::default(), State::Uninstalling);
    while !teardown.is_closed() {
        require(
            world.now <= away.end + HOLD_FOR + 2 * TICK || state != State::Uninstalling,
            "Helm was held beyond holdFor",
        )?;
        let due = interruption.filter(|(time, _)| world.now >= *time).map(|(_, state)| state);
        if let Some(next) =
            teardown.is_released().then_some(State::Uninstalled).or(due).filter(|_| state == State::Uninstalling)
        {
            state = next;
            if state == State::Uninstalled {
                world.finish();
            }
        }
        let (contents, now) = (world.contents(), at(world.now));
        let (inventory, operators) = (Some(&contents.inventory), Some(&operators));
        let observed =
            Observed { teardown: &teardown, namespace: None, inventory, policies, failures, evidence, operators, now };
        let mut step = uninstall::step(&observed, Some(&contents), state);
        if away.contains(&world.now) && !step.delete.is_empty() {
            tally.note("paused");
            step = uninstall::step(&observed, Some(&contents), State::Unattended);
            require(step.delete.is_empty(), "a drain went on after its client had gone")?;
        }
        require(
            state == State::Uninstalling || step.delete.is_empty(),
            "a release that is not being uninstalled lost a member",
        )?;
        for item in &step.delete {
            let goes_anyway = contents.is_member(item) || item.kind().kind == "Instance";
            require(
                goes_anyway && !is_crd(item.kind()),
                "what Helm would not delete was deleted, or a CRD that Helm needs",
            )?;
            require(!foreign.contains(&item.meta.uid), "another team's cleanup was started")?;
            require(
                step.status.deleting.iter().any(|intent| intent.uid == item.meta.uid),
                "a deletion was not announced",
            )?;
            // The leader may crash between the status and any write.
            if !one_in(rng, 8) {
                world.delete(&item.meta.uid);
            }
        }
        teardown.status = Some(step.status);
        world.tick();
    }

    let is_clean = world.cleaned.is_superset(&agreed);
    require(
        world.objects.iter().any(|it| it.item.meta.uid == "kept" && !it.item.meta.is_deleting()),
        "what Helm keeps went",
    )?;
    require(is_clean || teardown.phase() != Phase::Completed, "a lost cleanup was reported as done")?;
    if state == State::Superseded {
        tally.note("rolled back");
        return Ok(());
    }
    // Helm stayed away for most of `holdFor`, which then let it through.
    let ran_out = away.end > HOLD_FOR * 2 / 3 && teardown.status.iter().any(|it| it.released_at >= Some(at(HOLD_FOR)));
    require(is_clean || interruption.is_some() || ran_out, "a cleanup was lost")?;
    require(
        foreign.intersection(&world.cleaned).all(|uid| plain.cleaned.contains(uid)),
        "what plain Helm spares was destroyed",
    )?;
    require(world.cleaned.is_superset(&plain.cleaned), "plain Helm cleans up more")?;
    tally.note(if world.cleaned == plain.cleaned { "as plain" } else { "better than plain" });
    if teardown.status.is_some_and(|status| !status.widened.is_empty()) {
        tally.note("widened");
    }
    Ok(())
}

#[test]
fn an_uninstall_cleans_up_all_that_plain_helm_does() {
    play(history, &["rolled back", "as plain", "better than plain", "widened", "refused", "paused"]);
}
