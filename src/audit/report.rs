//! What `audit` found, as JSON and as text.

use std::collections::BTreeSet;

use serde::Serialize;

use super::families::{FamilyRow, Reason};
use super::left::{LeftRow, Unchecked};
use super::references::ReferenceRow;
use super::rules::{Row, RuleSummary};
use crate::api::Unlisted;
use crate::commands::common::located::{ObjectId, marked};
use crate::commands::common::output::{Page, Report};
use crate::commands::common::scan::write_unlisted;
use crate::commands::common::stuck;
use crate::commands::common::waiting::Waiting;
use crate::util::text::counted;

/// Without `--all`.
const FAMILIES_SHOWN: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    /// None for the whole cluster.
    pub namespace: Option<String>,
    /// How many objects were looked at.
    pub scanned: usize,
    /// What uninstalls have left, worst first.
    pub leftovers: Vec<LeftRow>,
    pub not_checked: Vec<Unchecked>,
    /// Likely leaks that no rule covers, largest first.
    pub families: Vec<FamilyRow>,
    /// Those whose members all have their owners still.
    pub families_without_leaks: usize,
    pub stuck: Vec<Waiting>,
    pub rules: Vec<RuleSummary>,
    /// One for each object and each rule that applies to it.
    pub objects: Vec<Row>,
    /// Secrets, ConfigMaps, PVCs and Jobs that have no owner, and for which no rule names one.
    pub unmatched: BTreeSet<ObjectId>,
    pub dangling_references: Vec<ReferenceRow>,
    pub left_by_deleted_rules: Vec<ReferenceRow>,
    pub unlisted: Vec<Unlisted>,
    #[serde(skip)]
    pub shows_all: bool,
    #[serde(skip)]
    pub are_rules_hidden: bool,
}

impl Audit {
    pub fn leaks(&self) -> usize {
        self.families.iter().map(|family| family.count).sum()
    }

    pub fn left(&self) -> usize {
        self.leftovers.iter().map(|family| family.count).sum()
    }

    /// How many leftovers make requests fail.
    pub fn broken(&self) -> usize {
        self.leftovers.iter().map(LeftRow::broken).sum()
    }

    /// Where leftovers were not looked for.
    pub fn gaps(&self) -> impl Iterator<Item = String> {
        let scoped = "With -n, webhooks, APIServices, volumes, CRDs and ClusterRoleBindings are not looked at.";
        self.namespace.iter().map(|_| scoped.to_owned()).chain(Unchecked::sentence(&self.not_checked))
    }

    /// The title, the header and the rows of each table of references.
    pub fn references(&self) -> [(&str, [&str; 4], &[ReferenceRow]); 2] {
        let header = |last| ["NAMESPACE", "OBJECT", "OWNER", last];
        [
            ("Dangling references", header("WHY"), &self.dangling_references),
            ("References left by deleted rules", header("TO UNDO"), &self.left_by_deleted_rules),
        ]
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

    fn write_leftovers(&self, page: &mut Page) {
        let (urgent, others): (Vec<_>, Vec<_>) = self.leftovers.iter().partition(|row| row.cause.is_urgent());
        match (self.left(), self.broken()) {
            (0, _) => page.line("No leftovers of uninstalls were found."),
            (left, 0) => page.line(format!("Leftovers of uninstalls: {left}.")),
            (left, broken) => page.line(format!("Leftovers of uninstalls: {left}. Requests fail because of {broken}.")),
        }
        self.gaps().for_each(|line| page.line(line));
        for row in &urgent {
            row.write(page, self.shows_all);
        }
        stuck::write(&self.stuck, page, self.shows_all);
        for row in &others {
            row.write(page, self.shows_all);
        }
        page.gap();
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
        page.gap();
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
        self.write_leftovers(page);
        self.write_families(page);
        page.gap();
        if self.rules.is_empty() && !self.are_rules_hidden {
            page.line("No rules are installed. To write some: orderly suggest > rules.yaml");
        }
        page.table(RuleSummary::COLUMNS, self.rules.iter().map(RuleSummary::cells));
        page.gap();
        page.table(Row::COLUMNS, self.objects.iter().filter(|row| self.shows_all || row.is_notable()).map(Row::cells));
        for (title, header, rows) in self.references().into_iter().filter(|(.., rows)| !rows.is_empty()) {
            page.section(format!("{title}:"));
            page.table(header, rows.iter().map(ReferenceRow::cells));
        }
        if !self.unmatched.is_empty() {
            let hint = if self.shows_all { ":" } else { " (list them with --all)." };
            let count = counted(self.unmatched.len(), "object");
            page.section(format!("Secrets, ConfigMaps, claims and Jobs with no owner and no rule: {count}{hint}"));
            let shown = self.unmatched.iter().filter(|_| self.shows_all);
            page.table(["NAMESPACE", "OBJECT"], shown.map(|object| [object.namespace.clone(), marked(object)]));
        }
        write_unlisted(&self.unlisted, page);
        page.section("Nothing was changed.");
    }
}
