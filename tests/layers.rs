//! The layout that docs/architecture.md describes.

#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Top first. Modules of one layer do not know each other.
const LAYERS: [&[&str]; 11] = [
    &["cli"],
    &["server", "audit"],
    &["commands"],
    &["ownership", "holds"],
    &["drain"],
    &["admission"],
    &["inventory"],
    &["runtime"],
    &["k8s", "relations"],
    &["api"],
    &["util"],
];

const PURE: [&str; 8] =
    ["audit/leaks", "audit/leftovers", "ownership/decide", "holds/decide", "drain/decide", "relations", "api", "util"];

/// The code of each Rust file under the folder, without comments and unit tests.
fn sources(folder: &str) -> Vec<(PathBuf, String)> {
    let (mut pending, mut found) = (vec![Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)], Vec::new());
    while let Some(path) = pending.pop() {
        if ["sim", "tests.rs", "fixtures.rs", "fuzz.rs", "stored.rs"].iter().any(|name| path.ends_with(name)) {
            continue;
        }
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text
                .lines()
                .take_while(|line| *line != "mod tests {")
                .filter(|line| !line.trim_start().starts_with("//"));
            found.push((path, code.collect::<Vec<_>>().join("\n")));
        }
    }
    assert!(!found.is_empty(), "no code in {folder}");
    found
}

#[track_caller]
fn assert_absent(folder: &str, pattern: &str) {
    let pattern = Regex::new(pattern).unwrap();
    for (path, code) in sources(folder) {
        assert_eq!(pattern.find(&code).map(|found| found.as_str()), None, "in {}", path.display());
    }
}

fn import_of(modules: &[&str]) -> String {
    format!(r"crate::(\{{[^;]*\b)?({})\b", modules.join("|"))
}

#[test]
fn imports_point_only_down() {
    for (depth, layer) in LAYERS.iter().enumerate().skip(1) {
        for module in *layer {
            let others: Vec<&str> = LAYERS[..=depth].concat().into_iter().filter(|other| other != module).collect();
            assert_absent(&format!("src/{module}"), &import_of(&others));
        }
    }
}

#[test]
fn every_module_is_in_a_layer() {
    let lib = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/lib.rs")).unwrap();
    let declared: BTreeSet<&str> =
        lib.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    assert_eq!(declared, LAYERS.concat().into_iter().chain(["sim"]).collect());
}

#[test]
fn decisions_have_no_client_clock_or_async() {
    for folder in PURE.map(|folder| format!("src/{folder}")) {
        assert_absent(&folder, r"\b(tokio|hyper)::|\bkube::(Client|api|runtime)|\basync\b|::now\(\)|std::(fs|net)\b");
        assert_absent(&folder, &import_of(&["commands", "admission", "inventory", "runtime", "k8s"]));
        assert_absent(&folder, r"super::super|crate::(ownership|holds|drain)::([^d]|d[^e]|de[^c])");
    }
}

/// Fails if a file outside these matches.
#[track_caller]
fn assert_only_in(homes: &[&str], pattern: &str) {
    let (pattern, src) = (Regex::new(pattern).unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let matching = sources("src").into_iter().filter(|(_, code)| pattern.is_match(code)).map(|(path, _)| path);
    let (inside, outside): (Vec<_>, Vec<_>) =
        matching.partition(|path| homes.iter().any(|home| path.starts_with(src.join(home))));
    assert_eq!(outside, Vec::<PathBuf>::new(), "{pattern}");
    assert!(!inside.is_empty(), "{pattern} matches nothing");
}

#[test]
fn only_the_inventory_lists_or_watches() {
    assert_only_in(&["inventory"], r"limit=|\bwatcher::|\bApi<|ListParams|WatchParams");
    assert_only_in(&["inventory", "k8s"], r"\bCall::new|cluster\.client\b");
}

#[test]
fn what_is_known_of_other_software_has_one_home() {
    assert_only_in(&["relations/helm"], r#"owner=helm|"uninstalling"|sh\.helm\.release"#);
    assert_only_in(&["relations/installers.rs"], r#"toolkit\.fluxcd\.io"|"argoproj\.io|kappctrl|kustomize-controller"#);
    assert_only_in(
        &["relations/names"],
        r#""(\*secret|secretName|secretRef|secretKeyRef|imagePullSecrets|claimName)""#,
    );
}

#[test]
fn one_table_has_the_routes_and_one_driver_takes_the_steps() {
    assert_only_in(&["server/routes.rs"], r"\bWebhook::new\(");
    assert_only_in(&["drain/subject/snapshot.rs"], r"\b(namespace|uninstall)::step\(");
}

#[test]
fn files_of_one_folder_do_not_import_each_other_in_a_circle() {
    let (import, word) = (Regex::new(r"super::(\{[^;]*\}|\w+)").unwrap(), Regex::new(r"\w+").unwrap());
    let export = Regex::new(r"pub use self::(\w+)::([^;]+)").unwrap();
    let mut imports: BTreeMap<PathBuf, BTreeSet<PathBuf>> = BTreeMap::new();
    for (path, code) in sources("src").into_iter().filter(|(path, _)| !path.ends_with("mod.rs")) {
        let names = import.find_iter(&code).flat_map(|found| word.find_iter(found.as_str()));
        let parent = fs::read_to_string(path.with_file_name("mod.rs")).unwrap_or_default();
        // A type may come through a re-export in `mod.rs`.
        let home = |name: &str| {
            let mut exports = export.captures_iter(&parent);
            let found = exports.find(|export| word.find_iter(&export[2]).any(|item| item.as_str() == name));
            found.map_or(name.to_owned(), |export| export[1].to_owned())
        };
        let siblings = names.map(|name| path.with_file_name(format!("{}.rs", home(name.as_str())))).collect();
        imports.insert(path, siblings);
    }
    // Take away each file that imports none of those left. What remains is in a circle, or imports one.
    while let Some(leaf) = imports.iter().find(|(_, used)| used.iter().all(|path| !imports.contains_key(path))) {
        imports.remove(&leaf.0.clone());
    }
    assert_eq!(imports.into_keys().collect::<Vec<_>>(), Vec::<PathBuf>::new());
}

#[test]
fn no_field_is_read_by_a_string_index() {
    assert_absent("src", r#"[\w)\]?]\["\w+"\]"#);
}

#[test]
fn every_detached_task_is_supervised() {
    for module in LAYERS.concat().into_iter().filter(|module| *module != "runtime") {
        assert_absent(&format!("src/{module}"), r"tokio::(task::)?spawn\(|JoinSet");
    }
}

#[test]
fn no_code_is_shared_by_path() {
    for folder in ["src", "tests", "benches", "examples"] {
        assert_absent(folder, r"#\[path\b");
    }
}
