//! The command line: arguments, files, dispatch and exit codes.

mod args;
mod check;
mod doctor;
mod documents;
mod files;
#[cfg(test)]
mod fuzz;
mod reference;
#[cfg(test)]
mod stored;
mod syntax;
mod to_delete;
mod uninstall;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use self::args::{Cli, Command, Connection, Offline};
use crate::api::teardown::Action;
use crate::audit::{self, suggest};
use crate::commands::common::output;
use crate::commands::common::target::{BadTarget, Target};
use crate::commands::{abandon, action, delete, explain, plan, release, restore, status};
use crate::k8s::{Cluster, Error};
use crate::util::text;
use crate::{api, server};

const FAILED: u8 = 1;
const USAGE: u8 = 2;
const UNREACHABLE: u8 = 3;
const FORBIDDEN: u8 = 4;
const FOUND: u8 = 5;

pub fn run() -> ExitCode {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_plugin = std::path::Path::new(&program).file_stem().is_some_and(|name| name == "kubectl-orderly");
    let matches = Cli::command().bin_name(if is_plugin { "kubectl orderly" } else { "orderly" }).get_matches();
    let Cli { connection, command } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let is_server = matches!(command, Command::Serve(_));
    let Err(error) = block_on(execute(&connection, command)) else { return ExitCode::SUCCESS };
    let (code, hint) = classify(&error);
    let message = text::printable(&format!("{error:#}{hint}"));
    if is_server {
        tracing::error!("{message}");
    } else {
        eprintln!("error: {message}");
    }
    ExitCode::from(code)
}

fn classify(error: &anyhow::Error) -> (u8, &'static str) {
    match error.chain().find_map(|cause| cause.downcast_ref::<Error>()) {
        Some(Error::Unreachable(_) | Error::TimedOut) => {
            (UNREACHABLE, ". Does kubectl work, with the same --kubeconfig and --context?")
        }
        Some(error) if error.code() == Some(401) => {
            (FORBIDDEN, ". The cluster does not accept your credentials; log in again")
        }
        Some(error) if error.is_forbidden() => (FORBIDDEN, ". A right is missing; ask a cluster administrator for it"),
        _ if error.is::<output::Found>() => (FOUND, ""),
        _ if error.is::<BadTarget>() => (USAGE, ""),
        _ => (FAILED, ""),
    }
}

async fn execute(connection: &Connection, mut command: Command) -> anyhow::Result<()> {
    if let Command::Plan(plan::Args { words, .. }) | Command::Status(status::Args { words, .. }) = &command {
        Target::of_words(words)?;
    }
    read_files(&mut command)?;
    let cluster = Cluster::connect(connection.kubeconfig.as_deref(), connection.context.as_deref());
    let namespace = connection.namespace.as_deref();
    match command {
        Command::Offline(command) => offline(command),
        Command::Serve(mut options) => {
            server::init_logging(&options);
            namespace.unwrap_or(api::keys::DEFAULT_NAMESPACE).clone_into(&mut options.namespace);
            Box::pin(server::run(cluster.await?, *options)).await
        }
        Command::Audit(args) => Box::pin(audit::run(&cluster.await?, namespace, args)).await,
        Command::Suggest(args) => suggest::run(&cluster.await?, namespace, args).await,
        Command::Restore(args) => restore::run(&cluster.await?, namespace, args).await,
        Command::Explain(args) => explain::run(&cluster.await?, namespace, args).await,
        Command::Release(args) => release::run(&cluster.await?, namespace, args).await,
        Command::Plan(args) => Box::pin(plan::run(&cluster.await?, namespace, args)).await,
        Command::Status(args) => status::run(&cluster.await?, namespace, args).await,
        Command::Abandon(args) => abandon::run(&cluster.await?, namespace, args).await,
        Command::HandOver(args) => action::run(&cluster.await?, namespace, Action::HandOver, args).await,
        Command::Cancel(args) => action::run(&cluster.await?, namespace, Action::Cancel, args).await,
        Command::Delete(args) => Box::pin(delete::run(&cluster.await?, namespace, args)).await,
        Command::Doctor(args) => Box::pin(doctor::run(&cluster.await?, namespace, args)).await,
        Command::Uninstall(args) => uninstall::run(&cluster.await?, namespace, args).await,
    }
}

/// Before any connection, so that a bad file is reported even with no cluster.
fn read_files(command: &mut Command) -> anyhow::Result<()> {
    match command {
        Command::Audit(audit::Args { rules, .. })
        | Command::Suggest(suggest::Args { rules, .. })
        | Command::Explain(explain::Args { rules, .. }) => rules.given = check::rules(&rules.rules)?,
        Command::Delete(delete::Args { files, .. }) | Command::Plan(plan::Args { files, .. }) => {
            files.given = to_delete::objects(files)?;
        }
        _ => {}
    }
    Ok(())
}

fn offline(command: Offline) -> anyhow::Result<()> {
    match command {
        Offline::Crds => {
            api::crds::all().iter().try_for_each(|crd| output::print(&format!("---\n{}", output::yaml(&crd.manifest)?)))
        }
        Offline::Check(args) => check::run(&args),
        Offline::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "orderly", &mut script);
            output::print(&String::from_utf8_lossy(&script))
        }
        Offline::Reference { page } => output::print(&reference::page(page, Cli::command())),
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
