//! Finding the programs that tests run, and installing those that are missing.

mod download;
mod environment;
mod install;
mod packages;

use std::{collections::BTreeMap, path::PathBuf};

use parking_lot::Mutex;

pub use self::{
    download::Download,
    environment::Environment,
    install::Sources,
    packages::{Package, Program},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Etcd,
    ApiServer,
    ControllerManager,
    Kubectl,
    Helm,
    Vault,
    Kustomize,
    Opa,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
            Self::Vault => "vault",
            Self::Kustomize => "kustomize",
            Self::Opa => "opa",
        }
    }

    /// Where it is, once installed. The error says what to install.
    pub fn locate(self) -> Result<PathBuf, String> {
        // Failures are kept too, so that a hundred tests do not each try again.
        static FOUND: Mutex<BTreeMap<&str, Result<PathBuf, String>>> = Mutex::new(BTreeMap::new());
        let mut found = FOUND.lock();
        if !found.contains_key(self.name()) {
            let package = Package::of(self)?;
            let paths = Sources::from_env().provide(&package).map_err(|error| format!("{error:#}"));
            for (index, program) in package.programs.iter().enumerate() {
                found.insert(program.name, paths.clone().map(|mut paths| paths.swap_remove(index)));
            }
        }
        found[self.name()].clone()
    }

    pub fn path(self) -> PathBuf {
        self.locate().unwrap_or_else(|error| panic!("{error}"))
    }
}
