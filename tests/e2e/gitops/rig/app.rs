//! A repository, and the Kustomization, Application or HelmRelease that deploys it.

use super::objects::{Live, path};
use super::{LIMIT, World, flux};
use crate::support::cases::clickhouse::chart;
use crate::support::*;

const REFRESH: &str = "argocd.argoproj.io/refresh";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deployer {
    Kustomization,
    Application,
    HelmRelease,
}

pub struct App<'a> {
    world: &'a World,
    deployer: Deployer,
    pub object: Value,
    revision: String,
}

impl World {
    /// Commits the objects. The deployer is in its controller's namespace, and is not yet created.
    pub fn app(&self, deployer: Deployer, objects: &[Value]) -> App<'_> {
        let name = unique("app");
        let object = match deployer {
            Deployer::Kustomization => flux::kustomization(self.flux(), &name),
            Deployer::HelmRelease => flux::helm_release(self.flux(), &name),
            Deployer::Application => {
                self.argo();
                self.application(&name)
            }
        };
        let mut app = App { world: self, deployer, object, revision: String::new() };
        app.commit(objects);
        app
    }
}

impl App<'_> {
    pub fn with(self, fields: impl Manifest) -> Self {
        Self { object: merged(self.object, fields), ..self }
    }

    pub fn within(self, ns: &str) -> Self {
        self.with(json!({"metadata": {"namespace": ns}}))
    }

    fn source(&self) -> Value {
        self.world.source(self.object.text("/metadata/namespace"), self.object.name())
    }

    /// What to create, or to commit to another application.
    pub fn manifests(&self) -> Vec<Value> {
        let source = (self.deployer != Deployer::Application).then(|| self.source());
        source.into_iter().chain([self.object.clone()]).collect()
    }

    pub fn create(self) -> Self {
        self.world.apply_all(&self.manifests());
        self
    }

    pub fn deploy(self) -> Self {
        let app = self.create();
        app.wait_synced();
        app
    }

    fn commit(&mut self, objects: &[Value]) {
        self.revision = match self.deployer {
            Deployer::HelmRelease => self.world.git.commit_folder(self.object.name(), chart(objects)),
            _ => self.world.git.commit(self.object.name(), objects),
        };
    }

    /// Commits these in place of the old objects, and tells the controller, as a Git host's webhook would.
    pub fn push(&mut self, objects: &[Value]) {
        self.commit(objects);
        self.refresh();
        if self.deployer == Deployer::Application {
            eventually("Argo CD sees the commit", || {
                let live = self.world.live(&self.object).unwrap();
                let has_seen = live.text("/status/sync/revision") == self.revision;
                // A refresh that was already under way takes the request away with it.
                if !has_seen && live.annotation(REFRESH).is_empty() {
                    self.refresh();
                }
                has_seen
            });
        }
    }

    fn refresh(&self) {
        let (target, annotations) = match self.deployer {
            Deployer::Application => (self.object.clone(), json!({REFRESH: "normal"})),
            _ => (self.source(), json!({"reconcile.fluxcd.io/requestedAt": self.revision})),
        };
        self.world.amend(&target, json!({"metadata": {"annotations": annotations}})).ok();
    }

    pub fn delete(&self) {
        self.world.request("DELETE", &path(&self.object), &Value::Null).ok();
    }

    /// Whether the last commit is deployed. The error is what its user would see.
    pub fn synced(&self) -> Result<(), String> {
        let live = self.world.live(&self.object).ok_or("it does not exist")?;
        let is_ready = live.condition("Ready")["status"] == "True";
        let is_synced = match self.deployer {
            Deployer::HelmRelease => is_ready,
            Deployer::Kustomization => is_ready && live.text("/status/lastAppliedRevision").ends_with(&self.revision),
            Deployer::Application => {
                live.text("/status/sync/status") == "Synced"
                    && live.text("/status/sync/revision") == self.revision
                    && live.text("/status/operationState/phase") != "Running"
            }
        };
        if is_synced { Ok(()) } else { Err(status(&live)) }
    }

    pub fn wait_synced(&self) {
        let mut refreshed = Instant::now();
        eventually_within(LIMIT, &format!("{} is deployed", self.object.id()), || {
            self.synced().inspect_err(|status| {
                // Argo CD notices a new project, or the first object of a new CRD, only at its next refresh, minutes later.
                let is_idle = status.starts_with("Application/") && !status.contains("Running");
                if is_idle && refreshed.elapsed() > secs(10) {
                    refreshed = Instant::now();
                    self.refresh();
                }
            })
        });
    }

    /// Its status and its warning Events.
    pub fn describe(&self) -> String {
        let events = self.world.within(self.object.text("/metadata/namespace")).list("event");
        let is_warning =
            |event: &&Value| event["type"] == "Warning" && event["involvedObject"]["name"] == self.object.name();
        let warnings = events.iter().filter(is_warning).map(|event| format!("Event: {}", event.text("/message")));
        self.gone().err().into_iter().chain(warnings).collect::<Vec<_>>().join(" | ")
    }

    /// The error is what its user would see.
    pub fn gone(&self) -> Result<(), String> {
        self.world.live(&self.object).map_or(Ok(()), |live| Err(status(&live)))
    }
}

fn status(live: &Value) -> String {
    let fields = ["sync/status", "health/status", "operationState/phase", "operationState/message"];
    let fields = fields.iter().map(|field| live.text(&format!("/status/{field}")).to_owned());
    let conditions = live
        .items("/status/conditions")
        .iter()
        .map(|condition| ["/type", "/status", "/reason", "/message"].map(|field| condition.text(field)).join(" "));
    let parts: Vec<_> = fields.chain(conditions).filter(|part| !part.is_empty()).collect();
    format!("{}: {}", live.id(), parts.join(" | "))
}
