//! Orderly is a Kubernetes admission webhook server that makes deletion finish the job.
//!
//! It is a program, and this library only lets it be started from another binary. `docs/architecture.md` is the
//! guide to the code.

mod admission;
mod api;
mod audit;
mod cli;
mod commands;
mod drain;
mod holds;
mod inventory;
mod k8s;
mod ownership;
mod relations;
mod runtime;
mod server;
#[cfg(test)]
mod sim;

mod util;

/// Runs the `orderly` command with this process's arguments.
#[must_use]
pub fn run() -> std::process::ExitCode {
    cli::run()
}
