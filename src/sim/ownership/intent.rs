//! What a Secret's user meant. It goes only by what really happened, and knows nothing of how Orderly decides.

use serde_json::Value;

use super::world::{ELSEWHERE, KEEP, Place, RESTORED, Secret, World, reference, serial_of, text};
use crate::sim::play::{Checked, require};

pub const OWNER_GONE_FOR: i64 = 60;
/// The time that `kubectl replace --force` or a rename may take.
const REPLACEMENT: i64 = 10;
pub const NEVER_OWNED_FOR: i64 = 100;

/// What a set of rules says.
#[derive(Clone, Copy, Default)]
pub struct Meaning {
    /// The kinds that own a Secret, under the name in its label `of`.
    pub owner_kinds: &'static [&'static str],
    /// Where those are, if not beside the Secret.
    pub owner_namespace: Option<&'static str>,
    /// An owner must name the Secret in `spec.secretName`.
    pub confirms: bool,
    pub by_use: bool,
    pub collects_never_owned: bool,
}

impl Meaning {
    pub fn owners(&self, secret: &Value) -> Vec<Place> {
        let name = secret["metadata"]["labels"]["of"].as_str().unwrap_or_default();
        let namespace = self.owner_namespace.unwrap_or(text(secret, "namespace"));
        self.owner_kinds.iter().map(|kind| ((*kind).to_owned(), namespace.to_owned(), name.to_owned())).collect()
    }

    /// The Secret is deleted by its reference. With no rule, only its references are in force.
    pub fn check_garbage_collection(&self, world: &World, secret: &Secret, has_rule: bool) -> Checked {
        let object = &secret.object;
        require(world.is_garbage(object), "an object was deleted after its reference was removed or moved")?;
        require(object["metadata"]["annotations"][KEEP].is_null(), "an object marked keep was deleted")?;
        let owner = reference(object).unwrap_or(&Value::Null);
        let uid = owner["uid"].as_str().unwrap_or_default();
        require(!world.uninstalled.contains(uid), "an object went with its owner's CRD")?;
        require(!secret.is_orphan, "an orphan or a backup was deleted")?;
        require(!secret.users.contains_key("Pod"), "an object was deleted that a Pod uses")?;
        let is_used_elsewhere = ELSEWHERE.iter().any(|how| secret.users.contains_key(how));
        require(!is_used_elsewhere, "an object was deleted that a custom resource or a volume uses")?;
        let place = [&owner["kind"], &object["metadata"]["namespace"], &owner["name"]];
        let place = Place::from(place.map(|part| part.as_str().unwrap().to_owned()));
        require(!world.owners.contains_key(&place), "an object was deleted whose owner had been replaced")?;
        require(world.now - world.lived_until[uid] >= REPLACEMENT, "an owner had no time to be replaced")?;
        if !has_rule {
            return Ok(());
        }
        let has_owner = self.owners(object).iter().any(|place| world.owners.contains_key(place));
        require(!has_owner, "an object was deleted that has another owner")?;
        let is_confirmed = world.named.contains(&(uid.to_owned(), text(object, "name").to_owned()));
        require(!self.confirms || is_confirmed, "a copy went with the owner of its original")?;
        let is_given_up = self.confirms && secret.given_up_by.as_deref() == Some(uid);
        require(!is_given_up, "an object went with an owner that had given it up")?;
        let is_named = owner["name"] == object["metadata"]["labels"]["of"];
        require(is_named, "an object went with an owner that it no longer names")
    }

    /// Orderly's collector deletes the Secret. What began after its first read, at `serial`, cannot stop that.
    pub fn check_collection(&self, world: &World, secret: &Secret, serial: u64) -> Checked {
        let (object, owners) = (&secret.object, self.owners(&secret.object));
        let metadata = &object["metadata"];
        require(metadata["annotations"][KEEP].is_null(), "an object marked keep was deleted")?;
        let is_tracked = metadata["labels"]["of"].is_string() && reference(object).is_none();
        require(is_tracked, "an object to be left alone was deleted")?;
        require(!secret.is_orphan, "an orphan or a backup was deleted")?;
        let is_present = |place: &Place| world.owners.get(place).is_some_and(|owner| serial_of(owner) <= serial);
        require(!owners.iter().any(is_present), "an object was deleted whose owner is present")?;
        let is_used = |how: &str| secret.users.get(how).is_some_and(|since| *since <= serial);
        require(!is_used("Pod"), "an object was deleted that a Pod uses")?;
        let is_used_elsewhere = ELSEWHERE.into_iter().any(is_used);
        require(!is_used_elsewhere, "an object was deleted that a custom resource or a volume uses")?;
        require(!self.by_use || !is_used("Release"), "an object of a live Helm release was deleted")?;

        let may_go_unowned = self.collects_never_owned && metadata["labels"][RESTORED].is_null();
        let met: Vec<&String> = owners.iter().filter_map(|place| secret.met.get(place)).flatten().collect();
        require(may_go_unowned || self.by_use || !met.is_empty(), "an object was deleted whose owner never existed")?;
        let was_deleted = met.iter().any(|uid| !world.uninstalled.contains(*uid));
        require(may_go_unowned || self.by_use || was_deleted, "an object went with its owner's CRD")?;
        let needed = owners.iter().filter_map(|place| world.present_until.get(place).copied());
        let needed_until = needed.chain(secret.used_until.filter(|_| self.by_use)).fold(secret.born, i64::max);
        require(world.now - needed_until >= OWNER_GONE_FOR, "an object was deleted before its period had passed")
    }
}
