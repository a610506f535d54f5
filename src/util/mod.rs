//! Pure helpers that know nothing of Orderly's features.

pub mod duration;
pub mod field_path;
#[cfg(test)]
pub mod fuzz;
pub mod pem;
pub mod text;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// A length as the API's counters hold it.
pub fn count(length: usize) -> u32 {
    u32::try_from(length).unwrap_or(u32::MAX)
}

/// Stands in for a value in a large set. It differs between builds, so it is never stored.
pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
