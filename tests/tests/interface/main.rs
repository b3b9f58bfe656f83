//! Tests of what users touch: the command line, the C interface and the Rust library.

mod build_systems;
mod c_programs;
mod commands;
mod contributing;
mod errors;
mod folder;
mod headers;
mod inventory;
mod library;
mod models;
mod report;
mod terminal;
mod tuning;
