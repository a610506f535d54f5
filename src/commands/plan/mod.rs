//! `orderly plan`.

pub mod members;
mod widening;

use crate::drain::decide::widen::forecast::MAX_STAGES;
use crate::inventory::Discovery;
use std::collections::HashMap;

use serde::Serialize;

use super::release::ReleaseArg;
use super::require;
use crate::api::{Item, ObjectReference};
use crate::cmdutil::located::ObjectId;
use crate::cmdutil::output::{Format, Output, Page, Report, print};
use crate::cmdutil::target;
use crate::drain::cascade::Cascades;
use crate::drain::decide::cascade::{self, Cascade, Guard};
use crate::drain::decide::plan::Planned;
use crate::drain::decide::{Inventory, Plan, Policies, TeardownMode, Treatment};
use crate::drain::inventory::{Lister, hosting_warnings, policies_for};
use crate::k8s::Cluster;
use crate::util::text::counted;

#[derive(clap::Args)]
pub struct Args {
    /// The namespace
    #[arg(value_name = "NAMESPACE", value_parser = target::namespace_name, required_unless_present = "release")]
    target: Option<String>,
    #[command(flatten)]
    release: ReleaseArg,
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

#[derive(Default, Serialize)]
pub struct Outline {
    namespace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    release: Option<String>,
    /// It is of a file's objects.
    #[serde(skip)]
    is_file: bool,
    /// The objects of one stage go together.
    stages: Vec<Vec<Entry>>,
    /// How many other objects are left to their owners, or to Kubernetes.
    others: usize,
    /// Of a file, those objects themselves.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rest: Vec<ObjectId>,
    /// What the cleanups destroy beyond what is named.
    destroys: Vec<Destroyed>,
    /// What a stage that makes no progress leads to.
    widening: Vec<widening::Entry>,
    notes: Vec<String>,
    /// Whether every kind could be listed.
    complete: bool,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
struct Destroyed {
    /// In words.
    place: String,
    /// `Kind/name`.
    object: String,
    /// The installer that removes it. The instance of a CRD has none.
    by: Option<String>,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    object: ObjectReference,
    /// Only in the plan of an uninstall.
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    finalizers: Vec<String>,
    deleting: bool,
    after: Option<ObjectReference>,
    why: String,
}

pub async fn run(cluster: &Cluster, namespace: Option<&str>, args: Args) -> anyhow::Result<()> {
    let discovery = Discovery::start(cluster).await?;
    let outline = if let Some(release) = args.release.given(cluster, namespace) {
        members::of_release(cluster, &discovery, release).await?
    } else {
        let namespace = require::namespace(cluster, args.target.as_deref().unwrap_or_default()).await?;
        let policies = policies_for(cluster, &namespace.meta).await?;
        let lister = Lister { thorough: true, ..Lister::new(cluster, &namespace.meta.name, &policies) };
        let (inventory, mapper) = (lister.list_all(&discovery).await?, discovery.cached());
        let cascades = Cascades::for_commands(cluster, &mapper).of_namespace(&namespace.meta, &inventory.items).await?;
        let subject = format!("namespace {}", namespace.meta.name);
        of_namespace(cluster, &namespace, &inventory, &policies).await.judged(&subject, &cascades)
    };
    let format = match args.output {
        PlanFormat::Mermaid => return print(&outline.mermaid().0),
        PlanFormat::Text => Format::Text,
        PlanFormat::Json => Format::Json,
        PlanFormat::Yaml => Format::Yaml,
    };
    Output { format }.show(&outline)
}

fn unlisted(inventory: &Inventory) -> impl Iterator<Item = String> {
    inventory.failures.iter().map(|failure| {
        format!("{} cannot be listed, so this plan may be incomplete: {}", failure.resource.kind, failure.error)
    })
}

pub async fn of_namespace(cluster: &Cluster, namespace: &Item, inventory: &Inventory, policies: &Policies) -> Outline {
    let name = &namespace.meta.name;
    let plan = Plan::new(inventory, policies);

    let mut notes = plan.notes.clone();
    notes.extend(unlisted(inventory));
    let unseen = |name| format!("APIService {name} is down, so its objects cannot be seen");
    notes.extend(inventory.stale.iter().map(unseen));
    notes.extend(hosting_warnings(cluster, name).await);
    if namespace.meta.is_deleting() {
        notes.push(format!("the namespace is already Terminating, so no order applies; see: orderly status {name}"));
    } else if TeardownMode::All.treatment(&namespace.meta, crate::api::keys::DEFAULT_NAMESPACE) == Treatment::Ignore {
        notes.push("the namespace is exempt, so Orderly would not drain it".to_owned());
    }
    let widening = widening::entries(cluster, inventory, policies, &mut notes).await;
    if plan.stages().count() > MAX_STAGES {
        notes.push(format!("what a stage with no progress leads to is shown only for the first {MAX_STAGES} stages"));
    }
    let stages = plan.stages().map(|stage| stage.iter().map(Entry::new).collect()).collect();
    let others = inventory.items.len() - plan.planned.len();
    Outline {
        namespace: name.clone(),
        stages,
        others,
        widening,
        notes,
        complete: inventory.is_complete(),
        ..Outline::default()
    }
}

impl Entry {
    fn new(place: &Planned<'_>) -> Self {
        let (object, meta) = (place.item.reference(), &place.item.meta);
        let (after, why) = (place.after.map(Item::reference), place.why.clone());
        Self { object, namespace: None, finalizers: meta.finalizers.clone(), deleting: meta.is_deleting(), after, why }
    }

