//! Ownership: who is linked to what, what is collected, and above all what is not.
//!
//! A test that an object stays also shows that the collector had its chance: a control object goes,
//! or Orderly says why this one does not.

mod adoption;
mod akv2k8s;
mod audit;
mod awx;
mod clocks;
mod collector;
mod copies;
mod dependents;
mod enforcement;
mod explain;
mod external;
mod helm;
mod hook_resources;
mod in_use;
mod kit;
mod last_check;
mod leaks;
mod leftovers;
mod orphans;
mod outage;
mod owners;
mod presets;
mod references;
mod release;
mod replace;
mod shared_hooks;
mod slow_deletes;
mod suggest;
mod tenants;
mod undo;
mod uninstalled;
mod unknown;
mod used_by;
mod validation;
mod webhook;
mod wording;
