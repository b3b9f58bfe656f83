//! The `olc` command again, because Cargo gives tests only the programs of their own package.

fn main() -> std::process::ExitCode {
    olc::cli::main(std::env::args_os()).into()
}
