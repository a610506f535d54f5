//! Gives generated objects an owner, and collects those whose owner is gone.

pub mod commands;
pub mod controller;
pub mod copies;
pub mod decide;
pub mod lookup;
pub mod rules;
pub mod webhook;
