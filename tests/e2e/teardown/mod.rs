//! Namespace deletion: the order of a drain, what blocks one, and what people can do about it.

mod abandon;
mod actions;
mod clients;
mod crashes;
mod creation;
mod diagnosis;
mod dry_runs;
mod hive;
mod hook;
mod latch;
mod operators;
mod order;
mod outages;
mod patience;
mod plan;
mod propagation;
mod reach;
mod record;
mod status;
mod steps;
mod terminating;
mod widening;
mod wording;
