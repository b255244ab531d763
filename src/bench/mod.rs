//! Benchmarks a model on this machine. Requests are timed from the client's side, so another server can be timed in the
//! same way.

mod page;
mod report;
mod suite;
mod tune;
mod work;

pub use report::{Figure, Report, Unit};
pub use suite::{Plan, Suite};
pub use tune::tune;

#[derive(Debug, thiserror::Error)]
pub enum BenchError {
    #[error(transparent)]
    Load(#[from] claw_engine::LoadError),
    #[error(transparent)]
    Model(#[from] claw_chat::Error),
    #[error("cannot make a scratch folder: {0}; check TMPDIR")]
    Scratch(#[from] std::io::Error),
}
