//! The `olc` command.

#[global_allocator]
static ALLOCATOR: olc::cli::Allocator = olc::cli::Allocator;

fn main() -> std::process::ExitCode {
    olc::cli::main(std::env::args_os()).into()
}
