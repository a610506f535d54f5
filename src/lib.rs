//! Orderly is a Kubernetes admission webhook server that makes deletion finish the job.
//!
//! It is a program, and this library only lets it be started from another binary. Data flows one
//! way (read, decide, write), and imports point only down this list:
//!
//! | Module | Job |
//! |---|---|
//! | `cli` | the commands, and how their results are shown |
//! | `server` | wiring: TLS, certificates, the Lease, the admin port, shutdown |
//! | `webhook`, `controller` | what every replica answers, and what the leader does |
//! | `cluster` | all outside I/O |
//! | `metrics` | what is exported |
//! | `decide` | every decision, as a pure function of data and a given time |
//! | `api` | what is stored |

mod api;
mod cli;
mod cluster;
mod controller;
mod decide;
mod metrics;
mod server;
mod webhook;

/// Runs the `orderly` command with this process's arguments.
#[must_use]
pub fn run() -> std::process::ExitCode {
    cli::run()
}
