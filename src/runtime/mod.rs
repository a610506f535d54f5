//! What keeps a long-running server going.

pub mod leader_election;
pub mod metrics;
pub mod queue;
pub mod tasks;

pub use self::queue::{Backoff, WorkQueue};

pub fn random_hex(bytes: usize) -> anyhow::Result<String> {
    let mut random = vec![0; bytes];
    ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut random)
        .map_err(|_| anyhow::anyhow!("the system gives no random numbers"))?;
    Ok(data_encoding::HEXLOWER.encode(&random))
}
