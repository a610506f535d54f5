//! Families of Secrets, each with an owner that stays, goes, or never was.

use std::{collections::HashMap, sync::Arc, thread};

use fastrand::Rng;
use parking_lot::Mutex;

use crate::{
    Scale,
    client::{in_parallel, persist, sleep_until, wait_until},
    mirror::{Change, Mirror, Objects, key},
    report::{Report, figure, heading},
    support::*,
};

const SECRETS_IN_A_FAMILY: usize = 5;
const HOMES: usize = 5;
const OWNER_GONE_FOR: Duration = secs(3);
const NEVER_OWNED_FOR: Duration = secs(10);

/// Kubernetes keeps times in whole seconds.
const ROUNDING: Duration = secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Link {
    Referenced,
    /// Its rule also collects what never had an owner, so any error taken for absence costs a Secret.
    Tracked,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Stays,
    Goes,
    Never,
}

const MIX: [(Link, Owner, &str); 6] = [
    (Link::Referenced, Owner::Stays, "referenced, and the owner stays"),
    (Link::Referenced, Owner::Goes, "referenced, and the owner goes"),
    (Link::Referenced, Owner::Never, "ownerless, under a rule that only reports them"),
    (Link::Tracked, Owner::Stays, "tracked, and the owner stays"),
    (Link::Tracked, Owner::Goes, "tracked, and the owner goes"),
    (Link::Tracked, Owner::Never, "ownerless, under a rule that collects them"),
];

struct Family {
    namespace: String,
    /// Of the owner. A Secret's name adds a number to it.
    name: String,
    link: Link,
    owner: Owner,
    due: Duration,
}

impl Family {
    fn secrets(&self) -> impl Iterator<Item = String> {
        (0..SECRETS_IN_A_FAMILY).map(|index| format!("{}-{index}", self.name))
    }

    fn keys(&self) -> impl Iterator<Item = String> {
        self.secrets().map(|name| format!("{}/{name}", self.namespace))
    }

    fn should_go(&self) -> bool {
        self.owner == Owner::Goes || (self.link, self.owner) == (Link::Tracked, Owner::Never)
    }

    fn is_adopted(&self, secrets: &Objects) -> bool {
        self.keys().all(|key| secrets.get(&key).is_some_and(|secret| self.has_adopted(secret)))
    }

    fn has_adopted(&self, secret: &Value) -> bool {
        match self.link {
            Link::Referenced => secret.owners() == [format!("Certificate/{}", self.name)],
            Link::Tracked => serde_json::from_str::<Value>(secret.annotation("orderly.dev/tracking"))
                .is_ok_and(|tracking| tracking["seen"] == true),
        }
    }

    fn is_settled(&self, secrets: &Objects) -> bool {
        if self.should_go() {
            self.keys().all(|key| !secrets.contains_key(&key))
        } else {
            self.owner == Owner::Never || self.is_adopted(secrets)
        }
    }
}

#[derive(Default)]
struct Deaths {
    /// By Secret, from when it may go.
    allowed: HashMap<String, Instant>,
    wrong: Vec<String>,
}

pub struct Creations {
    api: Api,
    families: Vec<Family>,
    secrets: Mirror,
    deaths: Arc<Mutex<Deaths>>,
    /// For each Secret with an owner, whether it came back from admission with its rule's mark.
    admitted: Mutex<Vec<bool>>,
}

pub fn owner_crd() -> Value {
    crd("cert-manager.io/v1", "Certificate")
}

