//! `orderly check`, and the loading of `--rules`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::files;
use super::output::{Output, Page, Report};
use crate::api::rule::RuleStatus;
use crate::cluster::Cluster;
use crate::decide::documents::{self, Checked};
use crate::decide::ownership::budget::is_halted;
use crate::decide::ownership::rule::Rule;
use crate::decide::ownership::rulebook::Rulebook;
use crate::decide::problem::{Problem, Problems};
use crate::decide::text::counted;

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
    problems: Vec<Problem>,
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

pub struct Loaded {
    pub rulebook: Rulebook,
    /// By rule name, for those that have reached `maxPerHour`.
    pub halted: BTreeSet<String>,
}

/// The installed rules, and those of `paths` in their place or beside them.
pub async fn load(cluster: &Cluster, paths: &[PathBuf]) -> anyhow::Result<Loaded> {
    let mut given = BTreeMap::new();
    for finding in Findings::of(paths).objects {
        if let Some(problem) = finding.problems.first() {
            bail!("{}: {problem}", finding.place());
        }
        given.extend(finding.rule.map(|rule| (finding.name, Ok(Arc::from(rule)))));
    }
    ensure!(paths.is_empty() || !given.is_empty(), "--rules holds no OwnershipRule");
    let installed = match cluster.rules().await {
        // The standard `view` role does not cover Orderly's kinds, and a trial of given rules needs none of them.
        Err(error) if error.code() == Some(403) && !given.is_empty() => {
            eprintln!("warning: installed rules cannot be read, so only the given ones are tried");
            Vec::new()
        }
        installed => installed?,
    };
    let rulebook = Rulebook::new(installed.iter().map(Rulebook::entry).chain(given).collect());
    let halted = installed.iter().filter_map(|object| {
        let rule = rulebook.entries().get(object["metadata"]["name"].as_str()?)?.as_ref().ok()?;
        is_halted(RuleStatus::deserialize(&object["status"]).ok()?.budget.as_ref(), rule).then(|| rule.name.to_string())
    });
    Ok(Loaded { halted: halted.collect(), rulebook })
}

impl Findings {
    fn of(paths: &[PathBuf]) -> Self {
        let mut findings = Self::default();
        let mut first_in: HashMap<(String, String), String> = HashMap::new();
        for file in files::read(paths) {
            let objects = file.objects.unwrap_or_else(|why| {
                findings.objects.push(Finding::new(&file.name, &Value::Null, Problems::one("file", why)));
                Vec::new()
            });
            for object in &objects {
                let mut finding = Finding::new(&file.name, object, Problems::default());
                match documents::check(object) {
                    Ok(Checked::Foreign) => {
                        findings.skipped += 1;
                        continue;
                    }
                    Ok(Checked::Rule(rule)) => finding.rule = Some(rule),
                    Ok(Checked::Policy) => {}
                    Err(problems) => finding.problems = problems.0,
                }
                if let Some(other) = first_in
                    .insert((finding.kind.clone(), finding.name.clone()), file.name.clone())
                    .filter(|_| !finding.name.is_empty())
                {
                    finding.problems.extend(
                        Problems::one("metadata.name", format!("is also used in {other}; one would replace the other"))
                            .0,
                    );
                }
                findings.objects.push(finding);
            }
        }
        findings
    }
}

impl Finding {
    fn new(file: &str, object: &Value, problems: Problems) -> Self {
        let word = |value: &Value| crate::decide::text::excerpt(value.as_str().unwrap_or_default(), 253);
        Self {
            file: file.to_owned(),
            kind: word(&object["kind"]),
            name: word(&object["metadata"]["name"]),
            problems: problems.0,
            rule: None,
        }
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
            for problem in &finding.problems {
                page.line(format!("{}: {problem}", finding.place()));
            }
        }
        if self.skipped > 0 {
            page.line(format!("passed over {} of other kinds", counted(self.skipped, "object")));
        }
    }
}
