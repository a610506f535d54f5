//! From the same files and flags, `orderly delete` deletes what kubectl deletes.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::support::*;

const HEAD: &str = "apiVersion: v1\nkind: ConfigMap\n";

fn config_map(name: &str) -> String {
    format!("{HEAD}metadata:\n  name: {name}\n")
}

fn folder(files: &[(&str, &str)]) -> PathBuf {
    let root = scratch_dir();
    for (path, content) in files {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), content).unwrap();
    }
    root
}

fn delete(ns: &Namespace, root: &Path, arguments: &str) -> Run {
    ns.orderly(format!("delete --yes {arguments}")).dir(root).env("PATH", Tool::Kubectl.path().parent().unwrap())
}

/// Of the ConfigMaps `all`, each tool deletes just `gone`. If that is none, each fails.
#[track_caller]
fn assert_both_delete(ns: &Namespace, root: &Path, arguments: &str, all: &[&str], gone: &[&str]) {
    for run in [ns.kubectl(format!("delete --wait=false {arguments}")).dir(root), delete(ns, root, arguments)] {
        for name in all {
            ns.apply(ns.object(&format!("configmap/{name}")));
        }
        let output = run.output();
        let deleted: Vec<_> = all.iter().copied().filter(|name| !ns.exists(&format!("configmap/{name}"))).collect();
        assert_eq!((&deleted[..], output.code == Some(0)), (gone, !gone.is_empty()), "{output}");
    }
}

#[test]
fn a_folder_gives_no_file_that_kubectl_passes_over() {
    let ns = shared().namespace("folder");
    let all = ["top", "upper", "backup", "below", "linked", "beyond"];
    let paths = ["app/a.yaml", "app/b.YAML", "app/c.yaml.bak", "app/sub.yaml/d.yml", "else/e.txt", "else/f.yaml"];
    let contents = all.map(config_map);
    let root = folder(&paths.into_iter().zip(contents.iter().map(String::as_str)).collect::<Vec<_>>());
    for (target, link) in [("../else/e.txt", "app/e.yml"), ("../else", "app/link"), ("else", "link")] {
        symlink(target, root.join(link)).unwrap();
    }

    for (arguments, gone) in [
        ("-f app", &["top", "linked"][..]),
        ("-R -f app", &["top", "below", "linked"]),
        ("-f app/b.YAML,app/c.yaml.bak", &["upper", "backup"]),
        ("--recursive -f link", &[]),
        ("-f link/", &["beyond"]),
        ("-f .", &[]),
    ] {
        assert_both_delete(&ns, &root, arguments, &all, gone);
    }
    delete(&ns, &root, "-f .").fails(1, "pass -R");
}

#[test]
fn an_ambiguous_file_deletes_what_it_does_for_kubectl() {
    let ns = shared().namespace("ambiguous");
    let aliases = (0..120).map(|n| format!("  k{n}: *v\n")).collect::<Vec<_>>().concat();
    for (file, gone) in [
        (format!("{HEAD}metadata: {{name: a, name: b}}"), &["b"][..]),
        (format!("{HEAD}metadata: {{name: a, namespace: other}}\n{}", config_map("b")), &["b"]),
        (r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "name": "b"}}"#.into(), &["b"]),
        (format!("{HEAD}metadata: {{name: a, <<: {{name: b}}}}"), &["b"]),
        (format!("{HEAD}metadata: {{<<: {{name: b}}, name: a}}"), &["a"]),
        (format!("{HEAD}metadata: {{name: 1234e567, labels: {{commit: 1234e567}}}}"), &["1234e567"]),
        (format!("{}data:\n  k: &v x\n{aliases}", config_map("a")), &["a"]),
        ("apiVersion: v1\nkind: ConfigMapList\nitems: [{metadata: {name: b}}]".into(), &["b"]),
        (format!("{}{}", "---\n# Source: empty.yaml\n".repeat(5000), config_map("a")), &["a"]),
        (format!("{}data:\n  k: |\n{}", config_map("a"), format!("    {}\n", "x".repeat(995)).repeat(12_000)), &["a"]),
        (format!("{HEAD}metadata: {{name: a, namespace: 123}}"), &[]),
        (format!("{HEAD}metadata: {{name: a, namespace: no}}"), &[]),
        (format!("{}items: [{{metadata: {{name: absent}}}}]", config_map("a")), &[]),
    ] {
        assert_both_delete(&ns, &folder(&[("app.yaml", &file)]), "-f app.yaml", &["a", "b", "1234e567"], gone);
    }
}

