//! How Orderly is installed, according to its Deployment.

use clap::Parser;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::PodSpec;

use super::{Finding, ok, warning};
use crate::api::{Resource, keys};
use crate::cli::args::{Cli, Command};
use crate::k8s::{Cluster, Result};
use crate::server::options::Options;

pub struct Installation<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    deployment: Result<Option<Deployment>>,
    /// The server's flags. None if there is no Deployment, or if it has flags that this command does not know.
    pub options: Option<Box<Options>>,
}

impl<'a> Installation<'a> {
    pub async fn read(cluster: &'a Cluster, namespace: &'a str) -> Self {
        let deployments = Resource::new("apps/v1", "Deployment", "deployments", true);
        let deployment = cluster.get(deployments.at(namespace, keys::ORDERLY)).await;
        let mut installation = Self { cluster, namespace, deployment, options: None };
        let args = installation.pod().and_then(|pod| pod.containers.first()?.args.clone()).unwrap_or_default();
        if let Ok(Cli { command: Command::Serve(options), .. }) =
            Cli::try_parse_from([vec![String::new()], args].concat())
        {
            installation.options = Some(options);
        }
        installation
    }

    fn deployment(&self) -> Option<&Deployment> {
        self.deployment.as_ref().ok()?.as_ref()
    }

    pub fn pod(&self) -> Option<&PodSpec> {
        self.deployment()?.spec.as_ref()?.template.spec.as_ref()
    }

    pub fn is_read_only(&self) -> bool {
        self.options.as_ref().is_some_and(|options| options.read_only)
    }

    pub fn drains(&self) -> bool {
        self.options.as_ref().is_some_and(|options| options.teardown_mode().drains())
    }

    pub fn has_ready_replicas(&self) -> bool {
        self.deployment().and_then(|deployment| deployment.status.as_ref()?.ready_replicas) > Some(0)
    }

    pub fn look_at_pods(&self) -> String {
        format!("kubectl -n {0} get pods; kubectl -n {0} logs deployment/orderly", self.namespace)
    }

    pub fn version(&self) -> Result<Finding> {
        let Some(deployment) = self.deployment.as_ref().map_err(Clone::clone)? else {
            let message = format!("namespace {} has no Deployment called orderly", self.namespace);
            return Ok(warning(message, "If Orderly runs in another namespace, give that with -n"));
        };
        let own = env!("CARGO_PKG_VERSION");
        let version = deployment.metadata.labels.as_ref().and_then(|labels| labels.get("app.kubernetes.io/version"));
        Ok(match (version.map_or("unknown", String::as_str), &self.options) {
            (version, Some(options)) if version == own => {
                let trial = if options.read_only { ", read-only" } else { "" };
                let mode = clap::ValueEnum::to_possible_value(&options.teardown_mode()).unwrap_or_default();
                ok(format!("{version}, with teardown {}{trial}", mode.get_name()))
            }
            (version, _) => warning(
                format!("the server's version is {version}, and this command's {own}, or their flags differ"),
                "Use the command of the server's own release: this one may misjudge it",
            ),
        })
    }
}
