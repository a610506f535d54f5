//! One application holds an operator and a resource that it finalizes, with nothing to order them.

use super::rig::objects::{Live, core, namespace};
use super::rig::{App, Bundle, CLEAN, Deployer, LIMIT, World, argo_pair, flux_pair, side_by_side};
use crate::support::*;

const STUCK: &str = "stuck: the operator went first";

/// What the application holds besides.
#[derive(Clone, Copy, Debug)]
enum With {
    Nothing,
    Namespace,
    NamespaceAndCrd,
    /// The operator is in one, and the resource in the other.
    TwoNamespaces,
}

struct Content {
    operator: Bundle,
    resource: Value,
    /// Those two among them.
    objects: Vec<Value>,
}

impl Content {
    fn new(world: &World, with: With) -> Self {
        let home = unique("operator");
        let (operator, ns, mut objects) = match with {
            With::Nothing => {
                world.apply(namespace(&home));
                (Bundle::namespaced(&home), home, vec![])
            }
            With::Namespace => (Bundle::namespaced(&home), home.clone(), vec![namespace(&home)]),
            With::NamespaceAndCrd => {
                let operator = Bundle::cluster_wide(&home);
                let objects = vec![namespace(&home), operator.crd()];
                (operator, home, objects)
            }
            With::TwoNamespaces => {
                let (operator, ns) = (Bundle::cluster_wide(&home), unique("shop"));
                world.install_crds(&[operator.crd()]);
                (operator, ns.clone(), vec![namespace(&home), namespace(&ns)])
            }
        };
        let resource = operator.resource(&ns, "main", "{size: 1}");
        objects.extend(operator.objects.iter().chain([&resource]).cloned());
        Self { operator, resource, objects }
    }

    /// `finished` says whether the deployer has done its part.
    fn look(&self, world: &World, finished: impl Fn() -> Result<(), String>) -> Result<&'static str, String> {
        if self.operator.has_stranded(world, &self.resource) {
            return Ok(STUCK);
        }
        finished()?;
        world.all_gone(&self.objects).map(|()| CLEAN)
    }
}

fn deleted_or_pruned(pair: &[World; 2], deployer: Deployer) {
    let shapes = [With::Nothing, With::Namespace, With::NamespaceAndCrd, With::TwoNamespaces];
    let variants: Vec<_> = shapes.into_iter().flat_map(|with| [(with, "deleted"), (with, "pruned")]).collect();
    side_by_side(pair, &variants, |world, &(with, how)| {
        let mut content = Content::new(world, with);
        // Argo CD does not prune an application down to nothing.
        let kept = [core("ConfigMap", "default", &unique("kept"))];
        let mut app = world.app(deployer, &[&content.objects[..], &kept].concat()).deploy();
        // Nor does it ever delete a CRD.
        if deployer == Deployer::Application {
            content.objects.retain(|object| object["kind"] != "CustomResourceDefinition");
        }
        Bundle::wait_adopted(world, &content.resource);

        let case = world.begin(format!("{deployer:?} of an operator with {with:?}, {how}"));
        let finished = if how == "deleted" {
            app.delete();
            App::gone
        } else {
            app.push(&kept);
            App::synced
        };

        let outcome = case.settle(LIMIT, || content.look(world, || finished(&app)));
        world.let_go(&content.resource);
        outcome.expect(Some(STUCK), CLEAN);
    });
}

#[test]
#[ignore = "needs the controllers"]
fn the_operator_of_an_application_outlasts_its_resource() {
    deleted_or_pruned(argo_pair(), Deployer::Application);
}

#[test]
#[ignore = "needs the controllers"]
fn the_operator_of_a_kustomization_outlasts_its_resource() {
    deleted_or_pruned(flux_pair(), Deployer::Kustomization);
}

#[test]
#[ignore = "needs the controllers"]
fn the_operator_of_a_helm_release_outlasts_its_resource_wherever_the_record_is() {
    side_by_side(flux_pair(), &["one namespace", "targetNamespace", "storageNamespace"], |world, &layout| {
        let content = Content::new(world, With::Nothing);
        let target = content.resource.text("/metadata/namespace");
        let app = world.app(Deployer::HelmRelease, &content.objects);
        let app = match layout {
            "one namespace" => app.within(target),
            "targetNamespace" => app.with(json!({"spec": {"targetNamespace": target}})),
            _ => app.with(json!({"spec": {"targetNamespace": target, layout: world.namespace("records").name}})),
        };
        let app = app.deploy();
        Bundle::wait_adopted(world, &content.resource);

        let case = world.begin(format!("HelmRelease of an operator, {layout}"));
        app.delete();

        let outcome = case.settle(LIMIT, || content.look(world, || app.gone()));
        // Or else helm-controller would keep a worker waiting for it.
        world.let_go(&content.resource);
        outcome.expect(Some(STUCK), CLEAN);
    });
}
