//! Committed files that a command generates.

use std::fs;

use crate::support::*;

#[track_caller]
fn assert_current(file: &str, command: &str) {
    let committed = fs::read_to_string(repository(file)).unwrap_or_default();
    assert!(committed == orderly(command).ok(), "{file} is out of date; run: cargo run -q -- {command} > {file}");
}

#[test]
fn the_crds_are_current() {
    assert_current("manifests/chart/crds/orderly.yaml", "crds");
}

#[test]
fn the_reference_is_current() {
    for (file, page) in [("commands", "cli"), ("kinds", "api"), ("keys", "keys"), ("metrics", "metrics")] {
        assert_current(&format!("docs/reference/{file}.md"), &format!("reference {page}"));
    }
}

/// The script names the command that mends them.
#[test]
fn the_plain_manifests_are_current() {
    Run::new(repository("manifests/generate.sh")).isolated().env("HELM", Tool::Helm.path()).arg("--check").ok();
}
