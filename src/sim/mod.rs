//! The simulations: seeded histories that put the pure decisions through faults and races, and check the promises.

mod drain;
mod holds;
mod leaks;
mod needs;
mod ownership;
mod play;
mod uninstall;
