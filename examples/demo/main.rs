//! Plays four real failures on a real control plane, without Orderly and then with it.

#![allow(clippy::unwrap_used)]

mod picture;
mod scenes;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::ExitCode,
    thread,
};

use clap::Parser;
use comfy_table::{Table, presets::UTF8_FULL};
use indicatif::ProgressBar;
use orderly_test_kit as support;

use self::{
    scenes::{Finding, Stage},
    support::{Cluster, Duration, Instant, Setup, Tool, cases::Vault, executable, preset},
};

/// Plays four real failures on a local control plane, without Orderly and then with it.
#[derive(Parser)]
#[command(name = "demo")]
struct Options {
    /// Stay up afterwards, and print a KUBECONFIG and some commands to try
    #[arg(long)]
    keep: bool,
    /// Also draw the result, as SVG
    #[arg(long, value_name = "FILE")]
    picture: Option<PathBuf>,
}

fn main() -> ExitCode {
    // The harness runs this executable again, through a link of that name, as the server.
    if env::args_os().next().is_some_and(|program| Path::new(&program).ends_with("orderly")) {
        return orderly::run();
    }
    let options = Options::parse();
    if let Err(error) =
        [Tool::ApiServer, Tool::Helm, Tool::Vault].map(Tool::locate).into_iter().try_for_each(|path| path.map(drop))
    {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }

    let cluster = step("Starting etcd, kube-apiserver and kube-controller-manager", || Cluster::named("demo"));
    let vault = step("Starting Vault", || Vault::start(&cluster));
    let before = Stage::new(&cluster, &vault, "before");
    let without = step("Playing the cases without Orderly", || before.play(scenes::SHORT_WAIT));
    let installation = step("Installing Orderly from its chart, with three presets", || {
        let installation = Setup::default().install(&cluster);
        for name in ["cert-manager", "helm-hooks", "vault-config-operator"] {
            installation.install(preset(name));
        }
        installation
    });
    let after = Stage::new(&cluster, &vault, "after");
    let with = step("Playing the cases with Orderly", || after.play(scenes::LONG_WAIT));

    let comparisons: [picture::Comparison<'_>; 4] = [
        ("Vault: a namespace is deleted, and its cleanup needs a fresh token", &without.vault, &with.vault),
        ("Cozystack: a Helm release is uninstalled, then installed again", &without.cozystack, &with.cozystack),
        ("ClickHouse: a chart with an operator and its resource is uninstalled", &without.clickhouse, &with.clickhouse),
        (
            "Argo CD: an operator and its resource are deleted at the same instant",
            &without.application,
            &with.application,
        ),
    ];
    for (title, without, with) in comparisons {
        print_comparison(title, without, with);
    }
    if let Some(file) = &options.picture {
        fs::write(file, picture::draw(&comparisons)).unwrap();
    }
    println!("\netcd, Kubernetes, Helm and Vault are real; the operators and Argo CD are stand-ins.");
    println!("Logs: {}", installation.logs().display());

    if options.keep {
        print_suggestions(&cluster, &before, &after);
        // Ctrl-C ends this process, and the harness's watchdog then stops the rest.
        loop {
            thread::park();
        }
    }
    if comparisons.iter().flat_map(|(_, _, with)| *with).all(|finding| finding.good) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn step<T>(title: &'static str, work: impl FnOnce() -> T) -> T {
    let (start, spinner) = (Instant::now(), ProgressBar::new_spinner().with_message(title));
    spinner.enable_steady_tick(Duration::from_millis(100));
    let result = work();
    spinner.finish_and_clear();
    eprintln!("{title} ({:.1} s)", start.elapsed().as_secs_f64());
    result
}

fn print_comparison(title: &str, without: &[Finding], with: &[Finding]) {
    let cell =
        |finding: &Finding| format!("{} {}", if finding.good { '✓' } else { '✗' }, finding.seen.replace('\n', "\n  "));
    let mut table = Table::new();
    table.load_style(UTF8_FULL).set_header(["", "Without Orderly", "With Orderly"]);
    for (without, with) in without.iter().zip(with) {
        table.add_row([without.subject.to_owned(), cell(without), cell(with)]);
    }
    println!("\n{title}\n{table}");
}

fn print_suggestions(cluster: &Cluster, before: &Stage, after: &Stage) {
    let kubectl = Tool::Kubectl.path();
    let [orderly, kubectl] = [executable(), &kubectl].map(|program| program.parent().unwrap().display());
    let (kubeconfig, stuck, release) = (cluster.kubeconfig(), &before.tenant, &after.release);
    println!(
        r#"
The cluster stays up until Ctrl-C. In another terminal:

  export KUBECONFIG="{kubeconfig}"
  export PATH="{orderly}:{kubectl}:$PATH"

  kubectl get ownershiprules,teardowns,releaseteardowns
  orderly explain secret/tenant-talos-ca -n {release}
  orderly doctor
  orderly audit
  orderly status -A
  orderly status {stuck}
  orderly abandon policy.redhatcop.redhat.io/reader -n {stuck} --reason "trying it out""#
    );
}
