//! The layout that docs/architecture.md describes.

#![allow(clippy::unwrap_used)]

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

/// Top first. Modules of one layer do not know each other.
const LAYERS: [&[&str]; 7] =
    [&["cli"], &["server"], &["webhook", "controller"], &["cluster"], &["metrics"], &["decide"], &["api"]];

/// The code of each file under `src/MODULE`, without its comments.
fn sources(module: &str) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module);
    let (mut pending, mut found) = (vec![if root.is_dir() { root } else { root.with_extension("rs") }], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else {
            let text = fs::read_to_string(&path).unwrap();
            found.push((
                path,
                text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"),
            ));
        }
    }
    found
}

#[track_caller]
fn assert_absent(module: &str, pattern: &str) {
    let pattern = Regex::new(pattern).unwrap();
    for (path, code) in sources(module) {
        assert_eq!(pattern.find(&code).map(|found| found.as_str()), None, "in {}", path.display());
    }
}

#[test]
fn imports_point_only_down() {
    for (depth, layer) in LAYERS.iter().enumerate().skip(1) {
        for module in *layer {
            let others: Vec<&str> = LAYERS[..=depth].concat().into_iter().filter(|other| other != module).collect();
            assert_absent(module, &format!(r"crate::(\{{[^;]*\b)?({})\b", others.join("|")));
        }
    }
}

#[test]
fn decisions_have_no_client_clock_or_async() {
    assert_absent("decide", r"\b(tokio|kube|hyper)::|\basync\b|::now\(\)|std::(fs|net)\b");
}
