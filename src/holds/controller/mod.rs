//! What the leader does for holds.

mod deletions;
mod labels;

use crate::drain::Context;

pub async fn run(context: &Context) {
    tokio::join!(labels::run(context), deletions::run(context));
    // With holds turned off there is nothing more to do, and a controller that ends stops the server.
    std::future::pending::<()>().await;
}
