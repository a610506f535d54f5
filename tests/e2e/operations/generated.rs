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
fn the_command_reference_is_current() {
    assert_current("docs/reference/commands.md", "reference cli");
}

#[test]
fn the_kind_reference_is_current() {
    assert_current("docs/reference/kinds.md", "reference api");
}

/// The script names the command that mends them.
#[test]
fn the_plain_manifests_are_current() {
    Run::new(repository("manifests/generate.sh")).isolated().env("HELM", Tool::Helm.path()).arg("--check").ok();
}
