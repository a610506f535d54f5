//! A namespace's status for people: what is awaited, why, what waits behind it, and the next command.

use std::collections::BTreeSet;

use super::report::{NamespaceReport, Stage};
use crate::api::release_teardown::argument;
use crate::api::teardown::{Escalation, NextStep, Widened};
use crate::api::{Blocked, Deleted, Phase};
use crate::commands::common::output::{Page, Report};
use crate::commands::common::stuck;
use crate::commands::common::target::spelled;
use crate::relations::finalizers::is_kubernetes;
use crate::util::duration;
use crate::util::text::{counted, some_of};
use jiff::Timestamp;

const MAX_SHOWN: usize = 10;
const MAX_NAMED: usize = 3;

fn ago(since: Timestamp) -> String {
    duration::format(duration::between(since, Timestamp::now()))
}

pub fn write_entry(entry: &Blocked, page: &mut Page) {
    write_group(&[entry], page);
}

/// Objects with one cause are one finding.
fn write_group(all: &[&Blocked], page: &mut Page) {
    let Some(entry) = all.first() else { return };
    let label = |it: &&Blocked| {
        format!(
            "{}/{}{}",
            it.kind,
            it.name,
            it.namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default()
        )
    };
    page.line(format!("  {}, for {}", some_of(all.iter().map(label), MAX_NAMED, all.len()), ago(entry.since)));
    if all.iter().all(|it| it.reason == entry.reason) {
        page.line(format!("    why:        {}", entry.reason));
    } else {
        page.line(format!("    why:        {}", stuck::split(&entry.reason).0));
        let particulars = all.iter().map(|it| (label(it), stuck::split(&it.reason).1)).filter(|it| !it.1.is_empty());
        for (object, rest) in particulars.take(MAX_NAMED) {
            page.line(format!("                {object}: {rest}"));
        }
    }
    let finalizers: BTreeSet<&String> = all.iter().flat_map(|it| &it.finalizers).collect();
    if !finalizers.is_empty() {
        page.line(format!("    finalizers: {}", some_of(&finalizers, MAX_SHOWN, finalizers.len())));
    }
    if entry.waiting_behind_count > 0 {
        let behind = some_of(&entry.waiting_behind, usize::MAX, entry.waiting_behind_count as usize);
        page.line(format!("    behind it:  {behind}"));
    }
}

/// After a cancel, this is what somebody has to put back.
pub fn write_deletions(deletions: &[Deleted], page: &mut Page) {
    if !deletions.is_empty() {
        page.section("The drain had already sent these deletions, which cannot be taken back:");
    }
    for kind in deletions {
        page.line(format!("  {}: {}", kind.kind, some_of(&kind.names, MAX_SHOWN, kind.count as usize)));
    }
}

impl Report for NamespaceReport {
    fn write(&self, page: &mut Page) {
        let summary = if self.blocked_resources.is_empty() { format!(": {}", self.message) } else { String::new() };
        let subject = match &self.release {
            Some(release) => format!("Release {release} in namespace {}", self.namespace),
            None => format!("Namespace {}", self.namespace),
        };
        page.line(format!("{subject} is {}{summary}", self.phase));
        let at_least = if self.hidden_kinds > 0 && self.teardown.is_none() { "At least " } else { "" };
        let remaining = counted(self.remaining, "object");
        let left = if self.is_over() { String::new() } else { format!(" {at_least}{remaining} to go.") };
        if let Some(since) = self.since.filter(|_| self.is_record_hidden()) {
            page.line(format!("Terminating for {}.{left}", ago(since)));
        } else if let Some(since) = self.since {
            let by = self.requester.as_ref().map(|user| format!("Deletion requested by {user}"));
            let by = by.as_deref().unwrap_or("Deleted without a drain");
            let record = self.teardown.as_ref().map(|name| format!("Record: {}/{name}", self.record_kind()));
            let record = record.as_deref().unwrap_or("It has no Teardown");
            page.line(format!("{by}, {} ago.{left} {record}", ago(since)));
        }
        for (title, entries, total) in [
            ("Blocked by:", &self.blocked_resources, self.blocked_count as usize),
            ("Waiting for:", &self.awaited, self.awaited.len()),
            ("Being deleted in it:", &self.stuck, self.stuck.len()),
        ] {
            let groups = stuck::by_cause(entries, |entry| (&entry.reason, &entry.finalizers));
            if !groups.is_empty() {
                page.section(title);
            }
            groups.iter().take(MAX_SHOWN).for_each(|group| write_group(group, page));
            let shown: usize = groups.iter().take(MAX_SHOWN).map(Vec::len).sum();
            if total > shown {
                page.line(format!("  and {} more, {total} in all; see -o yaml", total - shown));
            }
        }
        self.write_widening(page);
        if self.phase == Stage::Deleting(Phase::Cancelled) {
            write_deletions(&self.deletions, page);
        }
        if self.abandoned_count > 0 {
            page.section(format!("Abandoned, so what they managed may still exist ({}):", self.abandoned_count));
            let rows = self.abandoned.iter().take(MAX_SHOWN * 2).map(|entry| {
                let state = if entry.removed { "removed" } else { "NOT removed" };
                let finalizers = format!("{} ({state})", entry.finalizers.join(", "));
                [format!("{}/{}", entry.kind, entry.name), finalizers, entry.by.clone(), entry.reason.clone()]
            });
            page.table(["OBJECT", "FINALIZERS", "BY", "REASON"], rows);
        }
        if !self.unseen.is_empty() {
            let kinds = some_of(&self.unseen, 5, self.unseen.len());
            page.section(format!("You may not list {kinds}, so this may not be all."));
        }
        if self.is_record_hidden() && self.phase != Stage::Active {
            page.line(
                "You may not read Teardowns, which say whether it is drained, cancelled or abandoned, and by whom.",
            );
        }
        page.gap();
        page.table(["NEXT", "TO"], self.next_commands());
    }
}

