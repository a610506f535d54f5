//! `orderly check`.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{bail, ensure};
use serde::Serialize;
use serde_json::Value;

use super::documents::Document;
use super::files::{self, Search};
use crate::api::builtin::{TypeMeta, view};
use crate::api::validation::FieldError;
use crate::api::{FieldErrors, Meta};
use crate::commands::common::output::{Output, Page, Report};
use crate::ownership::decide::Rule;
use crate::server::check::{Checked, check};
use crate::util::text::{counted, excerpt};

#[derive(clap::Args)]
pub struct Args {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
struct Findings {
    objects: Vec<Finding>,
    /// Objects of other kinds.
    skipped: usize,
}

#[derive(Serialize)]
struct Finding {
    file: String,
    kind: String,
    name: String,
    problems: Vec<FieldError>,
    /// These do not stop it from being used.
    warnings: Vec<String>,
    #[serde(skip)]
    rule: Option<Box<Rule>>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let findings = Findings::of(&args.files);
    args.output.show(&findings)?;
    let broken = findings.objects.iter().filter(|finding| !finding.problems.is_empty()).count();
    ensure!(!findings.objects.is_empty(), "found no OwnershipRule or TeardownPolicy");
    ensure!(broken == 0, "{} cannot be used", counted(broken, "document"));
    Ok(())
}

/// The rules in these files, by name. Any problem in them is an error.
pub fn rules(paths: &[PathBuf]) -> anyhow::Result<BTreeMap<String, Arc<Rule>>> {
    let mut rules = BTreeMap::new();
    for finding in Findings::of(paths).objects {
        if let Some(problem) = finding.problems.first() {
            bail!("{}: {problem}", finding.place());
        }
        rules.extend(finding.rule.map(|rule| (finding.name, Arc::from(rule))));
    }
    Ok(rules)
}

impl Findings {
    fn of(paths: &[PathBuf]) -> Self {
        let mut findings = Self::default();
        let mut first_in: HashMap<(String, String), String> = HashMap::new();
        for file in files::read(paths, Search::Wide) {
            let documents = file.documents.unwrap_or_else(|why| {
                findings.objects.push(Finding::new(&file.name, &Value::Null, FieldErrors::one("file", why)));
                Vec::new()
            });
            for document in &documents {
                let object = &document.object;
                let mut finding = Finding::new(&file.name, object, FieldErrors::default());
                match check(object) {
                    Ok(Checked::Foreign) if !has_lost_ours(document) => {
                        findings.skipped += 1;
                        continue;
                    }
                    Ok(Checked::Rule(rule)) => (finding.warnings, finding.rule) = (rule.warnings.clone(), Some(rule)),
                    Ok(Checked::Policy | Checked::Foreign) => {}
                    Err(problems) => finding.problems = problems.0,
                }
                finding.problems.extend(misreadings(document).0);
                let other = first_in.insert((finding.kind.clone(), finding.name.clone()), file.name.clone());
                if let Some(other) = other.filter(|_| !finding.name.is_empty()) {
                    let why = format!("is also used in {other}; one would replace the other");
                    finding.problems.extend(FieldErrors::one("metadata.name", why).0);
                }
                findings.objects.push(finding);
            }
        }
        findings
    }
}

/// Whether a missing `---` has let another object overwrite a rule or a policy.
fn has_lost_ours(document: &Document) -> bool {
    let is_ours = |kind: &str| ["OwnershipRule", "TeardownPolicy"].contains(&kind);
    document.repeats.iter().any(|(field, lost)| match (field.as_str(), lost) {
        ("kind", Value::String(kind)) => is_ours(kind),
        ("items", Value::Array(items)) => items.iter().any(|item| is_ours(&view::<TypeMeta>(item).kind)),
        _ => false,
    })
}

/// What kubectl lets pass, but may make a rule or a policy say something that its author did not mean.
fn misreadings(document: &Document) -> FieldErrors {
    let mut problems = FieldErrors::default();
    for (field, _) in &document.repeats {
        problems.add(field, "is a duplicate key; remove one, or put --- between two objects");
    }
    let is_whole = !document.object.to_string().contains(char::REPLACEMENT_CHARACTER);
    problems.require(is_whole, "file", "is not UTF-8; save it as UTF-8");
    problems
}

impl Finding {
    fn new(file: &str, object: &Value, problems: FieldErrors) -> Self {
        let word = |given: &str| excerpt(given, 253);
        let (kind, name) = (word(&view::<TypeMeta>(object).kind), word(Meta::name_of(object)));
        Self { file: file.to_owned(), kind, name, problems: problems.0, warnings: Vec::new(), rule: None }
    }

    fn place(&self) -> String {
        if self.kind.is_empty() { self.file.clone() } else { format!("{}: {}/{}", self.file, self.kind, self.name) }
    }
}

impl Report for Findings {
    fn write(&self, page: &mut Page) {
        for finding in &self.objects {
            if finding.problems.is_empty() {
                page.line(format!("{}: ok", finding.place()));
            }
            for warning in &finding.warnings {
                page.line(format!("{}: warning: {warning}", finding.place()));
            }
            for problem in &finding.problems {
                page.line(format!("{}: {problem}", finding.place()));
            }
        }
        if self.skipped > 0 {
            page.line(format!("passed over {} of other kinds", counted(self.skipped, "object")));
        }
    }
}
