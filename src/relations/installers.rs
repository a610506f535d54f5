//! The objects that install others, and what deleting one removes. A new installer is one entry in `INSTALLERS`.

use serde_json::Value;

use crate::api::{GroupKind, Meta};

pub struct Installer {
    group: &'static str,
    kind: &'static str,
    /// What the name of its controller's workload, or of that one's ServiceAccount, contains.
    pub controller: &'static str,
    /// None if its deletion removes nothing.
    removes: fn(&Value) -> Option<Removal>,
}

const INSTALLERS: [Installer; 6] = [
    installer("kustomize.toolkit.fluxcd.io", "Kustomization", "kustomize-controller", kustomization),
    installer("helm.toolkit.fluxcd.io", "HelmRelease", "helm-controller", helm_release),
    installer("fluxcd.controlplane.io", "ResourceSet", "flux-operator", flux_operator),
    installer("fluxcd.controlplane.io", "FluxInstance", "flux-operator", flux_operator),
    installer("argoproj.io", "Application", "application-controller", application),
    installer("kappctrl.k14s.io", "App", "kapp-controller", kapp),
];

const fn installer(
    group: &'static str,
    kind: &'static str,
    controller: &'static str,
    removes: fn(&Value) -> Option<Removal>,
) -> Installer {
    Installer { group, kind, controller, removes }
}

/// What an installer's finalizer deletes.
#[derive(Debug, Default, PartialEq)]
pub struct Removal {
    /// The objects are in another cluster.
    pub is_remote: bool,
    pub objects: Vec<Installed>,
    /// The namespace and name of a Helm record that lists more of them.
    pub release: Option<(String, String)>,
}

/// With no kind, it stands for objects of that namespace that the installer does not name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Installed {
    pub kind: GroupKind,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl Installer {
    pub fn of(kind: &GroupKind) -> Option<&'static Self> {
        INSTALLERS.iter().find(|installer| kind.is(installer.group, installer.kind))
    }

    pub fn removal(&self, object: &Value) -> Option<Removal> {
        (self.removes)(object)
    }
}

/// Whether the kind is an installer, or one that an installer needs or makes, such as a source or a project.
pub fn is_part_of_installer(kind: &GroupKind) -> bool {
    match kind.group.as_str() {
        _ if Installer::of(kind).is_some() => true,
        // Argo's Workflows and Rollouts share a group with Argo CD, and install nothing.
        "argoproj.io" => matches!(kind.kind.as_str(), "ApplicationSet" | "AppProject"),
        "kappctrl.k14s.io" | "packaging.carvel.dev" | "operators.coreos.com" | "olm.operatorframework.io" => true,
        group => group.ends_with(".toolkit.fluxcd.io"),
    }
}

fn text<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    object.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
}

fn is_true(object: &Value, pointer: &str) -> bool {
    object.pointer(pointer) == Some(&Value::Bool(true))
}

fn items<'a>(object: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    object.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}

fn anything_in(namespace: &str) -> Installed {
    Installed { namespace: namespace.to_owned(), ..Installed::default() }
}

/// Each entry's `id` is `namespace_name_group_kind`, with `__` for a colon in the name.
fn flux_inventory(object: &Value) -> Removal {
    let installed = |entry: &Value| {
        let (namespace, rest) = text(entry, "/id")?.split_once('_')?;
        let (rest, kind) = rest.rsplit_once('_')?;
        let (name, group) = rest.rsplit_once('_')?;
        Some(Installed {
            kind: GroupKind::new(group, kind),
            namespace: namespace.into(),
            name: name.replace("__", ":"),
        })
    };
    let objects = items(object, "/status/inventory/entries").filter_map(installed).collect();
    Removal { is_remote: object.pointer("/spec/kubeConfig").is_some_and(Value::is_object), objects, release: None }
}

fn kustomization(object: &Value) -> Option<Removal> {
    let prunes = match text(object, "/spec/deletionPolicy") {
        Some("Orphan") => false,
        Some("MirrorPrune") | None => is_true(object, "/spec/prune"),
        Some(_) => true,
    };
    (prunes && !is_true(object, "/spec/suspend")).then(|| flux_inventory(object))
}

fn flux_operator(object: &Value) -> Option<Removal> {
    let is_disabled = Meta::of(object)?.annotation("fluxcd.controlplane.io/reconcile") == Some("disabled");
    (!is_disabled).then(|| flux_inventory(object))
}

fn helm_release(object: &Value) -> Option<Removal> {
    let (meta, mut removal) = (Meta::of(object).filter(|_| !is_true(object, "/spec/suspend"))?, flux_inventory(object));
    let target = text(object, "/spec/targetNamespace");
    if removal.objects.is_empty() {
        let named = text(object, "/status/history/0/name").or(text(object, "/spec/releaseName")).map(str::to_owned);
        let name = named.or(target.map(|target| format!("{target}-{}", meta.name))).unwrap_or(meta.name);
        let storage = text(object, "/status/storageNamespace").or(text(object, "/spec/storageNamespace"));
        removal.objects.push(anything_in(target.unwrap_or(&meta.namespace)));
        removal.release = Some((storage.unwrap_or(&meta.namespace).to_owned(), name)).filter(|_| !removal.is_remote);
    }
    Some(removal)
}

