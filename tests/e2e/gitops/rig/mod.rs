//! Clusters with the real controllers on them, and the means to run a case on each.

mod app;
pub mod argo;
mod case;
pub mod flux;
mod git;
mod node;
pub mod objects;
mod operator;
pub mod programs;
mod world;

pub use self::{
    app::{App, Deployer},
    case::{CLEAN, LATE, LIMIT, side_by_side},
    operator::Bundle,
    world::{ARGO, FLUX, World, argo_pair, crowded_pair, flux_pair, private_pair},
};
