//! What `audit` found, as JSON and as text.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::api::{Mode, OwnerRef, Unlisted};
use crate::cmdutil::located::ObjectId;
use crate::cmdutil::output::{Page, Report};
use crate::cmdutil::scan::write_unlisted;
use crate::cmdutil::waiting::Waiting;
use crate::ownership::commands::explain::Finding;
use crate::ownership::decide::State;
use crate::util::duration;
use crate::util::text::{counted, some_of};

/// Without `--all`.
const FAMILIES_SHOWN: usize = 20;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    /// None for the whole cluster.
    pub namespace: Option<String>,
    /// How many objects were looked at.
    pub scanned: usize,
    /// Likely leaks that no rule covers, largest first.
    pub families: Vec<FamilyRow>,
    /// Those whose members all have their owners still.
    pub families_without_leaks: usize,
    pub stuck: Vec<Waiting>,
    pub rules: Vec<RuleSummary>,
    /// One for each object and each rule that applies to it.
    pub objects: Vec<Row>,
    /// Secrets, ConfigMaps, PVCs and Jobs that have no owner, and for which no rule names one.
    pub unmatched: Vec<ObjectId>,
    pub dangling_references: Vec<ReferenceRow>,
    pub left_by_deleted_rules: Vec<ReferenceRow>,
    pub unlisted: Vec<Unlisted>,
    #[serde(skip)]
    pub shows_all: bool,
    #[serde(skip)]
    pub are_rules_hidden: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FamilyRow {
    pub name: String,
    pub api_version: String,
    pub kind: String,
    pub description: String,
    pub reason: Reason,
    pub why: String,
    pub count: usize,
    pub oldest: Option<Timestamp>,
    pub newest: Option<Timestamp>,
    pub preset: Option<&'static str>,
    pub next: String,
    pub objects: Vec<Member>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Reason {
    OwnerGone,
    Unused,
}

#[derive(Serialize)]
pub struct Member {
    pub namespace: Arc<str>,
    pub name: Box<str>,
    pub created: Option<Timestamp>,
}

#[derive(Serialize)]
pub struct RuleSummary {
    pub name: String,
    pub mode: Option<Mode>,
    pub owned: usize,
    pub ownerless: usize,
    pub unknown: usize,
    /// How many objects it would link or track.
    pub adopt: usize,
    /// How many it would delete, now or when they fall due.
    pub delete: usize,
    pub note: Option<String>,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub object: ObjectId,
    #[serde(flatten)]
    pub finding: Finding,
}

#[derive(Serialize)]
pub struct ReferenceRow {
    #[serde(flatten)]
    pub object: ObjectId,
    pub owner: OwnerRef,
    pub why: String,
}

pub fn age(created: Option<Timestamp>) -> String {
    created.map(|created| duration::age(created, Timestamp::now())).unwrap_or_default()
}

impl Reason {
    pub fn words(self) -> &'static str {
        if self == Self::OwnerGone { "owner gone" } else { "unused" }
    }
}

impl FamilyRow {
    pub fn ages(&self) -> String {
        let (newest, oldest) = (age(self.newest), age(self.oldest));
        if newest == oldest { oldest } else { format!("{newest} to {oldest}") }
    }

    pub fn namespaces(&self) -> String {
        let names: BTreeSet<&str> = self.objects.iter().map(|member| &*member.namespace).collect();
        some_of(&names, 3, names.len())
    }

    fn write(&self, page: &mut Page, shows_all: bool) {
        page.section(format!("{}: {}, {}", self.name, counted(self.count, &self.kind), self.reason.words()));
        page.line(format!("  What:  {}, in {}", self.description, self.namespaces()));
        page.line(format!("  Age:   {}", self.ages()));
        page.line(format!("  Why:   {}", self.why));
        page.line(format!("  Next:  {}", self.next));
        for member in self.objects.iter().filter(|_| shows_all) {
            page.line(format!("    {}/{}  {}", member.namespace, member.name, age(member.created)));
        }
    }
}

impl RuleSummary {
    pub const COLUMNS: [&str; 8] =
        ["RULE", "MODE", "OWNED", "OWNERLESS", "UNKNOWN", "WOULD ADOPT", "WOULD DELETE", "NOTE"];

