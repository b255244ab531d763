//! Manages claw's installation: updating the binary, and running the server as a service.

pub mod service;
pub mod update;
