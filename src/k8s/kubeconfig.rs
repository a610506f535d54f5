//! Finds and reads kubeconfigs as kubectl does.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Map, Value};

use crate::api::error::Error;
use crate::util::text;

const PATH_FIELDS: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];
const BASE64_FIELDS: [&str; 3] = ["certificate-authority-data", "client-certificate-data", "client-key-data"];

/// What `--kubeconfig` and `--context` say.
#[derive(Clone)]
pub struct Choice {
    pub file: Option<PathBuf>,
    pub context: Option<String>,
}

impl Choice {
    /// With no kubeconfig named or found, that of the Pod.
    pub async fn load(&self) -> Result<kube::Config> {
        let unusable = |cause: &str| {
            let cause = text::excerpt(cause, 500);
            Error::Unreachable(format!("no usable kubeconfig ({cause}); set KUBECONFIG or pass --kubeconfig"))
        };
        let is_named = self.file.is_some() || self.context.is_some() || !listed().is_empty();
        match self.merged().map_err(|error| unusable(&format!("{error:#}")))? {
            Some(merged) => {
                let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
                let name = self.context.as_ref().or(merged.current_context.as_ref());
                let context =
                    merged.contexts.iter().find(|it| Some(&it.name) == name).and_then(|it| it.context.as_ref());
                let has_namespace = context.is_some_and(|it| it.namespace.as_ref().is_some_and(|it| !it.is_empty()));
                let config = kube::Config::from_custom_kubeconfig(merged, &options).await;
                let mut config = config.context("cannot use the kubeconfig")?;
                // In a Pod, kubectl takes the Pod's namespace if the context names none.
                if let (false, Ok(pod)) = (has_namespace, kube::Config::incluster()) {
                    config.default_namespace = std::env::var("POD_NAMESPACE").unwrap_or(pod.default_namespace);
                }
                Ok(config)
            }
            None if !is_named && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
                Ok(kube::Config::incluster()?)
            }
            None => {
                let paths: Vec<_> = self.paths().iter().map(|path| path.display().to_string()).collect();
                Err(unusable(&format!("there is no file {}", paths.join(" or "))).into())
            }
        }
    }

    /// The first file to set something wins. None if no file exists.
    pub fn merged(&self) -> Result<Option<Kubeconfig>> {
        let mut merged: Option<Kubeconfig> = None;
        for path in self.paths() {
            let next = match std::fs::read(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                bytes => bytes.map_err(anyhow::Error::from).and_then(|bytes| parse(&bytes, &path)),
            };
            merged = Some(merged.unwrap_or_default().merge(next.with_context(|| path.display().to_string())?)?);
        }
        Ok(merged)
    }

    fn paths(&self) -> Vec<PathBuf> {
        match (&self.file, listed()) {
            (Some(file), _) => vec![file.clone()],
            (None, listed) if !listed.is_empty() => listed,
            (None, _) => std::env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect(),
        }
    }
}

fn listed() -> Vec<PathBuf> {
    let variable = std::env::var_os("KUBECONFIG").unwrap_or_default();
    std::env::split_paths(&variable).filter(|path| !path.as_os_str().is_empty()).collect()
}

/// No error quotes the file, which holds credentials.
fn parse(mut bytes: &[u8], path: &Path) -> Result<Kubeconfig> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        emit_comments: false,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
    };
    let documents = serde_saphyr::read_with_options(&mut bytes, options).map(|document| {
        let mut document: Map<String, Value> = document
            .map_err(|error| anyhow!("not valid at line {}", error.location().map_or(1, |location| location.line())))?;
        drop_empty(&mut document);
        for (list, key) in [("clusters", "cluster"), ("users", "user"), ("contexts", "context")] {
            let entries = document.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            for fields in entries.filter_map(|entry| entry.get_mut(key)?.as_object_mut()) {
                normalize(fields, path.parent().unwrap_or(path));
            }
        }
        serde_path_to_error::deserialize(Value::Object(document))
            .map_err(|error| anyhow!("{} is not what a kubeconfig has there", error.path()))
    });
    documents.collect::<Result<Vec<_>>>()?.into_iter().try_fold(Kubeconfig::default(), |all, next| Ok(all.merge(next)?))
}

/// To kubectl, an empty string is no value. kube requires a context's `cluster` all the same.
fn drop_empty(fields: &mut Map<String, Value>) {
    fields.retain(|key, value| key == "cluster" || value != "");
}

/// Spells the fields of a cluster, a user or a context as kube needs them.
fn normalize(fields: &mut Map<String, Value>, folder: &Path) {
    drop_empty(fields);
    let resolve = |path: &mut String| *path = folder.join(&*path).display().to_string();
    for (key, value) in fields {
        match value {
            Value::String(path) if PATH_FIELDS.contains(&key.as_str()) => resolve(path),
            Value::String(data) if BASE64_FIELDS.contains(&key.as_str()) => data.retain(|it| !it.is_ascii_whitespace()),
            Value::Object(exec) if key == "exec" => match exec.get_mut("command") {
                // A bare name is looked up in PATH.
                Some(Value::String(command)) if command.contains(std::path::MAIN_SEPARATOR) => resolve(command),
                _ => {}
            },
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fields_mean_what_they_do_to_kubectl() {
        for (user, wanted) in [
            ("{token: '', tokenFile: token}", json!({"tokenFile": "/home/token"})),
            ("{token: a, token: b}", json!({"token": "b"})),
            ("{client-key: /key, client-key-data: ''}", json!({"client-key": "/key"})),
            (r#"{client-key-data: "YW\r\nJj\n"}"#, json!({"client-key-data": "YWJj"})),
            (
                "{exec: {command: bin/login}}",
                json!({"exec": {"command": "/home/bin/login", "provideClusterInfo": false}}),
            ),
            (
                "{exec: {command: aws, args: ['']}}",
                json!({"exec": {"command": "aws", "args": [""], "provideClusterInfo": false}}),
            ),
        ] {
            let file = format!("users: [{{name: a, user: {user}}}]\ncontexts: [{{name: b, context: {{cluster: ''}}}}]");
            let parsed = parse(file.as_bytes(), Path::new("/home/config")).unwrap();
            assert_eq!(json!(parsed.auth_infos[0].auth_info), wanted, "{user}");
        }
    }

    #[test]
    fn a_refusal_names_the_place_and_quotes_nothing() {
        for (file, place) in [
            ("kind: Config\nusers: 'hunter2", "line 2"),
            ("hunter2", "line 1"),
            ("users: [{name: a, user: hunter2}]", "users[0].user"),
        ] {
            let error = format!("{:#}", parse(file.as_bytes(), Path::new("config")).unwrap_err());
            assert!(error.contains(place) && !error.contains("hunter2"), "{error}");
        }
    }
}
