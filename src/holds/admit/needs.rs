//! The DELETE of an object with a third-party finalizer: label what its cleanup needs.
//!
//! This happens before the DELETE is answered, because the pruner's next one follows within milliseconds, and the
//! garbage collector's at once. No watch would be in time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Context, config, holds};
use crate::admission::{AdmissionResponse, Review, WebhookConfig};
use crate::api::builtin::view;
use crate::api::{Meta, Resource, keys};
use crate::drain::decide::waiting::is_control_plane;
use crate::drain::decide::{TeardownMode, finalizers};
use crate::holds::decide::needs::{self, Name, Needs};
use crate::holds::live;
use crate::inventory::Scope;
use crate::k8s::kinds::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES, SECRETS, SERVICE_ACCOUNTS};
use crate::k8s::{Error, Result};
use crate::relations::helm::Release;
use crate::relations::rbac::{Account, Binding};
use crate::util::duration::backoff;
use crate::util::text::some_of;

/// From each list: of the Secrets that an object owns, or of bindings and their roles.
const MAX_LABELLED: usize = 128;
const CONCURRENT_WRITES: usize = 8;

/// The garbage collector has 20 workers, and sends about as many requests a second.
const CONTROL_PLANE_LIMIT: Duration = Duration::from_secs(1);
const TIME_TO_ANSWER: Duration = Duration::from_millis(100);

