//! Tests of what users touch: the command line, the C interface and the Rust library.

mod architecture;
mod bad_numbers;
mod build_systems;
mod c_programs;
mod commands;
mod concurrency;
mod contributing;
mod errors;
mod folder;
mod headers;
mod inventory;
mod library;
mod memory;
mod models;
mod ranges;
mod report;
mod scaling;
mod stack;
mod terminal;
mod tuning;
mod tuning_keys;
