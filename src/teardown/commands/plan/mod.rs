//! `orderly plan`.

mod widening;

use crate::teardown::decide::widen::forecast::MAX_STAGES;
use std::collections::HashMap;

use serde::Serialize;

use super::require;
use crate::api::{Item, ObjectReference};
use crate::cmdutil::output::{Format, Output, Page, Report, print};
use crate::cmdutil::target;
use crate::k8s::{Cluster, Discovery};
use crate::teardown::decide::plan::Planned;
use crate::teardown::decide::{Plan, TeardownMode, Treatment};
use crate::teardown::inventory::{Lister, hosting_warnings, policies_for};
use crate::util::text::counted;

#[derive(clap::Args)]
pub struct Args {
    /// The namespace
    #[arg(value_name = "NAMESPACE", value_parser = target::namespace_name)]
    name: String,
    /// The form of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: PlanFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PlanFormat {
    Text,
    Json,
    Yaml,
    Mermaid,
}

#[derive(Serialize)]
struct Outline {
    namespace: String,
    /// The objects of one stage go together.
    stages: Vec<Vec<Entry>>,
    /// How many other objects are left to their owners, or to Kubernetes.
    others: usize,
    /// What a stage that makes no progress leads to.
    widening: Vec<widening::Entry>,
    notes: Vec<String>,
    /// Whether every kind could be listed.
    complete: bool,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    object: ObjectReference,
    finalizers: Vec<String>,
    deleting: bool,
    after: Option<ObjectReference>,
    why: String,
}

pub async fn run(cluster: &Cluster, args: Args) -> anyhow::Result<()> {
    let namespace = require::namespace(cluster, &args.name).await?;
    let (discovery, policies) = (Discovery::start(cluster).await?, policies_for(cluster, &namespace.meta).await?);
    let inventory =
        Lister { thorough: true, ..Lister::new(cluster, &args.name, &policies) }.list_all(&discovery).await?;
    let plan = Plan::new(&inventory, &policies);

    let mut notes = plan.notes.clone();
    notes.extend(inventory.failures.iter().map(|failure| {
        format!("{} cannot be listed, so this plan may be incomplete: {}", failure.resource.kind, failure.error)
    }));
    let unseen = |name| format!("APIService {name} is down, so its objects cannot be seen");
    notes.extend(inventory.stale.iter().map(unseen));
    notes.extend(hosting_warnings(cluster, &args.name).await);
    if namespace.meta.is_deleting() {
        let name = &args.name;
        notes.push(format!("the namespace is already Terminating, so no order applies; see: orderly status {name}"));
    } else if TeardownMode::All.treatment(&namespace.meta, crate::api::keys::DEFAULT_NAMESPACE) == Treatment::Ignore {
        notes.push("the namespace is exempt, so Orderly would not drain it".to_owned());
    }
    let widening = widening::entries(cluster, &inventory, &policies, &mut notes).await;
    if plan.stages().count() > MAX_STAGES {
        notes.push(format!("what a stage with no progress leads to is shown only for the first {MAX_STAGES} stages"));
    }
    let stages = plan.stages().map(|stage| stage.iter().map(Entry::new).collect()).collect();
    let others = inventory.items.len() - plan.planned.len();
    let outline = Outline { namespace: args.name, stages, others, widening, notes, complete: inventory.is_complete() };
    let format = match args.output {
        PlanFormat::Mermaid => return print(&outline.mermaid().0),
        PlanFormat::Text => Format::Text,
        PlanFormat::Json => Format::Json,
        PlanFormat::Yaml => Format::Yaml,
    };
    Output { format }.show(&outline)
}

impl Entry {
    fn new(place: &Planned<'_>) -> Self {
        let (object, meta) = (place.item.reference(), &place.item.meta);
        let (after, why) = (place.after.map(Item::reference), place.why.clone());
        Self { object, finalizers: meta.finalizers.clone(), deleting: meta.is_deleting(), after, why }
    }

    fn label(&self) -> String {
        format!("{}/{}", self.object.kind, self.object.name)
    }
}

impl Outline {
    fn mermaid(&self) -> Page {
        // Mermaid's own escapes, for all but the plainest letters.
        let escape = |letter: char| {
            if letter.is_ascii_alphanumeric() || "/-.".contains(letter) {
                letter.to_string()
            } else {
                format!("#{};", u32::from(letter))
            }
        };
        let ids: HashMap<&str, usize> =
            self.stages.iter().flatten().enumerate().map(|(id, entry)| (entry.object.uid.as_str(), id)).collect();
        let mut page = Page::default();
        page.line("flowchart TD");
        for (number, stage) in (1..).zip(&self.stages) {
            page.line(format!("  subgraph stage{number} [\"Stage {number}\"]"));
            for entry in stage {
                let label: String = entry.label().chars().map(escape).collect();
                page.line(format!("    n{}[\"{label}\"]", ids[entry.object.uid.as_str()]));
            }
            page.line("  end");
            let next = if number == self.stages.len() { "finish".to_owned() } else { format!("stage{}", number + 1) };
            page.line(format!("  stage{number} --> {next}"));
        }
        for entry in self.stages.iter().flatten() {
            if let Some(before) = entry.after.as_ref().and_then(|after| ids.get(after.uid.as_str())) {
                page.line(format!("  n{before} -.-> n{}", ids[entry.object.uid.as_str()]));
            }
        }
        page.line(format!("  finish([\"Namespace/{}\"])", self.namespace));
        page
    }
}

impl Report for Outline {
    fn write(&self, page: &mut Page) {
        let total: usize = self.stages.iter().map(Vec::len).sum();
        let summary = match total {
            0 if !self.complete => "nothing to drain among the kinds that could be listed".to_owned(),
            0 => "nothing to drain, so a DELETE goes straight through".to_owned(),
            _ => format!("{} to drain, in {}", counted(total, "object"), counted(self.stages.len(), "stage")),
        };
        page.line(format!("namespace {}: {summary}", self.namespace));
        let width = self.stages.iter().flatten().map(|entry| entry.label().chars().count()).max().unwrap_or(0).min(60);
        for (number, stage) in (1..).zip(&self.stages) {
            let aside = if stage.len() > 1 { " (no order between these, so they go together)" } else { "" };
            page.line(format!("├─ stage {number}{aside}"));
            for (position, entry) in (1..).zip(stage) {
                let branch = if position == stage.len() { "└─" } else { "├─" };
                let state = if entry.deleting { " (being deleted)" } else { "" };
                page.line(format!("│  {branch} {:width$}  {}{state}", entry.label(), entry.why));
            }
        }
        let others = counted(self.others, "other object");
        page.line(format!("└─ the namespace, with {others} left to their owners or to Kubernetes"));
        widening::write(&self.widening, page);
        page.kind();
        for note in &self.notes {
            page.line(format!("Note: {note}"));
        }
    }
}
