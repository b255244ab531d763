//! End-to-end tests that run the real binary in temporary folders.

mod assistant;
mod background_model;
mod bench;
mod bundle;
mod chat;
mod eval;
mod hub;
mod launch;
mod local;
mod offline;
mod provider;
mod pty;
mod run;
mod serve;
mod terminal;
mod tiny;
mod upkeep;
mod world;

mod pull {
    mod commands;
    mod import;
    mod network;
    mod projector;
}
