//! Orderly is a Kubernetes admission webhook server that makes deletion finish the job.
//!
//! It is a program, and this library only lets it be started from another binary. The code is cut by
//! feature, and imports point only down this list. `docs/architecture.md` is the guide to it.
//!
//! | Module | Job |
//! |---|---|
//! | `cli` | the command line, and the commands that belong to no feature |
//! | `server` | wiring: listeners, certificates, the admin port, shutdown |
//! | `ownership`, `teardown` | the two features, each with its pure decisions in `decide` |
//! | `admission`, `cmdutil` | what all webhooks share, and what all commands share |
//! | `runtime` | supervised tasks, the work queue, leader election, metrics |
//! | `relations` | pure: what an object names, needs and owns |
//! | `k8s` | the client of the API server |
//! | `api` | Kubernetes objects as data, and every label and annotation key |
//! | `util` | text, durations and field paths |

mod admission;
mod api;
mod audit;
mod cli;
mod cmdutil;
mod commands;
mod drain;
mod holds;
mod inventory;
mod k8s;
mod ownership;
mod relations;
mod runtime;
mod server;

mod util;

/// Runs the `orderly` command with this process's arguments.
#[must_use]
pub fn run() -> std::process::ExitCode {
    cli::run()
}
