//! What all commands share: help, completions, exit codes and colour.

use std::{env, os::unix::fs::symlink};

use crate::support::*;

fn commands() -> Vec<String> {
    let help = orderly("--help").ok();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let names: Vec<_> = names.filter(|name| *name != "help").map(str::to_owned).collect();
    assert!(names.len() > 10, "{help}");
    names
}

#[test]
fn it_is_a_kubectl_plugin() {
    let plugins = scratch_dir();
    symlink(executable(), plugins.join("kubectl-orderly")).unwrap();
    let ns = shared().namespace("plugin");
    ns.finalized("widget/planned");
    let kubectl = |line: &str| ns.kubectl(line).env("PATH", &plugins);

    assert!(kubectl("orderly plan --help").ok().contains("Usage: kubectl orderly plan"));
    assert!(kubectl(&format!("orderly plan {ns}")).ok().contains("planned"));
    kubectl("orderly plan").fails(2, "<NAMESPACE|TYPE/NAME>");
}

#[test]
fn completions_know_every_command() {
    let commands = commands();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = orderly(format!("completions {shell}")).ok();
        assert!(commands.iter().all(|command| script.contains(command)), "{shell}");
    }
    let script = scratch_file("orderly.bash", orderly("completions bash").ok());
    let complete =
        r#". "$1"; COMP_WORDS=(orderly aud) COMP_CWORD=1; _orderly orderly aud orderly; echo "${COMPREPLY[@]}""#;
    assert_eq!(Run::new("bash").args(["-c", complete, "bash", &script]).ok(), "audit\n");
}

#[test]
fn every_command_has_examples_that_parse() {
    for command in commands() {
        let help = orderly(format!("{command} --help")).ok();
        let (_, examples) = help.split_once("Examples:\n").unwrap_or_else(|| panic!("no examples: {help}"));
        for example in examples.lines() {
            let start = example.find(&format!("orderly {command}")).unwrap_or_else(|| panic!("{example}"));
            let arguments = example[start + "orderly".len()..].split(['|', ')', '>']).next().unwrap();
            // With no kubeconfig, each ends before it reaches for a cluster or a port.
            let output = orderly(arguments).dir(scratch_dir()).output();
            assert!(matches!(output.code, Some(0 | 1 | 3)), "{output}");
        }
    }
}

#[track_caller]
fn assert_plain_failure(run: Run, code: i32, text: &str) {
    let output = run.fails(code, text);
    let is_plain = output.stderr.starts_with("error: ") && output.stderr.lines().count() == 1;
    assert!(is_plain && output.stdout.is_empty(), "{output}");
}

#[test]
fn a_failure_is_1_and_bad_usage_is_2() {
    assert_plain_failure(shared().orderly("plan no-such-namespace"), 1, "no-such-namespace");
    let rule =
        "{apiVersion: orderly.dev/v1alpha1, kind: OwnershipRule, metadata: {name: a}, spec: {match: {kinds: []}}}";
    orderly("check -").stdin(rule).fails(1, "spec.match.kinds");

    orderly("plna").fails(2, "plan");
    orderly("plan Not/A/Namespace").fails(2, "NAMESPACE or TYPE/NAME");
    orderly("serve --tls-cert a.crt").fails(2, "--tls-key");
    orderly("serve --url http://127.0.0.1:1").fails(2, "--url");
    assert!(orderly("--help").ok().contains("3  the cluster cannot be reached"));
}

const READERS: [&str; 5] =
    ["audit", "plan default", "status default", "explain secret/a", "release --rule a --dry-run"];

#[test]
fn an_unreachable_cluster_is_3() {
    let closed = Port::claim();
    let kubeconfig = std::fs::read_to_string(shared().kubeconfig()).unwrap();
    let kubeconfig = scratch_file("kubeconfig", kubeconfig.replace(shared().url(), &format!("https://{closed}")));
    for command in READERS.into_iter().chain(["uninstall"]) {
        assert_plain_failure(orderly(command).env("KUBECONFIG", &kubeconfig), 3, "cannot reach the API server");
        assert_plain_failure(orderly(command), 3, "set KUBECONFIG or pass --kubeconfig");
    }
}

#[test]
fn a_missing_right_or_refused_credentials_are_4() {
    for command in READERS {
        assert_plain_failure(shared().as_user("nobody").orderly(command), 4, "A right is missing");
        assert_plain_failure(shared().with_token("expired").orderly(command), 4, "log in again");
    }
}

#[test]
fn no_color_turns_off_the_colours_of_a_terminal() {
    for arguments in ["--help", "plna", "serve --log-format text"] {
        let on_terminal = |no_color: &str| {
            let command = format!("\"$ORDERLY\" {arguments}");
            let script = match env::consts::OS {
                "linux" => ["-q", "-c", &command, "/dev/null"].to_vec(),
                _ => ["-q", "/dev/null", "sh", "-c", &command].to_vec(),
            };
            let run = Run::new("script").isolated().args(script).env("ORDERLY", executable());
            run.env("TERM", "xterm").env("NO_COLOR", no_color).output().stdout
        };
        let (coloured, plain) = (on_terminal(""), on_terminal("1"));
        assert!(coloured.contains("\x1b["), "{arguments}: {coloured}");
        assert!(!plain.is_empty() && !plain.contains('\x1b'), "{arguments}: {plain}");
    }
}
