//! Whether an object is in use: what names it, and so would break without it.

pub mod mentions;
mod names;
mod user;

pub use self::names::{IDENTITIES, Name, can_be_named, has_known_users, home, names_in, spellings, users};
pub use self::user::{User, can_run, deciding_owners, has_finished, kept};