    fn label(&self) -> String {
        format!("{}/{}", self.object.kind, self.object.name)
    }
}

impl Outline {
    pub fn destroying(mut self, cascades: &[Cascade]) -> Self {
        let going = cascades.iter().filter(|it| it.guard != Guard::Exempt || it.installer.is_some());
        self.destroys = going
            .map(|it| Destroyed { place: it.place.words(), object: it.object.clone(), by: it.installer.clone() })
            .collect();
        self.destroys.sort();
        self.destroys.dedup();
        self
    }

    /// The same for a deletion that the server judges.
    fn judged(mut self, subject: &str, cascades: &[Cascade]) -> Self {
        self.notes.extend(
            cascade::refusal(subject, cascades).map(|[_, ways]| format!("Orderly would refuse this deletion. {ways}")),
        );
        self.destroying(cascades)
    }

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
        let last = self
            .release
            .as_ref()
            .map_or_else(|| format!("Namespace/{}", self.namespace), |name| format!("the rest of {name}"));
        page.line(format!("  finish([\"{last}\"])"));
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
        page.line(match &self.release {
            Some(release) => format!("release {release} in namespace {}: {summary}", self.namespace),
            None if self.is_file => summary,
            None => format!("namespace {}: {summary}", self.namespace),
        });
        let width = self.stages.iter().flatten().map(|entry| entry.label().chars().count()).max().unwrap_or(0).min(60);
        for (number, stage) in (1..).zip(&self.stages) {
            let aside = if stage.len() > 1 { " (no order between these, so they go together)" } else { "" };
            page.line(format!("├─ stage {number}{aside}"));
            for (position, entry) in (1..).zip(stage) {
                let branch = if position == stage.len() { "└─" } else { "├─" };
                let state = if entry.deleting { " (being deleted)" } else { "" };
                let place = entry.namespace.as_ref().filter(|name| **name != self.namespace);
                let state = format!("{}{state}", place.map(|name| format!(" (in {name})")).unwrap_or_default());
                page.line(format!("│  {branch} {:width$}  {}{state}", entry.label(), entry.why));
            }
        }
        let others = counted(self.others, "other object");
        page.line(match &self.release {
            Some(_) => format!("└─ {others}, which Helm deletes"),
            None if self.is_file => format!("└─ {others}"),
            None => format!("└─ the namespace, with {others} left to their owners or to Kubernetes"),
        });
        for object in &self.rest {
            let is_elsewhere = !object.namespace.is_empty() && object.namespace != self.namespace;
            page.line(format!(
                "   {}{}",
                object.label(),
                if is_elsewhere { format!(" (in {})", object.namespace) } else { String::new() }
            ));
        }
        if !self.destroys.is_empty() {
            page.section(format!("These cleanups also DESTROY {}:", counted(self.destroys.len(), "other object")));
            let row = |it: &Destroyed| {
                [it.object.clone(), it.place.clone(), it.by.clone().unwrap_or_else(|| "its CRD".to_owned())]
            };
            page.table(["OBJECT", "WHERE", "GOES WITH"], self.destroys.iter().map(row));
        }
        widening::write(&self.widening, page);
        page.kind();
        for note in &self.notes {
            page.line(format!("Note: {note}"));
        }
    }
}
