//! The pinned versions, and how each program is started.

use std::{path::PathBuf, sync::LazyLock};

use crate::support::{tools::Environment, *};

const PYTHON: Environment = Environment {
    program: "python",
    conda: &["python=3.11.17", "pip=26.2.1"],
    requirements: Some(include_str!("requirements.txt")),
};

const OPENTOFU: Environment = Environment {
    program: "tofu",
    conda: &["opentofu=1.11.5", "terraform-provider-kubernetes=3.1.0", "terraform-provider-helm=3.1.2"],
    requirements: None,
};

pub struct Software {
    pub python: PathBuf,
    pub opentofu: PathBuf,
}

/// The folder of each environment.
pub fn installed() -> &'static Software {
    static SOFTWARE: LazyLock<Result<Software, String>> =
        LazyLock::new(|| Ok(Software { python: PYTHON.locate()?, opentofu: OPENTOFU.locate()? }));
    SOFTWARE.as_ref().unwrap_or_else(|error| panic!("{error}"))
}

/// Python, with this identity's kubeconfig.
pub fn python(api: &Api) -> Run {
    let python = Run::new(installed().python.join("bin/python")).isolated();
    python.env("KUBECONFIG", api.kubeconfig()).env("LC_ALL", "C.UTF-8").env("PYTHONUNBUFFERED", "1")
}
