//! Runs a kubeconfig's exec plugin. kube would run it three times for each client, and quote its output in errors.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct ExecCredential {
    status: Issued,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issued {
    pub token: Option<String>,
    /// In PEM, as is the key.
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<Timestamp>,
}

pub fn run(plugin: &ExecConfig) -> Result<Issued> {
    let program = plugin.command.as_deref().context("the kubeconfig's exec plugin has no command")?;
    let is_interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    ensure!(
        is_interactive || plugin.interactive_mode != Some(ExecInteractiveMode::Always),
        "the exec plugin {program} needs a terminal on standard input"
    );
    let spec = match &plugin.cluster {
        Some(cluster) => json!({"interactive": is_interactive, "cluster": cluster}),
        None => json!({"interactive": is_interactive}),
    };
    let request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});
    let output = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(plugin.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value"))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| {
            let hint = plugin.install_hint.as_ref().map(|hint| format!(". {}", hint.trim())).unwrap_or_default();
            anyhow!("cannot run the exec plugin {program}: {error}{hint}")
        })?;
    ensure!(output.status.success(), "the exec plugin {program} failed ({})", output.status);
    let ExecCredential { status: mut issued } = serde_saphyr::from_slice(&output.stdout)
        .map_err(|_| anyhow!("the exec plugin {program} did not print an ExecCredential with a status"))?;
    for field in [&mut issued.token, &mut issued.client_certificate_data, &mut issued.client_key_data] {
        field.take_if(|text| text.is_empty());
    }
    ensure!(
        issued.token.is_some() || (issued.client_certificate_data.is_some() && issued.client_key_data.is_some()),
        "the exec plugin {program} gave neither a token nor a certificate with its key"
    );
    Ok(issued)
}
