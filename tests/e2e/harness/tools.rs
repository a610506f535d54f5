//! Where the tools come from.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    thread,
};

use crate::support::{
    tools::{Download, Package, Program, Sources},
    *,
};

const PROGRAM: &str = "#!/bin/sh\necho v1.34.3\n";

/// `server` is published in an archive with a list of checksums, `client` bare with its own.
fn package(site: &str) -> Package {
    let program = |name, download| Program { name, version_args: "version", series: "1.34", download };
    Package {
        name: "example-1.34.3".into(),
        conda: vec!["example=1.34.3".into()],
        programs: vec![
            program("server", Download::new(site, "server.tar.gz", "SHA256SUMS").member("dist/server")),
            program("client", Download::new(site, "client", "client.sha256")),
        ],
        chosen: false,
    }
}

fn release_site(client: &'static str) -> Server {
    let dir = scratch_dir();
    fs::create_dir(dir.join("dist")).unwrap();
    fs::write(dir.join("dist/server"), PROGRAM).unwrap();
    Run::new("tar").line("-czf server.tar.gz dist").dir(&dir).ok();
    let archive = fs::read(dir.join("server.tar.gz")).unwrap();
    let sums = format!("{}  other.tar.gz\n{}  server.tar.gz\n", Download::sha256(b"other"), Download::sha256(&archive));
    Server::http(move |request| match request.path.as_str() {
        "/server.tar.gz" => Response::new(302, "").header("location", "/storage/server"),
        "/storage/server" => Response::new(200, archive.clone()),
        "/SHA256SUMS" => Response::new(200, sums.clone()),
        "/client" => Response::new(200, client),
        "/client.sha256" => Response::new(200, Download::sha256(PROGRAM.as_bytes())),
        _ => Response::new(404, ""),
    })
}

fn folder_with(names: &[&str], script: &str) -> PathBuf {
    let folder = scratch_dir();
    for name in names {
        // Written by another process: a file that a concurrent fork holds open cannot be executed.
        Run::new("install").arg(scratch_file(name, script)).arg(&folder).ok();
    }
    folder
}

fn sources(path: &[&Path]) -> Sources {
    Sources { folder: None, path: path.iter().map(PathBuf::from).collect(), cache: scratch_dir(), show_progress: false }
}

fn only_curl() -> PathBuf {
    let folder = scratch_dir();
    symlink(Run::new("sh").args(["-c", "command -v curl"]).ok().trim(), folder.join("curl")).unwrap();
    folder
}

#[test]
fn a_named_folder_comes_before_path() {
    let [named, on_path] = [(); 2].map(|()| folder_with(&["server", "client"], PROGRAM));
    let mut sources = sources(&[&on_path]);
    assert_eq!(sources.provide(&package("")).unwrap(), [on_path.join("server"), on_path.join("client")]);

    sources.folder = Some(named.clone());
    assert_eq!(sources.provide(&package("")).unwrap(), [named.join("server"), named.join("client")]);
}

#[test]
fn a_partial_or_outdated_set_on_path_is_passed_over_and_the_error_says_what_to_install() {
    for folder in [folder_with(&["client"], PROGRAM), folder_with(&["server", "client"], "#!/bin/sh\necho v1.3.4\n")] {
        let error = format!("{:#}", sources(&[&folder]).provide(&package("")).unwrap_err());
        assert!(error.contains("Install micromamba, or put server 1.34.x, client 1.34.x on PATH"), "{error}");
    }
}

#[test]
fn releases_are_downloaded_once_however_many_ask() {
    let site = release_site(PROGRAM);
    let (sources, package) = (sources(&[&only_curl()]), package(&site.url));

    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for program in sources.provide(&package).unwrap() {
                    assert!(program.starts_with(&sources.cache));
                    assert_eq!(fs::read_to_string(program).unwrap(), PROGRAM);
                }
            });
        }
    });

    assert_eq!(site.requests().iter().filter(|request| request.path == "/client").count(), 1);
}

#[test]
fn a_download_with_the_wrong_checksum_is_not_installed() {
    let site = release_site("damaged");
    let sources = sources(&[&only_curl()]);

    let error = format!("{:#}", sources.provide(&package(&site.url)).unwrap_err());

    assert!(error.contains("not the published"), "{error}");
    assert!(!sources.cache.join("example-1.34.3/bin/client").exists());
}
