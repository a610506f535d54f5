//! Finds the manifests that a command is given: files, folders, or standard input.

use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use super::documents::{self, Document};

const MAX_DEPTH: usize = 64;

/// Which files of a folder are read. Hidden ones never are: editors' backups, `.git`, and the `..data` copies in a
/// mounted ConfigMap.
#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    /// At any depth, through links, and with an extension in any case. Only for commands that change nothing.
    Wide,
    /// None that `kubectl -f` would pass over.
    Kubectl { is_recursive: bool },
}

pub struct File {
    pub name: String,
    pub documents: Result<Vec<Document>, String>,
}

pub fn read(paths: &[PathBuf], search: Search) -> Vec<File> {
    let mut files = Vec::new();
    for path in paths {
        visit(path, search, 0, &mut files);
    }
    files
}

fn visit(path: &Path, search: Search, depth: usize, files: &mut Vec<File>) {
    let mut name = path.display().to_string();
    let documents = if path.as_os_str() == "-" {
        "standard input".clone_into(&mut name);
        documents::read(std::io::stdin())
    } else if !path.is_dir() {
        std::fs::File::open(path).map_err(|error| error.to_string()).and_then(documents::read)
    } else if search != Search::Wide && path.is_symlink() {
        Err(format!("it is a link to a folder; to follow it, pass -f {name}/"))
    } else if depth >= MAX_DEPTH {
        Err(format!("folders are nested more than {MAX_DEPTH} deep"))
    } else {
        match search.children(path) {
            Ok(children) => return children.iter().for_each(|child| visit(child, search, depth + 1, files)),
            Err(error) => Err(error.to_string()),
        }
    };
    files.push(File { name, documents });
}

impl Search {
    fn children(self, folder: &Path) -> std::io::Result<Vec<PathBuf>> {
        let entries = std::fs::read_dir(folder)?.collect::<std::io::Result<Vec<_>>>()?;
        let mut paths: Vec<_> = entries.iter().filter(|entry| self.takes(entry)).map(DirEntry::path).collect();
        paths.sort();
        Ok(paths)
    }

    fn takes(self, entry: &DirEntry) -> bool {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        let mut known = ["yaml", "yml", "json"].into_iter();
        let is_wanted = match self {
            Self::Wide => path.is_dir() || known.any(|known| extension.eq_ignore_ascii_case(known)),
            Self::Kubectl { is_recursive } if path.is_dir() && !path.is_symlink() => is_recursive,
            Self::Kubectl { .. } => known.any(|known| extension == known),
        };
        is_wanted && !entry.file_name().as_encoded_bytes().starts_with(b".")
    }
}
