//! Reads the manifests that a command is given: files, folders, or standard input.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::documents::{self, MAX_FILE_BYTES};

const MAX_DEPTH: usize = 16;

pub struct File {
    pub name: String,
    pub objects: Result<Vec<Value>, String>,
}

pub fn read(paths: &[PathBuf]) -> Vec<File> {
    let mut files = Vec::new();
    for path in paths {
        visit(path, 0, &mut files);
    }
    files
}

fn visit(path: &Path, depth: usize, files: &mut Vec<File>) {
    let mut name = path.display().to_string();
    let objects = if path == Path::new("-") {
        "standard input".clone_into(&mut name);
        parse(std::io::stdin())
    } else if !path.is_dir() {
        std::fs::File::open(path).map_err(|error| error.to_string()).and_then(parse)
    } else if depth >= MAX_DEPTH {
        Err(format!("folders are nested more than {MAX_DEPTH} deep"))
    } else {
        match manifests_in(path) {
            Ok(children) => return children.iter().for_each(|child| visit(child, depth + 1, files)),
            Err(error) => Err(error.to_string()),
        }
    };
    files.push(File { name, objects });
}

/// Skips hidden files: editors' backups, `.git`, and the `..data` copies in a mounted ConfigMap.
fn manifests_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        let extension = path.extension().unwrap_or_default();
        let is_manifest = ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known));
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        (is_manifest || path.is_dir()) && !is_hidden
    });
    paths.sort();
    Ok(paths)
}

fn parse(source: impl Read) -> Result<Vec<Value>, String> {
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    documents::read(&bytes)
}
