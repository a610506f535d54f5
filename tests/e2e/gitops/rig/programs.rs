//! The folder with the controllers and their CRDs.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use crate::support::*;

const VARIABLE: &str = "ORDERLY_TEST_CONTROLLERS";
const IN_FOLDER: [&str; 6] = [
    "source-controller",
    "kustomize-controller",
    "helm-controller",
    "argocd",
    "git-verify-wrapper.sh",
    "vault-config-operator",
];
const ON_PATH: [&str; 2] = ["git", "redis-server"];
/// The kinds that the cases use. A controller may need more of its group.
const CRDS: [&str; 11] = [
    "gitrepositories.source.toolkit.fluxcd.io",
    "helmcharts.source.toolkit.fluxcd.io",
    "kustomizations.kustomize.toolkit.fluxcd.io",
    "helmreleases.helm.toolkit.fluxcd.io",
    "applications.argoproj.io",
    "appprojects.argoproj.io",
    "authenginemounts.redhatcop.redhat.io",
    "kubernetesauthengineroles.redhatcop.redhat.io",
    "policies.redhatcop.redhat.io",
    "randomsecrets.redhatcop.redhat.io",
    "secretenginemounts.redhatcop.redhat.io",
];

pub struct Folder {
    bin: PathBuf,
    crds: Vec<Value>,
}

fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

impl Folder {
    /// The error lists all that is missing.
    fn read(root: Option<PathBuf>) -> Result<Self, String> {
        let files = root.iter().flat_map(|root| fs::read_dir(root.join("crds"))).flatten();
        let crds: Vec<Value> =
            files.flat_map(|file| fs::read_to_string(file.unwrap().path()).unwrap().documents()).collect();
        let has = |name: &&str| root.as_ref().is_some_and(|root| root.join("bin").join(name).is_file());
        let is_on_path = |name: &&str| search_path().iter().any(|folder| folder.join(name).is_file());
        let is_defined = |name: &&str| crds.iter().any(|crd| crd.name() == *name);

        let mut missing = Vec::new();
        missing.extend(IN_FOLDER.into_iter().filter(|name| !has(name)).map(|name| format!("bin/{name}")));
        missing.extend(CRDS.into_iter().filter(|name| !is_defined(name)).map(|name| format!("in crds/, {name}")));
        missing.extend(ON_PATH.into_iter().filter(|name| !is_on_path(name)).map(|name| format!("on PATH, {name}")));
        match root {
            Some(root) if missing.is_empty() => Ok(Self { bin: root.canonicalize().unwrap().join("bin"), crds }),
            _ => Err(format!(
                "{VARIABLE} must name a folder with the controllers and their CRDs. It is {}. Missing:\n  {}",
                root.map_or("not set".to_owned(), |root| root.display().to_string()),
                missing.join("\n  ")
            )),
        }
    }

    /// The CRDs whose API groups end in one of these.
    pub fn crds(&self, domains: &[&str]) -> Vec<Value> {
        let is_wanted = |crd: &&Value| domains.iter().any(|domain| crd.text("/spec/group").ends_with(domain));
        self.crds.iter().filter(is_wanted).cloned().collect()
    }

    /// A program of the folder, which finds the others on its `PATH`.
    pub fn run(&self, name: &str) -> Run {
        let path = env::join_paths([self.bin.clone()].into_iter().chain(search_path())).unwrap();
        Run::new(self.bin.join(name)).isolated().env("PATH", path).env("TMPDIR", scratch_dir())
    }
}

pub fn require() -> &'static Folder {
    static FOLDER: LazyLock<Result<Folder, String>> =
        LazyLock::new(|| Folder::read(env::var_os(VARIABLE).map(PathBuf::from)));
    FOLDER.as_ref().unwrap_or_else(|missing| panic!("{missing}"))
}
