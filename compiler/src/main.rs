//! The `olc` command.

fn main() -> std::process::ExitCode {
    olc::cli::main(std::env::args_os()).into()
}
