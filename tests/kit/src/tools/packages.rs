//! The pinned versions, and where each is published.

use std::env;

use super::{Tool, download::Download};

const KUBERNETES: Choice =
    Choice { variable: "ORDERLY_TEST_KUBERNETES", pins: [("1.34", "1.34.3"), ("1.30", "1.30.3")] };
const HELM: Choice = Choice { variable: "ORDERLY_TEST_HELM", pins: [("4", "4.2.0"), ("3", "3.19.0")] };
/// conda-forge has no newer etcd, and the official 3.4 refuses to run on Arm.
const ETCD_CONDA: &str = "3.4.16";
const ETCD_RELEASE: &str = "3.5.21";
const VAULT: &str = "1.21.4";
const KUSTOMIZE: &str = "5.8.1";
const OPA: &str = "1.17.0";

/// Series and their pinned versions, the default first.
struct Choice {
    variable: &'static str,
    pins: [(&'static str, &'static str); 2],
}

impl Choice {
    fn read(&self) -> Result<(&'static str, &'static str), String> {
        let Self { variable, pins: [default, other] } = *self;
        match env::var(variable) {
            Err(_) => Ok(default),
            Ok(series) if series == default.0 => Ok(default),
            Ok(series) if series == other.0 => Ok(other),
            Ok(series) => Err(format!("{variable} is {series:?}; use {} or {}", default.0, other.0)),
        }
    }
}

pub struct Program {
    pub name: &'static str,
    /// The arguments that make it print its version.
    pub version_args: &'static str,
    /// The leading parts of a version that will do: `1.34`.
    pub series: &'static str,
    pub download: Download,
}

/// Programs that must fit each other, and so come from one place.
pub struct Package {
    /// With the version; also its folder in the cache.
    pub name: String,
    pub conda: Vec<String>,
    pub programs: Vec<Program>,
    /// Whether the user asked for this series, so that even a folder they named must have it.
    pub chosen: bool,
}

impl Package {
    pub fn of(tool: Tool) -> Result<Self, String> {
        let os = if env::consts::OS == "macos" { "darwin" } else { env::consts::OS };
        let arch = match env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        let single = |conda: &str, version: &str, series, download| Self {
            name: format!("{}-{version}", tool.name()),
            conda: vec![format!("{conda}={version}")],
            programs: vec![Program { name: tool.name(), version_args: "version", series, download }],
            chosen: false,
        };
        Ok(match tool {
            Tool::Etcd | Tool::ApiServer | Tool::ControllerManager | Tool::Kubectl => Self::control_plane(os, arch)?,
            Tool::Helm => {
                let (series, version) = HELM.read()?;
                let file = format!("helm-v{version}-{os}-{arch}.tar.gz");
                let download = Download::new("https://get.helm.sh", &file, &format!("{file}.sha256sum"))
                    .member(&format!("{os}-{arch}/helm"));
                Self { chosen: env::var(HELM.variable).is_ok(), ..single("kubernetes-helm", version, series, download) }
            }
            Tool::Vault => {
                let site = format!("https://releases.hashicorp.com/vault/{VAULT}");
                let file = format!("vault_{VAULT}_{os}_{arch}.zip");
                let download = Download::new(&site, &file, &format!("vault_{VAULT}_SHA256SUMS")).member("vault");
                single("vault", VAULT, "1", download)
            }
            Tool::Kustomize => {
                let site = github("kubernetes-sigs/kustomize", &format!("kustomize%2Fv{KUSTOMIZE}"));
                let file = format!("kustomize_v{KUSTOMIZE}_{os}_{arch}.tar.gz");
                single("kustomize", KUSTOMIZE, "5", Download::new(&site, &file, "checksums.txt").member("kustomize"))
            }
            Tool::Opa => {
                let site = github("open-policy-agent/opa", &format!("v{OPA}"));
                let file = format!("opa_{os}_{arch}_static");
                single("opa", OPA, "1", Download::new(&site, &file, &format!("{file}.sha256")))
            }
        })
    }

    fn control_plane(os: &str, arch: &str) -> Result<Self, String> {
        let (series, version) = KUBERNETES.read()?;
        let site = format!("https://dl.k8s.io/release/v{version}/bin/{os}/{arch}");
        let kubernetes = |tool: Tool, version_args| {
            let name = tool.name();
            Program { name, version_args, series, download: Download::new(&site, name, &format!("{name}.sha256")) }
        };
        let etcd = format!("etcd-v{ETCD_RELEASE}-{os}-{arch}");
        let etcd_site = github("etcd-io/etcd", &format!("v{ETCD_RELEASE}"));
        let download =
            Download::new(&etcd_site, &format!("{etcd}.tar.gz"), "SHA256SUMS").member(&format!("{etcd}/etcd"));
        Ok(Self {
            name: format!("kubernetes-{version}"),
            conda: vec![
                format!("etcd={ETCD_CONDA}"),
                format!("kubernetes-server={version}"),
                format!("kubernetes-client={version}"),
            ],
            programs: vec![
                Program { name: Tool::Etcd.name(), version_args: "--version", series: "3", download },
                kubernetes(Tool::ApiServer, "--version"),
                kubernetes(Tool::ControllerManager, "--version"),
                kubernetes(Tool::Kubectl, "version --client"),
            ],
            chosen: env::var(KUBERNETES.variable).is_ok(),
        })
    }
}

fn github(repository: &str, tag: &str) -> String {
    format!("https://github.com/{repository}/releases/download/{tag}")
}
