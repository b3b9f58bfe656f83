//! Image pipelines as compiled code.

#[path = "../../../frontends/image/tests/pipelines/cases/mod.rs"]
mod cases;
mod commands;
#[allow(dead_code)]
#[path = "../interface/folder.rs"]
mod folder;
mod models;
mod operations;
mod pictures;
mod pitch;
mod schedules;
