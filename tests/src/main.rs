//! The `olc` command again, because Cargo gives tests only the programs of their own package.

#[global_allocator]
static ALLOCATOR: olc::cli::Allocator = olc::cli::Allocator;

fn main() -> std::process::ExitCode {
    olc::cli::main(std::env::args_os()).into()
}
