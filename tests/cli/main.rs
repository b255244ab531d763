//! The real binary, driven in scratch folders.

mod hub;
mod run;
mod tiny;
mod world;

mod pull {
    mod commands;
    mod import;
    mod network;
}
