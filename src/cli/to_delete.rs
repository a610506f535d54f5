//! The objects that `orderly delete` and `orderly plan` are given, with `-f` or `-k`.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::documents::{self, Document};
use super::files::{self, File, Search};
use crate::api::Meta;
use crate::commands::common::files::Files;
use crate::k8s::kubectl;
use crate::util::text::quoted;

pub fn objects(args: &Files) -> Result<Vec<Value>> {
    let files = match &args.kustomize {
        Some(folder) => vec![kustomize(folder)?],
        None => files::read(&args.filename, Search::Kubectl { is_recursive: args.recursive }),
    };
    ensure!(
        args.filename.is_empty() || !files.is_empty(),
        "found no .yaml, .yml or .json file{}",
        if args.recursive { "" } else { "; to read subfolders too, pass -R" }
    );
    let mut objects = Vec::new();
    for File { name, documents } in files {
        for Document { object, .. } in documents.map_err(|why| anyhow!("{name}: {why}"))? {
            require_clear(&object).with_context(|| format!("{name}: {}", quoted(Meta::name_of(&object))))?;
            objects.push(object);
        }
    }
    Ok(objects)
}

/// Refuses what would lead to a deletion that kubectl does not make.
fn require_clear(object: &Value) -> Result<()> {
    for field in ["name", "namespace"] {
        let given = object.pointer(&format!("/metadata/{field}"));
        let is_text = given.is_none_or(|given| given.is_string() || given.is_null());
        ensure!(is_text, "metadata.{field} is not a string; put it in quotes");
    }
    ensure!(object.get("items").is_none(), "it has items, so kubectl takes it for a list, but its kind is no List");
    Ok(())
}

/// kubectl's own kustomize, since another version may generate other names.
fn kustomize(folder: &Path) -> Result<File> {
    let mut command = kubectl();
    let child = command.args(["kustomize", "--"]).arg(folder).stdout(Stdio::piped()).spawn();
    let mut child = child.context("-k needs kubectl, which cannot be run")?;
    let name = format!("kubectl kustomize {}", folder.display());
    let documents = documents::read(child.stdout.take().context("kubectl has no output")?);
    // Output that is too large also fails kubectl, by closing its pipe.
    ensure!(child.wait()?.success() || documents.is_err(), "nothing was deleted: {name} failed");
    Ok(File { name, documents })
}