impl NamespaceReport {
    fn record_kind(&self) -> &'static str {
        if self.release.is_some() { "releaseteardown" } else { "teardown" }
    }

    fn write_widening(&self, page: &mut Page) {
        if !self.widened.is_empty() {
            page.section("Because it made no progress, the drain also deleted:");
            let row = |group: &Widened| [some_of(&group.objects, 3, group.count as usize), group.reason.clone()];
            page.table(["OBJECTS", "BECAUSE EACH"], self.widened.iter().map(row));
        }
        let Some(NextStep { step, at, count, objects }) = &self.next_step else { return };
        if *count == 0 {
            return page.section(
                "If nothing changes, the drain deletes nothing more: what is left may be needed for cleanup.",
            );
        }
        let (left, names) = (duration::between(Timestamp::now(), *at), some_of(objects, MAX_SHOWN, *count as usize));
        let field = if *step == Escalation::Widen { "widenAfter" } else { "evictAfter" };
        page.section(format!("If nothing changes in {} ({field}), the drain deletes {names}.", duration::format(left)));
    }

    fn next_commands(&self) -> Vec<[String; 2]> {
        let name = &argument(&self.namespace, self.release.as_deref());
        let mut stuck = self.blocked_resources.iter().chain(&self.awaited).chain(&self.stuck);
        let abandonable = stuck.find(|entry| entry.finalizers.iter().any(|finalizer| !is_kubernetes(finalizer)));
        let place = abandonable.and_then(|entry| entry.namespace.as_ref()).unwrap_or(&self.namespace);
        let abandonable = abandonable.map(|entry| spelled(&entry.api_version, &entry.kind, &entry.name));
        let (is_open, is_blocked) =
            (!self.is_over() && self.phase != Stage::Active, self.phase == Stage::Deleting(Phase::Blocked));
        let is_recorded = self.teardown.is_some();
        let may_abandon = abandonable.is_some() && (is_blocked || self.terminating || !self.stuck.is_empty());
        let is_draining = is_open && !self.terminating && is_recorded;
        let (object, mut commands) = (abandonable.unwrap_or_default(), Vec::new());
        let mut add = |applies: bool, command, effect: &str| commands.extend(applies.then(|| [command, effect.into()]));
        add(self.phase == Stage::Active, format!("orderly plan {name}"), "see what its deletion would do");
        let effect = if is_blocked { "mend the cause, and it goes on by itself" } else { "follow it" };
        add(is_open, format!("orderly status {name} --watch"), effect);
        let abandon = |target: &str| format!("orderly abandon {target} --reason '...'");
        let effect = "give up on that object's cleanup";
        add(may_abandon && is_recorded, abandon(&format!("{name} --object {object}")), effect);
        add(may_abandon && is_recorded, abandon(name), "give up on all that is stuck");
        add(may_abandon && !is_recorded, abandon(&format!("{object} -n {place}")), effect);
        let effect = match self.release {
            Some(_) => "let Helm delete the rest, the operator included",
            None => "let it go Terminating; its credentials stop working",
        };
        add(is_draining && is_blocked, format!("orderly hand-over {name}"), effect);
        add(is_draining, format!("orderly cancel {name}"), "stop; what is deleted stays deleted");
        let delete = format!("kubectl delete {} {}", self.record_kind(), self.teardown.as_deref().unwrap_or_default());
        add(self.phase == Stage::Deleting(Phase::Cancelled), delete, "allow its deletion again");
        if let Some(release) = &self.release {
            add(is_blocked, format!("helm uninstall {release} -n {}", self.namespace), "finish, after any of those");
        }
        commands
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_with_one_cause_are_one_finding_though_each_says_something_else() {
        let entry = |index| Blocked {
            kind: "Bucket".to_owned(),
            name: format!("b{index}"),
            reason: format!("its operator seems to be down; it says error {index}"),
            ..Blocked::default()
        };
        let (all, mut page) = ((0..40).map(entry).collect::<Vec<_>>(), Page::default());
        for group in stuck::by_cause(&all, |entry| (&entry.reason, &entry.finalizers)) {
            write_group(&group, &mut page);
        }
        let text = page.0;
        assert_eq!(text.matches("its operator seems to be down").count(), 1, "{text}");
        assert!(text.contains("and 37 more") && text.contains("Bucket/b1: it says error 1"), "{text}");
    }
}
