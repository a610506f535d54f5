//! The only code that lists or watches many objects. Most of it is methods of `Cluster`.
//!
//! | To read | Use |
//! |---|---|
//! | one kind, live | `metas` or `list`, or `each` if there may be too many objects to keep |
//! | many kinds, live | `read_many`, which gives what it could not read as `Unlisted` |
//! | what many wait for at once, live | `SharedReads` |
//! | changes | `watch`, or `reflect` for a kind with few objects. No deletion may rest on these. |
//! | when to read again | `Changes`, in place of polling |
//! | which kinds there are | `Discovery` |

mod changes;
mod discovery;
mod list;
mod many;
mod scope;
mod shared_reads;
mod watch;

pub use self::changes::{Changes, Interest, Subscription};
pub use self::discovery::Discovery;
pub use self::many::{CONCURRENT_READS, Read};
pub use self::scope::Scope;
pub use self::shared_reads::SharedReads;
pub use self::watch::{Event, Store};