type Target = (&'static Resource, Name);

pub fn matches(context: &Context) -> Option<WebhookConfig> {
    let is_finalized = format!(
        "oldObject.metadata.?finalizers.orValue([]).exists(name, !(name in {}))",
        json!(finalizers::KUBERNETES)
    );
    let is_new =
        "!has(oldObject.metadata.deletionTimestamp) || request.?options.?propagationPolicy.orValue('') == 'Foreground'";
    let mapper = context.discovery.cached();
    config(context, "needs")
        .groups_of(&["DELETE"], mapper.content().filter(|resource| needs::can_be_holder(&resource.kind)))
        .when("finalized", is_finalized)
        .when("not-repeated", is_new)
        .unless_dry_run()
        .only_if(context.uninstalls != TeardownMode::Off)
}

/// It never refuses. If it fails, the DELETE goes on and what was not labelled is not held.
pub async fn label(context: Arc<Context>, review: Review<Value>) -> Result<AdmissionResponse> {
    let request = &review.request;
    let deleted = request.deleted();
    let propagation = request.propagation();
    let needs =
        deleted.and_then(|object| Needs::of(&request.kind, object, propagation, &request.user_info, review.arrived));
    let Some(needs) = needs else { return Ok(AdmissionResponse::allow()) };
    if context.uninstalls == TeardownMode::Observe {
        return Ok(AdmissionResponse::allow().warning(observation(&needs)));
    }
    let mut deadline = review.lookup_deadline(TIME_TO_ANSWER);
    if is_control_plane(&request.user_info) {
        deadline = deadline.min(Instant::now() + CONTROL_PLANE_LIMIT);
    }
    let drained = deleted
        .and_then(Meta::of)
        .and_then(|meta| Release::of(&meta))
        .filter(|it| context.is_draining(it, &request.user_info));
    drop(review);
    let labeller = Labeller { context: context.clone(), needs, drained };
    let work = context.background.run(async move { labeller.run().await });
    tokio::time::timeout_at(deadline.into(), work).await.unwrap_or(Err(Error::TimedOut))?;
    Ok(AdmissionResponse::allow())
}

fn observation(needs: &Needs) -> Option<String> {
    let secrets = needs.secrets.iter().map(|(_, name)| format!("Secret/{name}"));
    let accounts = needs.accounts.iter().map(|(_, name)| format!("ServiceAccount/{name} with its RBAC"));
    let owned = needs.owned_secrets.then(|| "any Secret that it owns".to_owned());
    let all: Vec<String> = secrets.chain(accounts).chain(owned).collect();
    let (kind, name, all) = (&needs.holder.kind, &needs.holder.name, some_of(&all, 5, all.len()));
    // The entry's selector does not apply to a cluster-scoped object, so this is said only of namespaced ones.
    (!needs.holder.namespace.is_empty())
        .then(|| format!("Orderly only observes; during the cleanup of {kind}/{name} it would have held {all}"))
}

struct Labeller {
    context: Arc<Context>,
    needs: Needs,
    /// The holder's release, if that is being drained. Its other members wait without a label.
    drained: Option<Release>,
}

/// The roles that bindings give to the holder's ServiceAccounts, and to people.
#[derive(Default)]
struct Roles {
    of_accounts: BTreeSet<Name>,
    of_people: BTreeSet<Name>,
}

impl Roles {
    fn only_for_accounts(&self, resource: &'static Resource) -> BTreeSet<Target> {
        let all = self.of_accounts.difference(&self.of_people);
        all.filter(|(home, _)| home.is_empty() != resource.namespaced).map(|name| (resource, name.clone())).collect()
    }
}

impl Labeller {
    /// The parts run side by side, so that a slow list or a refused write costs only its own.
    async fn run(&self) -> Result<()> {
        let Needs { holder, secrets, accounts, owned_secrets } = &self.needs;
        if !self.is_in_reach(&holder.namespace).await? {
            return Ok(());
        }
        let named = secrets.iter().map(|name| (&**SECRETS, name.clone()));
        let named = named.chain(accounts.iter().map(|name| (&**SERVICE_ACCOUNTS, name.clone()))).collect();
        let mut parts: Vec<BoxFuture<'_, Result<()>>> = vec![self.label_all(named).boxed()];
        parts.extend(owned_secrets.then(|| self.label_owned().boxed()));
        parts.extend((!accounts.is_empty()).then(|| self.label_rbac().boxed()));
        join_all(parts).await.into_iter().collect()
    }

    async fn is_in_reach(&self, namespace: &str) -> Result<bool> {
        let (context, mapper) = (&self.context, self.context.discovery.cached());
        Ok(holds(context, &context.background.cluster, &mapper).reach(namespace).await?.is_some())
    }

    /// A list across namespaces waits for its turn.
    async fn turn(&self, scope: &Scope) -> Option<tokio::sync::SemaphorePermit<'_>> {
        if scope.namespace.is_empty() { self.context.wide_lists.acquire().await.ok() } else { None }
    }

    async fn label_owned(&self) -> Result<()> {
        let (holder, mut owned) = (&self.needs.holder, BTreeSet::new());
        let scope = Scope::within(&holder.namespace);
        let turn = self.turn(&scope).await;
        let keep = |secret: Meta| {
            if secret.owner_references.iter().any(|owner| owner.uid == holder.uid) {
                owned.insert((&**SECRETS, (secret.namespace, secret.name)));
            }
        };
        self.context.background.cluster.each(&SECRETS, &scope, keep).await?;
        drop(turn);
        self.label_all(owned).await
    }

    /// A ClusterRole comes last, since any of the lists may show that people have it too.
    async fn label_rbac(&self) -> Result<()> {
        let home = &self.needs.holder.namespace;
        let elsewhere = Scope::all().with_fields(format!("metadata.namespace!={home}"));
        let beside = (!home.is_empty()).then(|| (&**ROLE_BINDINGS, Scope::within(home)));
        let lists = beside.into_iter().chain([(&**CLUSTER_ROLE_BINDINGS, Scope::all()), (&**ROLE_BINDINGS, elsewhere)]);
        let roles = Mutex::new(Roles::default());
        let results = join_all(lists.map(|(resource, scope)| self.label_bindings(resource, scope, &roles))).await;
        let wanted = roles.lock().only_for_accounts(&CLUSTER_ROLES);
        self.label_all(wanted).await.and(results.into_iter().collect())
    }

    async fn label_bindings(&self, resource: &'static Resource, scope: Scope, roles: &Mutex<Roles>) -> Result<()> {
        let (mut found, mut seen) = (BTreeSet::new(), Roles::default());
        let turn = self.turn(&scope).await;
        let accounts: Vec<Account> =
            self.needs.accounts.iter().cloned().map(|(namespace, name)| Account { namespace, name }).collect();
        let keep = |binding: Value| {
            let binding: Binding = view(&binding);
            let (home, role) = binding.role();
            let role = (home.to_owned(), role.to_owned());
            if binding.binds_people() {
                seen.of_people.insert(role);
            } else if binding.subjects().any(|subject| accounts.iter().any(|account| subject.names(account))) {
                seen.of_accounts.insert(role);
                found.insert((resource, (binding.metadata.namespace, binding.metadata.name)));
            }
        };
        self.context.background.cluster.each(resource, &scope, keep).await?;
        drop(turn);
        found.extend(seen.only_for_accounts(&ROLES));
        roles.lock().of_accounts.extend(seen.of_accounts);
        roles.lock().of_people.extend(seen.of_people);
        self.label_all(found).await
    }

    async fn label_all(&self, targets: BTreeSet<Target>) -> Result<()> {
        let writes: Vec<_> = targets.into_iter().take(MAX_LABELLED).map(|target| self.label(target).boxed()).collect();
        stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect::<Vec<_>>().await.into_iter().collect()
    }

    /// Tries until the review's deadline: many holders may be writing to one Secret at once.
    async fn label(&self, (resource, (namespace, name)): Target) -> Result<()> {
        let (cluster, holder) = (&self.context.background.cluster, &self.needs.holder);
        if namespace != holder.namespace && !self.is_in_reach(&namespace).await? {
            return Ok(());
        }
        let mut failures = 0;
        loop {
            let object = cluster.meta(resource.at(&namespace, &name)).await?.filter(needs::can_be_held);
            let Some(object) = object.filter(|it| self.drained.is_none() || Release::of(it) != self.drained) else {
                return Ok(());
            };
            let known = holds(&self.context, cluster, &self.context.discovery.cached()).record(&object);
            let Some(record) = known.with_holder(holder.clone(), |text| self.context.signer.sign(text)) else {
                return Ok(());
            };
            match live::store(cluster, resource, &object, Some(&record)).await {
                Err(error) if error.is_stale_write() || (error.is_transient() && !error.is_from_admission()) => {}
                Err(error) => {
                    let kind = &resource.kind.kind;
                    tracing::warn!(%error, kind, namespace, name, "cannot set the label {}", keys::HELD);
                    return Err(error);
                }
                Ok(()) => return Ok(()),
            }
            failures += 1;
            tokio::time::sleep(backoff(failures, Duration::from_millis(2), Duration::from_millis(100))).await;
        }
    }
}
