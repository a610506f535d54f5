//! `orderly plan`.

mod members;
mod text;
mod widening;

use std::collections::BTreeSet;

use serde::Serialize;

use super::common::located::ObjectId;
use super::common::named::{Named, ReleaseArg};
use super::common::output::{Format, Output, print};
use super::common::target;
use crate::api::{Item, ObjectReference, Unlisted};
use crate::drain::Reader;
use crate::drain::decide::Treatment;
use crate::drain::decide::cascade::{self, Cascade, Guard};
use crate::drain::decide::order::plan::Planned;
use crate::drain::decide::widen::forecast::MAX_STAGES;
use crate::drain::hosting::hosting_warnings;
use crate::drain::subject::{Depth, Members, Snapshot, Subject};
use crate::k8s::Cluster;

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
    destroys: BTreeSet<Destroyed>,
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
    let (reader, named) =
        (Reader::for_command(cluster).await?, args.release.or(args.target.as_deref(), cluster, namespace));
    let teardown = named.unstored(cluster).await?;
    let mut subject = Subject::of(&teardown);
    let snapshot = subject.read(&reader, &teardown, Depth::Thorough, None).await?;
    let cascades = subject.cascades(&reader, &snapshot).await?;
    let mut outline = Outline::of(&reader, named, &snapshot, &cascades).await;
    if let Some([_, ways]) = cascade::refusal(&teardown.spec.subject(), &cascades) {
        outline.notes.push(format!("Orderly would refuse this deletion. {ways}"));
    }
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
        Self { object, namespace: None, finalizers: meta.finalizers.clone(), deleting: meta.is_deleting(), after, why }
    }

    fn label(&self) -> String {
        format!("{}/{}", self.object.kind, self.object.name)
    }
}

impl Outline {
    /// `named` is a namespace for the objects of a file too.
    pub async fn of(reader: &Reader, named: Named<'_>, snapshot: &Snapshot, cascades: &[Cascade]) -> Self {
        let plan = snapshot.plan();
        let going = cascades.iter().filter(|it| it.guard != Guard::Exempt || it.installer.is_some());
        let destroyed =
            |it: &Cascade| Destroyed { place: it.place.words(), object: it.object.clone(), by: it.installer.clone() };
        let mut outline = Self {
            namespace: named.namespace.to_owned(),
            release: named.release.map(str::to_owned),
            stages: plan.stages().map(|stage| stage.iter().map(Entry::new).collect()).collect(),
            others: snapshot.items().len() - plan.planned.len(),
            destroys: going.map(destroyed).collect(),
            notes: plan.notes.iter().cloned().chain(notes(reader, snapshot).await).collect(),
            complete: snapshot.unlisted().is_empty(),
            ..Self::default()
        };
        if let Some(inventory) = snapshot.inventory() {
            outline.widening =
                widening::entries(&reader.cluster, inventory, &snapshot.policies, &mut outline.notes).await;
        }
        if outline.stages.len() > MAX_STAGES {
            let note =
                format!("what a stage with no progress leads to is shown only for the first {MAX_STAGES} stages");
            outline.notes.push(note);
        }
        if let Some(contents) = snapshot.contents() {
            outline.narrow_to(contents, &plan);
        }
        outline
    }
}

async fn notes(reader: &Reader, snapshot: &Snapshot) -> Vec<String> {
    let unlisted =
        |it: &Unlisted| format!("{} cannot be listed, so this plan may be incomplete: {}", it.resource.kind, it.error);
    let mut notes: Vec<String> = snapshot.unlisted().iter().map(unlisted).collect();
    if snapshot.lacks_policies {
        notes.push("you may not list TeardownPolicies, so this is the default order".to_owned());
    }
    let (Members::Namespace(Some(inventory)), Some(namespace)) = (&snapshot.members, &snapshot.namespace) else {
        return notes;
    };
    let name = &namespace.meta.name;
    notes
        .extend(inventory.stale.iter().map(|name| format!("APIService {name} is down, so its objects cannot be seen")));
    notes.extend(hosting_warnings(&reader.cluster, name).await);
    if namespace.meta.is_deleting() {
        notes.push(format!("the namespace is already Terminating, so no order applies; see: orderly status {name}"));
    } else if reader.mode.treatment(&namespace.meta, &reader.own_namespace) == Treatment::Ignore {
        notes.push("the namespace is exempt, so Orderly would not drain it".to_owned());
    }
    notes
}
