//! The command line. The CLI reference is generated from it.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use super::{check, doctor, reference, uninstall};
use crate::audit::{self, suggest};
use crate::commands::common::target;
use crate::commands::{abandon, action, delete, explain, plan, release, restore, status};
use crate::server::options::Options;

const EXIT_CODES: &str = "Exit codes:
  0  done
  1  failed, or check or doctor found a problem
  2  the command line is wrong
  3  the cluster cannot be reached
  4  a right is missing, or the credentials are refused
  5  audit or plan found what --fail-on names";

/// Makes deletion in Kubernetes finish the job: owners for generated objects, and an ordered drain for namespaces and Helm releases
#[derive(Parser)]
#[command(name = "orderly", version, after_help = EXIT_CODES, max_term_width = 100)]
pub struct Cli {
    #[command(flatten)]
    pub connection: Connection,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig to use, instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace of the objects. For serve, doctor and uninstall, Orderly's own (default orderly-system)
    #[arg(short, long, global = true, value_name = "NS", value_parser = target::namespace_name)]
    pub namespace: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the webhook server and its controllers
    #[command(after_help = "Examples:
  orderly serve --teardown=opt-in
  orderly serve --listen 127.0.0.1:8443 --url https://127.0.0.1:8443 --log-format text")]
    Serve(Box<Options>),
    /// Find what uninstalls left, stuck deletions and likely leaks, and say what the rules would do. Read-only; needs no rule and no server
    #[command(after_help = "Examples:
  orderly audit
  orderly audit -o html > audit.html
  orderly audit --fail-on broken,stuck
  orderly audit dead-webhooks -o yaml | orderly delete -f -
  orderly audit --rules rules.yaml")]
    Audit(audit::Args),
    /// Name presets, or write rules in Report mode, for the ownerless objects that have none. Read-only
    #[command(after_help = "Examples:
  orderly suggest > rules.yaml
  orderly suggest pipelinerun-secrets -n ci")]
    Suggest(suggest::Args),
    /// Say which rule applies to an object, who owns it, when it will go, and what would go with it. Read-only
    #[command(after_help = "Examples:
  orderly explain secret/web-tls -n shop
  orderly explain job/migrate --rules my-rule.yaml")]
    Explain(explain::Args),
    /// Undo the references of a rule that is deleted or in Report mode
    #[command(after_help = "Examples:
  orderly release --rule cert-manager --dry-run
  orderly release --rule cert-manager")]
    Release(release::Args),
    /// List the copies that collect.saveFor has saved, or put objects back from them
    #[command(after_help = "Examples:
  orderly restore
  orderly restore secret/web-tls -n shop
  orderly restore --rule cert-manager --yes")]
    Restore(restore::Args),
    /// Show what a deletion would destroy, strand and leave, and in which order. Read-only; needs no server
    #[command(after_help = "Examples:
  orderly plan shop
  orderly plan crd/certificates.cert-manager.io
  orderly plan deployment/operator -n operators --fail-on stranded,data
  helm template my-chart | orderly plan -f -
  orderly plan --release db -n shop")]
    Plan(plan::Args),
    /// Show how far a deletion has come and what blocks it, even with no server installed
    #[command(after_help = "Examples:
  orderly status -A
  orderly status shop --watch
  orderly status --release db -n shop
  orderly status kafkatopic/orders -n shop")]
    Status(status::Args),
    /// Give up on cleanup that cannot finish, on the record
    #[command(after_help = "Examples:
  orderly abandon shop --reason 'the cloud account is closed'
  orderly abandon shop --object kafkatopic/orders --reason 'the broker is gone' --yes
  orderly abandon --release db -n shop --reason 'the disks are gone'
  orderly abandon secret/datastore -n shop --finalizer example.com/hold --reason 'no operator'")]
    Abandon(abandon::Args),
    /// Stop waiting: let a draining namespace go Terminating now, or let Helm go on
    #[command(after_help = "Examples:
  orderly hand-over shop --reason 'nothing left needs credentials'
  orderly hand-over --release db -n shop")]
    HandOver(action::Args),
    /// Stop a drain. What it has deleted stays deleted
    #[command(after_help = "Examples:
  orderly cancel shop --reason 'wrong namespace'")]
    Cancel(action::Args),
    /// Delete a namespace or a file's objects in order, with your own rights. Needs no server
    #[command(after_help = "Examples:
  orderly delete namespace shop
  orderly delete -f app.yaml --dry-run
  orderly delete -R -f manifests/
  orderly delete -k overlay --ignore-not-found
  helm template my-chart | orderly delete -f - --yes")]
    Delete(delete::Args),
    /// Say whether the installation works, and what to do if not. Changes nothing
    #[command(after_help = "Examples:
  orderly doctor
  orderly doctor -n platform -o json")]
    Doctor(doctor::Args),
    /// Remove the webhook configurations and Orderly's owner references, and the labels of drains and holds. Needs no server
    #[command(after_help = "Examples:
  kubectl -n orderly-system scale deployment/orderly --replicas=0 && orderly uninstall")]
    Uninstall(uninstall::Args),
    #[command(flatten)]
    Offline(Offline),
}

/// The commands that need no cluster.
#[derive(Subcommand)]
pub enum Offline {
    /// Validate rules and policies, with no cluster
    #[command(after_help = "Examples:
  orderly check rules/
  helm template my-chart | orderly check -")]
    Check(check::Args),
    /// Print the CRDs
    #[command(after_help = "Examples:
  orderly crds | kubectl apply --server-side -f -")]
    Crds,
    /// Print a shell completion script
    #[command(after_help = "Examples:
  source <(orderly completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print a page of the reference, as Markdown
    #[command(hide = true)]
    Reference { page: reference::Page },
}