fn application(object: &Value) -> Option<Removal> {
    let finalizers = Meta::of(object)?.finalizers;
    finalizers.iter().find(|name| name.starts_with("resources-finalizer.argocd.argoproj.io"))?;
    let installed = |resource: &Value| {
        let field = |pointer| text(resource, pointer).unwrap_or_default();
        let kind = GroupKind::new(field("/group"), field("/kind"));
        Installed { kind, namespace: field("/namespace").to_owned(), name: field("/name").to_owned() }
    };
    let mut objects: Vec<Installed> = items(object, "/status/resources").map(installed).collect();
    // Argo CD finds what it deletes by a label or an annotation, also while it cannot fill in the status.
    if objects.is_empty() {
        objects.push(anything_in(text(object, "/spec/destination/namespace").unwrap_or_default()));
    }
    let is_remote = text(object, "/spec/destination/name").is_some_and(|name| name != "in-cluster")
        || text(object, "/spec/destination/server")
            .is_some_and(|url| !url.starts_with("https://kubernetes.default.svc"));
    Some(Removal { is_remote, objects, release: None })
}

fn kapp(object: &Value) -> Option<Removal> {
    let namespaces = items(object, "/status/deploy/kapp/associatedResources/namespaces").filter_map(Value::as_str);
    let mut objects: Vec<Installed> =
        namespaces.map(|name| anything_in(name.trim_start_matches("(cluster)"))).collect();
    let is_remote = object.pointer("/spec/cluster/kubeconfigSecretRef").is_some();
    objects.extend((is_remote && objects.is_empty()).then(Installed::default));
    (!is_true(object, "/spec/noopDelete")).then_some(Removal { is_remote, objects, release: None })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::parse;

    /// `namespace:Kind/name` of each object, after `remote` if they are in another cluster.
    fn removed(kind: &str, fields: &str) -> String {
        let installer = INSTALLERS.iter().find(|installer| installer.kind == kind).unwrap();
        let meta =
            "metadata: {name: a, namespace: home, finalizers: [resources-finalizer.argocd.argoproj.io/background]}";
        let Some(removal) = installer.removal(&parse(&format!("{{{meta}, {fields}}}"))) else {
            return "nothing".into();
        };
        let objects = removal.objects.iter().map(|it| format!("{}:{}/{}", it.namespace, it.kind, it.name));
        let release = removal.release.map(|(namespace, name)| format!("release {namespace}/{name}"));
        removal
            .is_remote
            .then(|| "remote".to_owned())
            .into_iter()
            .chain(objects)
            .chain(release)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn each_installer_says_what_its_deletion_removes() {
        let listed = "status: {inventory: {entries: [{id: prod_web_apps_Deployment}, {id: _a__b__Role}]}}";
        let both = "prod:Deployment.apps/web :Role/a:b";
        for (kind, fields, expected) in [
            ("Kustomization", format!("spec: {{prune: true}}, {listed}"), both),
            ("Kustomization", format!("spec: {{deletionPolicy: Delete}}, {listed}"), both),
            ("Kustomization", format!("spec: {{prune: false}}, {listed}"), "nothing"),
            ("Kustomization", format!("spec: {{prune: true, deletionPolicy: Orphan}}, {listed}"), "nothing"),
            ("Kustomization", format!("spec: {{prune: true, suspend: true}}, {listed}"), "nothing"),
            ("Kustomization", "spec: {prune: true, kubeConfig: {secretRef: {name: k}}}".into(), "remote"),
            ("ResourceSet", listed.into(), both),
            ("HelmRelease", listed.into(), both),
            ("HelmRelease", "spec: {}".into(), "home:/ release home/a"),
            ("HelmRelease", "spec: {targetNamespace: t, storageNamespace: s}".into(), "t:/ release s/t-a"),
            ("HelmRelease", "spec: {kubeConfig: {}}".into(), "remote home:/"),
            (
                "Application",
                "status: {resources: [{kind: Service, namespace: prod, name: s}]}".into(),
                "prod:Service/s",
            ),
            ("Application", "spec: {destination: {name: in-cluster, namespace: prod}}".into(), "prod:/"),
            ("Application", "spec: {destination: {server: 'https://edge', namespace: home}}".into(), "remote home:/"),
            (
                "App",
                "status: {deploy: {kapp: {associatedResources: {namespaces: ['(cluster)', prod]}}}}".into(),
                ":/ prod:/",
            ),
            ("App", "spec: {noopDelete: true}".into(), "nothing"),
        ] {
            assert_eq!(removed(kind, &fields), expected, "{kind} {fields}");
        }
    }
}
