//! The only code that lists or watches many objects. Most of it is methods of `Cluster`.
//!
//! | To read | Use |
//! |---|---|
//! | one kind, live | `metas` or `list`, or `each` if there may be too many objects to keep |
//! | many kinds, live | `read_many`, which gives what it could not read as `Unlisted` |
//! | what many wait for at once, live | `SharedReads` |
//! | the same for each object of a batch | `Memo` |
//! | the same for each of many requests in a row | `Recent` |
//! | changes | `watch_metas`, `watch_objects` or `KindWatches`; `reflect`, `follow` or `KindStore` to keep a map. No deletion may rest on these. |
//! | when to read again | `Changes`, in place of polling |
//! | bindings and roles | `bindings`, `role_of` and `rbac` live, or `WatchedRbac` |
//! | the volumes that are deleted with their claims, live | `disks` |
//! | Helm's release records, live | `helm` |
//! | which kinds there are | `Discovery` |

mod changes;
mod discovery;
pub mod helm;
mod kind_store;
mod kind_watches;
mod list;
mod many;
mod memo;
mod rbac;
mod scope;
mod shared_reads;
mod store;
mod volumes;
mod watch;

pub use self::changes::{Changes, Interest, Subscription};
pub use self::discovery::Discovery;
pub use self::kind_store::KindStore;
pub use self::kind_watches::KindWatches;
pub use self::many::{CONCURRENT_READS, Read};
pub use self::memo::{Listed, Listing, Memo, Recent};
pub use self::rbac::WatchedRbac;
pub use self::scope::Scope;
pub use self::shared_reads::SharedReads;
pub use self::store::{Change, Store, follow};
pub use self::watch::Event;
