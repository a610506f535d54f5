//! Orderly.
