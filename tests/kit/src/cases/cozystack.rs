//! Cozystack: a release whose issued Secrets and hook Job outlive its uninstall.

use serde_json::{Value, json};

use crate::{Api, Background, Object, Operator, eventually, repeat, repository};

const FLUX_FINALIZER: &str = "finalizers.fluxcd.io";

/// Real Helm, with stand-ins for cert-manager and for Flux's Helm controller, in one namespace.
pub struct Cozystack {
    api: Api,
    _cert_manager: Background,
    _flux: Operator,
}

impl Cozystack {
    pub const CHART: &str = "tests/kit/tenant-chart";
    /// What the release `tenant` leaves behind.
    pub const LEFTOVERS: [&str; 3] =
        ["secret/tenant-talos-ca", "secret/tenant-talos-tls-cert", "job/tenant-oidc-bootstrap"];

    pub fn start(namespace: &Api) -> Self {
        let flux = namespace.operator_for("helmrelease", FLUX_FINALIZER, |api, release| {
            let output = api.helm("uninstall").arg(release.name()).arg("--wait").output();
            if output.code == Some(0) { Ok(()) } else { Err(output.to_string()) }
        });
        Self { api: namespace.clone(), _cert_manager: Self::cert_manager(namespace), _flux: flux }
    }

    /// The stand-in for cert-manager alone.
    pub fn cert_manager(namespace: &Api) -> Background {
        let api = namespace.clone();
        repeat(move || {
            // Secrets first: one that went with its Certificate must not look as if it were missing.
            let issued = api.names("secret");
            for certificate in api.list("certificate") {
                if !issued.iter().any(|name| name == certificate.text("/spec/secretName")) {
                    issue(&api, &certificate);
                }
            }
        })
    }

    /// Creates the HelmRelease `tenant`, and installs it as Flux would.
    pub fn install(&self) {
        self.api.make_with("helmrelease/tenant", json!({"metadata": {"finalizers": [FLUX_FINALIZER]}}));
        self.helm_install("--set flux=true");
    }

    /// Installs the release `tenant` with Helm alone, runs its hook, and waits for its Secrets.
    pub fn helm_install(&self, flags: &str) {
        let hook = || Some(self.api.find("job/tenant-oidc-bootstrap")?.uid().to_owned());
        let leftover = hook();
        let helm = self.api.helm("install tenant").arg(repository(Self::CHART)).line(flags).spawn();
        helm.wait_until("Helm creates its hook", || hook().is_some_and(|uid| Some(uid) != leftover));
        self.api.finish_job("tenant-oidc-bootstrap");
        helm.wait().ok();
        eventually("the Secrets are issued", || self.leftovers() == Self::LEFTOVERS);
    }

    /// Deletes the HelmRelease, and waits until Flux has uninstalled it.
    pub fn uninstall(&self) {
        self.api.delete("helmrelease/tenant");
        self.api.wait_gone("helmrelease/tenant");
    }

    /// Applies each Secret again with a new key, as a renewal does.
    pub fn renew(&self) {
        for certificate in self.api.list("certificate") {
            issue(&self.api, &certificate);
        }
    }

    /// Those of [`Self::LEFTOVERS`] that exist.
    pub fn leftovers(&self) -> Vec<&'static str> {
        Self::LEFTOVERS.into_iter().filter(|target| self.api.exists(target)).collect()
    }

    pub fn ca_key(&self) -> String {
        self.api.get("secret/tenant-talos-ca").text("/data/tls.key").to_owned()
    }
}

fn issue(api: &Api, certificate: &Value) {
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "name": certificate["spec"]["secretName"],
            "annotations": {"cert-manager.io/certificate-name": certificate.name()},
            "labels": {"controller.cert-manager.io/fao": "true"},
        },
        "stringData": {"tls.key": format!("{:032x}", fastrand::u128(..))},
    });
    api.try_apply_as("cert-manager-certificates-issuing", secret).ok();
}
