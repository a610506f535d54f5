//! `orderly delete`: a drain that the command runs itself, with the caller's rights and no server.

mod drain;
mod file;
mod namespace;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use self::drain::Drain;
use super::common::output::{Output, Page, Report, ask_on_terminal};
use super::common::target;
use crate::api::{Deleted, Propagation};
use crate::commands::common::files::Files;
use crate::drain::Reader;
use crate::k8s::Cluster;
use crate::util::duration;
use crate::util::text::{counted, some_of};

#[derive(clap::Args)]
pub struct Args {
    /// `namespace NAME`, as for kubectl
    #[arg(value_name = "namespace NAME", num_args = 1..=2, required_unless_present_any = ["filename", "kustomize"], conflicts_with_all = ["filename", "kustomize", "recursive"])]
    words: Vec<String>,
    #[command(flatten)]
    pub files: Files,
    /// Do not fail if the namespace does not exist. A file's missing objects never fail
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ignore_not_found: Option<bool>,
    /// What becomes of each object's dependents
    #[arg(long, value_name = "POLICY", default_value = "background")]
    cascade: Cascade,
    /// Give up after this long, and leave all that the cleanups still need
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = duration::parse)]
    timeout: Duration,
    /// Show the plan, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Cascade {
    Background,
    Foreground,
    Orphan,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Receipt {
    /// What was deleted in order, and waited for.
    drained: Vec<Deleted>,
    /// What was deleted after that, as `Kind/name`.
    deleted: Vec<String>,
    /// What the files list, but did not exist.
    not_found: Vec<String>,
    /// How many cleanups had not ended when the rest was deleted.
    unfinished: u32,
}

pub async fn run(cluster: &Cluster, namespace: Option<&str>, args: Args) -> Result<()> {
    let reads_input = args.files.filename.iter().any(|path| path.as_os_str() == "-");
    ensure!(
        args.yes || args.dry_run || !reads_input || ask_on_terminal(),
        "standard input holds the objects, and there is no terminal to ask on; pass --yes or --dry-run"
    );
    let name = namespace_name(&args.words)?;
    let reader = Reader::for_command(cluster).await?;
    let propagation = match args.cascade {
        Cascade::Background => Propagation::Background,
        Cascade::Foreground => Propagation::Foreground,
        Cascade::Orphan => Propagation::Orphan,
    };
    let drain = Drain::new(&reader, propagation, args.timeout);
    let receipt = match name {
        Some(name) => Box::pin(namespace::run(drain, &name, &args)).await?,
        None => Box::pin(file::run(drain, namespace, &args)).await?,
    };
    receipt.map_or(Ok(()), |receipt| args.output.show(&receipt))
}

fn namespace_name(words: &[String]) -> Result<Option<String>> {
    let given = words.join("/");
    if words.is_empty() {
        return Ok(None);
    } else if !matches!(given.split_once('/'), Some(("namespace" | "namespaces" | "ns", _))) {
        bail!("only `namespace NAME` and -f FILE can be deleted");
    }
    target::namespace_name(&given).map(Some).map_err(anyhow::Error::msg)
}

impl Report for Receipt {
    fn write(&self, page: &mut Page) {
        for kind in &self.drained {
            page.line(format!("{} drained: {}", kind.kind, some_of(&kind.names, 10, kind.count as usize)));
        }
        self.deleted.iter().for_each(|name| page.line(format!("{name} deleted")));
        self.not_found.iter().for_each(|name| page.line(format!("{name} was not found")));
        if self.unfinished > 0 {
            page.section(format!("Warning: the cleanup of {} had not ended.", counted(self.unfinished, "object")));
        }
    }
}
