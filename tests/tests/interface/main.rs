//! Tests of what users touch: the command line, the C interface and the Rust library.

mod c_programs;
mod commands;
mod errors;
mod folder;
mod inventory;
mod library;
mod models;
mod tuning;
