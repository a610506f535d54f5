//! Never worse than plain Kubernetes: each generated namespace is deleted without a drain, and with one.

mod run;
mod scenario;

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::json;

use self::run::{Outcome, Run};
use self::scenario::{Object, Trait};
use crate::api::teardown::Escalation;
use crate::relations::Policies;
use crate::sim::play::{Checked, Tally, play};

/// How many namespaces are also deleted on a real control plane, and under how many timings each is simulated for that.
const SAMPLE: u64 = 64;
const TIMINGS: u64 = 40;

fn delete<'a>(objects: &'a [Object], is_drained: bool, rng: &mut Rng) -> Result<Run<'a>, &'static str> {
    let mut run = Run::new(objects);
    if !is_drained {
        run.terminate();
    }
    run.finish(&Policies::default(), rng).inspect_err(|broken| println!("{broken}\n{run}"))?;
    Ok(run)
}

/// The documented reason why this drain hangs, if it has one.
fn exception(objects: &[Object], run: &Run<'_>) -> Option<&'static str> {
    let awaited = || run.pending().flat_map(|cleanup| &cleanup.gone).filter(|index| run.is_untouched(**index));
    if run.is_terminating() {
        None
    } else if run.pending().any(|cleanup| cleanup.traits.contains(&Trait::WaitsForTerminating)) {
        Some("exception: waits for Terminating")
    } else if awaited().any(|index| objects[*index].serves_operator) {
        Some("exception: waits for an operator to go")
    } else {
        awaited().any(|index| objects[*index].is_credential()).then_some("exception: waits for a credential to go")
    }
}

fn compare(rng: &mut Rng, tally: &mut Tally) -> Checked {
    let objects = scenario::generate(rng);
    let (plain, mut drained) = (delete(&objects, false, rng)?.outcome, delete(&objects, true, rng)?);
    let exception = exception(&objects, &drained);
    if !drained.is_terminating() && (exception.is_some() || !plain.is_gone) {
        // As `handOverAfter` would.
        drained.terminate();
        drained.finish(&Policies::default(), rng)?;
    }
    tally.note(match (plain.is_gone, drained.outcome.is_gone, exception) {
        (true, true, None) => "both finish",
        (true, true, Some(exception)) => exception,
        (false, true, _) => "only Orderly finishes",
        (false, false, _) => "neither finishes",
        (true, false, _) if is_a_race(&objects, rng) => "plain finishes, by winning a race",
        (true, false, _) => {
            println!("{drained}");
            return Err("plain Kubernetes finishes a namespace that a drain does not");
        }
    });
    let has_more = |one: &Outcome, other: &Outcome| one.cleaned.iter().any(|index| !other.cleaned.contains(index));
    for (happened, what) in [
        (has_more(&drained.outcome, &plain), "Orderly cleans up an object that plain does not"),
        (has_more(&plain, &drained.outcome), "plain cleans up an object that Orderly does not"),
        (drained.steps.contains(&Escalation::Widen), "widened"),
        (drained.steps.contains(&Escalation::Evict), "evicted"),
    ] {
        if happened {
            tally.note(what);
        }
    }
    Ok(())
}

/// Whether plain Kubernetes hangs too, if other cleanups are the slow ones or operators act in another order.
fn is_a_race(objects: &[Object], rng: &mut Rng) -> bool {
    (0..TIMINGS * 4).any(|_| {
        let mut objects = objects.to_vec();
        for cleanup in objects.iter_mut().filter_map(|object| object.cleanup.as_mut()) {
            cleanup.traits.retain(|given| *given != Trait::Slow);
            cleanup.traits.extend(rng.bool().then_some(Trait::Slow));
        }
        delete(&objects, false, rng).is_ok_and(|run| !run.outcome.is_gone)
    })
}

#[test]
fn whatever_plain_kubernetes_finishes_a_drain_finishes() {
    play(compare, &["both finish", "only Orderly finishes", "neither finishes", "widened", "evicted"]);
}

/// The real control plane must give one of these outcomes for each namespace.
#[test]
fn the_sample_for_the_real_control_plane_is_current() {
    let line = |seed| {
        let objects = scenario::generate(&mut Rng::with_seed(seed));
        let outcomes = |is_drained| -> BTreeSet<Outcome> {
            (0..TIMINGS)
                .map(|timing| delete(&objects, is_drained, &mut Rng::with_seed(timing)).unwrap().outcome)
                .collect()
        };
        json!({"seed": seed, "objects": objects, "plain": outcomes(false), "drained": outcomes(true)}).to_string()
    };
    let lines: Vec<String> = (0..SAMPLE).map(line).collect();
    insta::with_settings!({prepend_module_to_snapshot => false}, { insta::assert_snapshot!("sample", lines.join("\n")) });
}
