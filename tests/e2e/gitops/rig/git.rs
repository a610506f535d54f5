//! Git repositories, served on loopback. Flux needs the smart protocol, so `git http-backend` answers.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

pub struct Git {
    root: PathBuf,
    server: Server,
}

impl Git {
    pub fn start() -> Self {
        let root = scratch_dir();
        let served = root.clone();
        Self { root, server: Server::http(move |request| backend(&served, request)) }
    }

    pub fn url(&self, repository: &str) -> String {
        format!("{}/{repository}", self.server.url)
    }

    /// Makes this folder the content of the branch `main`, and returns the commit.
    pub fn commit_folder(&self, repository: &str, folder: impl AsRef<Path>) -> String {
        let path = self.root.join(repository);
        if !path.exists() {
            Run::new("git").isolated().line("init --bare --initial-branch=main").arg(&path).ok();
        }
        let git = || Run::new("git").isolated().dir(&folder).env("GIT_DIR", &path).env("GIT_WORK_TREE", ".");
        git().line("add --all").ok();
        git().line("-c user.name=test -c user.email=test@example.invalid commit --message=change").ok();
        git().line("rev-parse HEAD").ok().trim().to_owned()
    }

    /// The same for one file with these objects.
    pub fn commit(&self, repository: &str, objects: &[Value]) -> String {
        let (folder, documents) = (scratch_dir(), objects.iter().map(Value::to_string).collect::<Vec<_>>());
        fs::write(folder.join("all.yaml"), format!("---\n{}\n", documents.join("\n---\n"))).unwrap();
        self.commit_folder(repository, folder)
    }
}

/// One CGI call. Not a `Run`, whose output is text.
fn backend(root: &Path, request: &Request) -> Response {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let output = Command::new("git")
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("GIT_PROTOCOL", request.header("git-protocol")),
            ("REQUEST_METHOD", &request.method),
            ("PATH_INFO", path),
            ("QUERY_STRING", query),
            ("CONTENT_TYPE", request.header("content-type")),
            ("HTTP_CONTENT_ENCODING", request.header("content-encoding")),
        ])
        .stdin(File::open(scratch_file("body", &request.body)).unwrap())
        .output()
        .unwrap()
        .stdout;
    let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").expect("CGI headers");
    let head = String::from_utf8_lossy(&output[..end]);
    let header = |name: &str| head.lines().find_map(|line| line.strip_prefix(name));
    let code = header("Status: ").map_or(200, |status| status[..3].parse().unwrap());
    Response::new(code, &output[end + 4..]).header("content-type", header("Content-Type: ").unwrap_or("text/plain"))
}
