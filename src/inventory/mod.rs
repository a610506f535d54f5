//! The only code that lists or watches many objects. Most of it is methods of `Cluster`.
//!
//! | To read | Use |
//! |---|---|
//! | one kind, live | `metas` or `list`, or `each` if there may be too many objects to keep |
//! | many kinds, live | `read_many`, which gives what it could not read as `Unlisted` |
//! | what many wait for at once, live | `SharedReads` |
//! | the same for each object of a batch | `Memo` |
//! | changes | `watch_metas` or `watch_objects`; `reflect` or `follow` to keep a map. No deletion may rest on these. |
//! | when to read again | `Changes`, in place of polling |
//! | bindings and roles, live | `bindings`, `role_of`, `rbac` |
//! | Helm's release records, live | `helm` |
//! | which kinds there are | `Discovery` |

mod changes;
mod discovery;
pub mod helm;
mod list;
mod many;
mod memo;
mod rbac;
mod scope;
mod shared_reads;
mod store;
mod watch;

pub use self::changes::{Changes, Interest, Subscription};
pub use self::discovery::Discovery;
pub use self::many::{CONCURRENT_READS, Read};
pub use self::memo::{Listed, Listing, Memo};
pub use self::scope::Scope;
pub use self::shared_reads::SharedReads;
pub use self::store::{Change, Store, follow};
pub use self::watch::Event;