fn rule(name: &str, track: bool, collect: &Value) -> Value {
    let owner = json!({"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "name": "$(owner)", "track": track});
    let kinds = json!([{"apiVersion": "v1", "kind": "Secret"}]);
    let matcher = json!({"kinds": kinds, "name": format!("(?P<owner>{name}-[0-9]+)-[0-9]+")});
    let spec = merged(json!({"match": matcher, "owners": [{"object": owner}]}), json!({"collect": collect}));
    json!({"apiVersion": "orderly.dev/v1alpha1", "kind": "OwnershipRule", "metadata": {"name": name}, "spec": spec})
}

impl Creations {
    pub fn prepare(api: &Api, rng: &mut Rng, scale: Scale, period: Duration) -> Self {
        let [gone, never] = [OWNER_GONE_FOR, NEVER_OWNED_FOR].map(|period| format!("{period:?}"));
        let collect = json!({"ownerGoneFor": gone, "neverOwnedFor": never, "maxPerHour": 100_000});
        api.install(json!([rule("referenced", false, &Value::Null), rule("tracked", true, &collect)]));
        let homes = [(); HOMES].map(|()| api.namespace("home").name.clone());
        let family = |(index, (link, owner, _))| Family {
            namespace: rng.choice(&homes).unwrap().clone(),
            name: format!("{}-{index}", if link == Link::Tracked { "tracked" } else { "referenced" }),
            link,
            owner,
            due: period.mul_f64(rng.f64() * 0.9),
        };
        let mut families: Vec<_> = MIX.repeat(scale.of(100)).into_iter().enumerate().map(family).collect();
        families.sort_by_key(|family| family.due);

        let deaths = Arc::<Mutex<Deaths>>::default();
        let shared = deaths.clone();
        let secrets = Mirror::start(api, "secret", move |change, secret| {
            // The prunes and the uninstalls delete Secrets on purpose, and judge those themselves.
            if ["pruned-", "release-"].iter().any(|prefix| key(secret).starts_with(prefix)) {
                return;
            }
            let mut deaths = shared.lock();
            let is_allowed = deaths.allowed.get(&key(secret)).is_some_and(|from| Instant::now() + ROUNDING >= *from);
            deaths.wrong.extend((change == Change::Gone && !is_allowed).then(|| key(secret)));
        });
        Self { api: api.clone(), families, secrets, deaths, admitted: Mutex::default() }
    }

    pub fn run(&self, start: Instant, deadline: Instant) {
        thread::scope(|scope| {
            scope.spawn(|| self.delete_owners(deadline));
            in_parallel(&self.families, |family| {
                sleep_until(start + family.due);
                self.create(family);
            });
        });
    }

    fn create(&self, family: &Family) {
        let api = self.api.within(&family.namespace);
        if family.owner != Owner::Never {
            persist(409, || api.try_make(&format!("certificate/{}", family.name)));
        } else if family.should_go() {
            self.allow(family, NEVER_OWNED_FOR);
        }
        for name in family.secrets() {
            persist(409, || {
                let reply = api.try_make(&format!("secret/{name}"));
                if reply.is_ok() && family.owner != Owner::Never {
                    self.admitted.lock().push(!reply.json().annotation("orderly.dev/rule").is_empty());
                }
                reply
            });
        }
    }

    /// An owner goes only once Orderly has seen it, since what it never saw it rightly keeps.
    fn delete_owners(&self, deadline: Instant) {
        let mut waiting: Vec<_> = self.families.iter().filter(|family| family.owner == Owner::Goes).collect();
        wait_until(deadline, || {
            for family in waiting.extract_if(.., |family| family.is_adopted(&self.secrets.objects())) {
                self.allow(family, if family.link == Link::Tracked { OWNER_GONE_FOR } else { Duration::ZERO });
                persist(404, || self.api.within(&family.namespace).try_delete(&format!("certificate/{}", family.name)));
            }
            waiting.is_empty()
        });
    }

    fn allow(&self, family: &Family, after: Duration) {
        self.deaths.lock().allowed.extend(family.keys().map(|key| (key, Instant::now() + after)));
    }

    pub fn are_settled(&self) -> bool {
        let secrets = self.secrets.objects();
        self.families.iter().all(|family| family.is_settled(&secrets))
    }

    pub fn judge(&self, report: &mut Report) {
        heading(format_args!("{} Secrets created", self.families.len() * SECRETS_IN_A_FAMILY));
        let secrets: Objects =
            self.api.within("").list("secret").into_iter().map(|secret| (key(&secret), secret)).collect();
        for (link, owner, label) in MIX {
            let families: Vec<_> =
                self.families.iter().filter(|family| (family.link, family.owner) == (link, owner)).collect();
            let made = families.len() * SECRETS_IN_A_FAMILY;
            let left = families.iter().flat_map(|family| family.keys()).filter(|key| secrets.contains_key(key)).count();
            let expected = if families[0].should_go() { 0 } else { made };
            report.require(label, format_args!("{left} of {made} left"), left == expected);
        }
        figure(
            "missed at admission, and left to the reconciler",
            self.admitted.lock().iter().filter(|was| !**was).count(),
        );
        let unsettled = self.families.iter().filter(|family| !family.is_settled(&secrets));
        report.none("families not adopted or not collected", unsettled.map(|family| &family.name));
        report.none("deleted wrongly or too soon", &self.deaths.lock().wrong);
    }
}