#[test]
fn a_kustomization_is_built_by_kubectl() {
    let ns = shared().namespace("overlay");
    let root = folder(&[
        ("overlay/kustomization.yaml", "namePrefix: test-\nresources: [a.yaml]"),
        ("overlay/a.yaml", &config_map("a")),
        ("broken/kustomization.yaml", "resources: [absent.yaml]"),
    ]);

    assert_both_delete(&ns, &root, "-k overlay", &["a", "test-a"], &["test-a"]);
    for arguments in ["-k broken", "-k overlay -R", "-k overlay -f overlay/a.yaml"] {
        assert_both_delete(&ns, &root, arguments, &["a", "test-a"], &[]);
    }
    delete(&ns, &root, "-k broken").fails(1, "absent.yaml");
    delete(&ns, &root, "-k overlay").env("PATH", scratch_dir()).fails(1, "-k needs kubectl");
}

#[test]
fn what_is_missing_can_be_ignored() {
    let ns = shared().namespace("missing");
    let root = folder(&[("app.yaml", &format!("{}---\n{}", config_map("absent"), config_map("a")))]);

    assert_both_delete(&ns, &root, "--ignore-not-found -f app.yaml", &["a"], &["a"]);
    assert!(delete(&ns, &root, "-f app.yaml").ok().contains("ConfigMap/absent was not found"));
    for (flag, code) in
        [("--ignore-not-found", 0), ("--ignore-not-found=true", 0), ("--ignore-not-found=false", 1), ("", 1)]
    {
        let arguments = format!("{flag} namespace {ns}-absent");
        for run in [ns.kubectl(format!("delete {arguments}")), delete(&ns, &root, &arguments)] {
            let output = run.output();
            assert_eq!(output.code, Some(code), "{output}");
        }
    }
}

#[test]
fn check_reads_subfolders_and_is_strict_about_rules_alone() {
    let rule =
        "apiVersion: orderly.dev/v1alpha1\nkind: OwnershipRule\nmetadata: {name: a, labels: {commit: 1234e567}}\n";
    let rule = format!("{rule}spec: {}\n", super::widget_rule());
    let careless = format!("{HEAD}metadata: {{name: a, name: b}}\n");
    let root = folder(&[("rules/team/a.YAML", &format!("{careless}---\n{rule}"))]);
    assert!(orderly("check rules").dir(root).ok().contains("OwnershipRule/a: ok"));

    let as_json = yaml(&rule.replace("1234e567", "b")).to_string();
    for (file, problem) in [
        (rule.replace("{name: a,", "{name: a, name: b,").into_bytes(), "metadata.name: is a duplicate key"),
        (as_json.replace(r#""match":"#, r#""match":{},"match":"#).into_bytes(), "spec.match: is a duplicate key"),
        (format!("{rule}{careless}").into_bytes(), "kind: is a duplicate key"),
        (
            format!("kind: List\nitems: [{as_json}]\nitems: [{}]", yaml(&config_map("a"))).into_bytes(),
            "items: is a duplicate",
        ),
        (format!("{rule}items: []").into_bytes(), "items: unknown field"),
        ([rule.as_bytes(), b"status: {note: caf\xe9}"].concat(), "is not UTF-8"),
    ] {
        orderly("check -").stdin(file).fails(1, problem);
    }
}
