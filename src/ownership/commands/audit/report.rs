//! What `audit` found, as JSON and as text.

use serde::Serialize;

use crate::api::{Mode, OwnerRef};
use crate::cmdutil::located::ObjectId;
use crate::cmdutil::output::{Page, Report};
use crate::ownership::commands::explain::Finding;
use crate::ownership::commands::scan::{UnlistedKind, write_unlisted};
use crate::ownership::decide::State;
use crate::util::text::counted;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    pub rules: Vec<RuleSummary>,
    /// One for each object and each rule that applies to it.
    pub objects: Vec<Row>,
    /// Secrets, ConfigMaps, PVCs and Jobs that have no owner, and for which no rule names one.
    pub unmatched: Vec<ObjectId>,
    pub dangling_references: Vec<ReferenceRow>,
    pub left_by_deleted_rules: Vec<ReferenceRow>,
    pub unlisted: Vec<UnlistedKind>,
    #[serde(skip)]
    pub shows_all: bool,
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

impl Report for Audit {
    fn write(&self, page: &mut Page) {
        if self.rules.is_empty() {
            page.line("No rules are installed. To try some: orderly audit --rules manifests/presets");
        }
        let summaries = self.rules.iter().map(|rule| {
            let [owned, ownerless, unknown, adopt, delete] =
                [rule.owned, rule.ownerless, rule.unknown, rule.adopt, rule.delete].map(|count| count.to_string());
            let mode = rule.mode.map_or_else(String::new, |mode| format!("{mode:?}"));
            [rule.name.clone(), mode, owned, ownerless, unknown, adopt, delete, rule.note.clone().unwrap_or_default()]
        });
        page.table(["RULE", "MODE", "OWNED", "OWNERLESS", "UNKNOWN", "WOULD ADOPT", "WOULD DELETE", "NOTE"], summaries);
        page.kind();
        let is_notable =
            |row: &&Row| self.shows_all || row.finding.action != "none" || row.finding.state <= State::Unknown;
        let rows = self.objects.iter().filter(is_notable).map(|Row { object, finding }| {
            let rule = finding.rule.clone().unwrap_or_default();
            [object.namespace.clone(), object.label(), rule, finding.action.to_owned(), finding.why.clone()]
        });
        page.table(["NAMESPACE", "OBJECT", "RULE", "ACTION", "WHY"], rows);
        for (title, last, rows) in [
            ("Dangling references:", "WHY", &self.dangling_references),
            ("References left by deleted rules:", "TO UNDO", &self.left_by_deleted_rules),
        ] {
            if !rows.is_empty() {
                page.section(title);
                let rows = rows.iter().map(|row| {
                    [row.object.namespace.clone(), row.object.label(), row.owner.to_string(), row.why.clone()]
                });
                page.table(["NAMESPACE", "OBJECT", "OWNER", last], rows);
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