    pub fn cells(&self) -> [String; 8] {
        let [owned, ownerless, unknown, adopt, delete] =
            [self.owned, self.ownerless, self.unknown, self.adopt, self.delete].map(|count| count.to_string());
        let mode = self.mode.map_or_else(String::new, |mode| format!("{mode:?}"));
        [self.name.clone(), mode, owned, ownerless, unknown, adopt, delete, self.note.clone().unwrap_or_default()]
    }
}

impl Row {
    pub const COLUMNS: [&str; 5] = ["NAMESPACE", "OBJECT", "RULE", "ACTION", "WHY"];

    pub fn is_notable(&self) -> bool {
        self.finding.action != "none" || self.finding.state <= State::Unknown
    }

    pub fn cells(&self) -> [String; 5] {
        let Self { object, finding } = self;
        let rule = finding.rule.clone().unwrap_or_default();
        [object.namespace.clone(), object.label(), rule, finding.action.to_owned(), finding.why.clone()]
    }
}

impl ReferenceRow {
    pub fn cells(&self) -> [String; 4] {
        [self.object.namespace.clone(), self.object.label(), self.owner.to_string(), self.why.clone()]
    }
}

impl Audit {
    pub fn leaks(&self) -> usize {
        self.families.iter().map(|family| family.count).sum()
    }

    /// What "unused" cannot know, if any family is called that.
    pub fn caveat(&self) -> Option<String> {
        let unseen = match (&self.namespace, self.unlisted.is_empty()) {
            (Some(_), _) => ", nor is a user in another namespace",
            (None, false) => ", nor is a user of a kind that could not be listed",
            (None, true) => "",
        };
        let is_needed = self.families.iter().any(|family| family.reason == Reason::Unused);
        is_needed.then(|| {
            format!("Unused is not proof: a program that reads an object through the API is not seen{unseen}.")
        })
    }

    fn write_families(&self, page: &mut Page) {
        let aside = if self.rules.is_empty() { "" } else { ", apart from those that the rules below cover" };
        let scanned = format!("{}{aside}", counted(self.scanned, "object"));
        match (self.leaks(), self.families.len()) {
            (0, _) => page.line(format!("No family of likely leaks among {scanned}.")),
            (leaks, 1) => page.line(format!("Likely leaks: {leaks} among {scanned}, in 1 family.")),
            (leaks, families) => page.line(format!("Likely leaks: {leaks} among {scanned}, in {families} families.")),
        }
        let shown = if self.shows_all { usize::MAX } else { FAMILIES_SHOWN };
        self.families.iter().take(shown).for_each(|family| family.write(page, self.shows_all));
        page.kind();
        if self.families.len() > shown {
            page.line(format!("Smaller families: {} (list them with --all).", self.families.len() - shown));
        }
        if self.families_without_leaks > 0 {
            let count = self.families_without_leaks;
            page.line(format!(
                "Families that have not leaked yet: {count}. orderly suggest writes rules for those too."
            ));
        }
        self.caveat().into_iter().for_each(|caveat| page.line(caveat));
    }
}

impl Report for Audit {
    fn write(&self, page: &mut Page) {
        self.write_families(page);
        if !self.stuck.is_empty() {
            page.section("Stuck:");
            Waiting::table(&self.stuck, page);
        }
        page.kind();
        if self.rules.is_empty() && !self.are_rules_hidden {
            page.line("No rules are installed. To write some: orderly suggest > rules.yaml");
        }
        page.table(RuleSummary::COLUMNS, self.rules.iter().map(RuleSummary::cells));
        page.kind();
        page.table(Row::COLUMNS, self.objects.iter().filter(|row| self.shows_all || row.is_notable()).map(Row::cells));
        for (title, last, rows) in [
            ("Dangling references:", "WHY", &self.dangling_references),
            ("References left by deleted rules:", "TO UNDO", &self.left_by_deleted_rules),
        ] {
            if !rows.is_empty() {
                page.section(title);
                page.table(["NAMESPACE", "OBJECT", "OWNER", last], rows.iter().map(ReferenceRow::cells));
            }
        }
        if !self.unmatched.is_empty() {
            let hint = if self.shows_all { ":" } else { " (list them with --all)." };
            let count = counted(self.unmatched.len(), "object");
            page.section(format!("Secrets, ConfigMaps, claims and Jobs with no owner and no rule: {count}{hint}"));
            let shown = self.unmatched.iter().filter(|_| self.shows_all);
            page.table(["NAMESPACE", "OBJECT"], shown.map(|object| [object.namespace.clone(), object.label()]));
        }
        write_unlisted(&self.unlisted, page);
        page.section("Nothing was changed.");
    }
}
