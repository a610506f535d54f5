//! A real control plane, Orderly installed on it from the chart, and the means to drive both.
//!
//! Everything blocks, and panics with an explanation, so a test is a plain `#[test]`:
//!
//! ```ignore
//! use orderly_test_kit::*;
//!
//! #[test]
//! fn a_secret_goes_with_its_widget() {
//!     let ns = shared().namespace("widget");
//!     ns.rule(
//!         "match: {kinds: [{apiVersion: v1, kind: Secret}]}
//!          owners: [{object: {apiVersion: test.orderly.dev/v1, kind: Widget, name: $(name)}}]",
//!     );
//!     ns.finalized("widget/a");
//!     assert_eq!(ns.make("secret/a").owners(), ["Widget/a"]);
//!
//!     let operator = ns.operator("widget", |api, _| api.try_token("default").check());
//!     ns.kubectl(format!("delete namespace {ns}")).ok();
//!     assert_eq!(operator.cleaned(), ["Widget/a"]);
//! }
//! ```
//!
//! | To get | Call |
//! |---|---|
//! | the cluster and the Orderly that most tests share | [`shared`] |
//! | your own, to kill, reconfigure or break | [`private`], or [`Setup`] for flags, values and replicas |
//! | a cluster with no Orderly | [`Cluster::start`] |
//!
//! Each of these, and a [`Namespace`], dereferences to an [`Api`]. Objects are named as kubectl
//! names them (`secret/a`, `policy.redhatcop.redhat.io/a`). A `try_` method returns the [`Reply`];
//! its twin asserts success. A test holds at most one private cluster at a time, or it can deadlock.
//!
//! To show that nothing happens, first wait until the controller has had its turn, with
//! [`Namespace::wait_reconciled`] or a control object. [`consistently`] is for a period that must pass.
//!
//! | Variable | Chooses |
//! |---|---|
//! | `ORDERLY_TEST_BIN` | a folder with etcd, kube-apiserver and the other tools |
//! | `ORDERLY_TEST_KUBERNETES` | `1.30` or `1.34` (default) |
//! | `ORDERLY_TEST_HELM` | `3` or `4` (default) |
//! | `ORDERLY_TEST_EXECUTABLE` | an `orderly` other than the one just built |
//!
//! The logs of every process stay in `target/e2e-logs`; a failing test prints its folder.

#![allow(clippy::unwrap_used, clippy::missing_panics_doc, reason = "a panic is how a test fails")]
#![allow(clippy::missing_errors_doc, reason = "an error is only ever text for a failure message")]
#![allow(clippy::must_use_candidate, clippy::return_self_not_must_use, reason = "most calls also act or assert")]

mod api;
mod balancer;
mod barriers;
pub mod cases;
mod cli;
mod cluster;
mod connection;
mod crds;
mod discovery;
mod fixtures;
mod http;
mod installation;
mod memory;
mod namespace;
mod object;
mod operator;
mod pki;
mod port;
mod process;
mod replica;
mod rules;
mod sandbox;
mod semaphore;
mod server;
pub mod tools;
mod wait;

pub use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub use self::{
    api::Api,
    cli::{executable, orderly, tool},
    cluster::Cluster,
    connection::{Connection, allow_many_connections, request_head},
    crds::crd,
    fixtures::FINALIZER,
    http::{Http, RUNTIME, Reply},
    installation::{Installation, SYSTEM_NAMESPACE, Setup, private, shared},
    memory::Memory,
    namespace::Namespace,
    object::{Manifest, Object, merged, yaml},
    operator::{Background, Operator, repeat},
    pki::{Authority, Identity, certificates, provider},
    port::Port,
    process::{Output, Process, Run, Signal},
    replica::{Replica, review},
    rules::preset,
    sandbox::{repository, scratch_dir, scratch_file, unique},
    semaphore::Semaphore,
    server::{Request, Response, Server},
    tools::Tool,
    wait::{consistently, eventually, eventually_within, secs},
};
