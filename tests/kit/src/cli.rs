//! kubectl, Helm and `orderly`, run as a user would run them.

use std::{
    env,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use crate::{api::Api, process::Run, sandbox::scratch_dir, tools::Tool};

/// The `orderly` under test.
pub fn executable() -> &'static Path {
    static PATH: LazyLock<PathBuf> =
        LazyLock::new(|| env::var_os("ORDERLY_TEST_EXECUTABLE").map_or_else(built_executable, PathBuf::from));
    &PATH
}

/// Cargo puts a test or a benchmark in `target/PROFILE/deps`, and the binary in `target/PROFILE`.
fn built_executable() -> PathBuf {
    let current = env::current_exe().unwrap();
    let folder = current.parent().unwrap();
    if folder.ends_with("examples") {
        // Cargo builds no binary for an example, so the demo acts as Orderly under that name.
        let link = scratch_dir().join("orderly");
        symlink(&current, &link).unwrap();
        return link;
    }
    let built = folder.with_file_name("orderly");
    assert!(built.is_file(), "{} does not exist: set ORDERLY_TEST_EXECUTABLE", built.display());
    built
}

/// `orderly` with no cluster. Arguments are split at white space, except between single quotes.
pub fn orderly(line: impl AsRef<str>) -> Run {
    Run::new(executable()).isolated().line(line)
}

/// A tool with no cluster, installed first if need be.
pub fn tool(tool: Tool, line: impl AsRef<str>) -> Run {
    // With no kubeconfig, kubectl and Helm would try whatever listens on port 8080.
    let run = Run::new(tool.path()).isolated().env("KUBERNETES_MASTER", "http://127.0.0.1:0");
    run.line(line)
}

/// Each runs as this identity, in this namespace.
impl Api {
    pub fn kubectl(&self, line: impl AsRef<str>) -> Run {
        tool(Tool::Kubectl, line).env("KUBECONFIG", self.kubeconfig())
    }

    pub fn helm(&self, line: impl AsRef<str>) -> Run {
        tool(Tool::Helm, line).env("KUBECONFIG", self.kubeconfig())
    }

    pub fn orderly(&self, line: impl AsRef<str>) -> Run {
        orderly(line).env("KUBECONFIG", self.kubeconfig())
    }

    /// Its standard output is all that the terminal is sent. A shell reads the line.
    pub fn orderly_on_a_terminal(&self, line: &str) -> Run {
        let command = format!("stty cols 200; \"$ORDERLY\" {line}");
        let arguments = match env::consts::OS {
            "linux" => ["-q", "-c", &command, "/dev/null"].to_vec(),
            _ => ["-q", "/dev/null", "sh", "-c", &command].to_vec(),
        };
        let terminal = Run::new("script").isolated().args(arguments).env("TERM", "xterm");
        terminal.env("ORDERLY", executable()).env("KUBECONFIG", self.kubeconfig())
    }
}
