//! End-to-end tests that run the real binary in temporary folders.

mod assistant;
mod bench;
mod bundle;
mod eval;
mod hub;
mod launch;
mod local;
mod offline;
mod run;
mod serve;
mod tiny;
mod upkeep;
mod world;

mod pull {
    mod commands;
    mod import;
    mod network;
}
