//! Finds the C compiler that links a shared library, and gives it the flags of its system.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use olc_targets::{Architecture, Platform, System};

use super::SharedLibrary;

pub(super) struct Driver {
    /// What messages call it.
    pub name: String,
    command: Command,
}

impl Driver {
    /// The one that `CC` names, or else the system's usual one.
    pub fn find(platform: Platform) -> Self {
        if let Some(given) = std::env::var("CC").ok().filter(|given| !given.trim().is_empty()) {
            return Self::named(&given);
        }
        #[cfg(windows)]
        if platform.environment == olc_targets::Environment::Msvc
            && let Some(command) = find_msvc_tools::find(platform.architecture.name(), "cl.exe")
        {
            return Self { name: "cl".into(), command };
        }
        Self::named(if platform.system == System::Windows { "gcc" } else { "cc" })
    }

    /// Takes a program and its first arguments, or a program's whole path, which may have spaces.
    fn named(name: &str) -> Self {
        let words = if Path::new(name).is_file() { vec![name] } else { name.split_whitespace().collect() };
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        Self { name: name.into(), command }
    }

    fn takes_microsofts_flags(&self) -> bool {
        let program = Path::new(self.command.get_program()).file_stem().unwrap_or_default();
        program.eq_ignore_ascii_case("cl") || program.to_string_lossy().starts_with("clang-cl")
    }

    /// The command that links `objects` as `output`, which is then moved to the library's path.
    pub fn link_command(self, library: &SharedLibrary, objects: &[&str], output: &OsStr) -> Command {
        let is_microsofts = self.takes_microsofts_flags();
        let mut command = self.command;
        let prefixed = |prefix: &str, name: &OsStr| OsString::from_iter([prefix.as_ref(), name]);
        match library.platform.system {
            System::Windows if is_microsofts => {
                command.args(["/nologo", "/LD"]).arg(prefixed("/Fe", output)).args(objects);
                // No object names a C library. With the static one, the DLL needs only Windows itself.
                command.args(["/link", "/Brepro", "/defaultlib:libcmt", "kernel32.lib"])
            }
            System::Windows => {
                command.args(["-shared", "-o"]).arg(output).args(objects);
                // The flag keeps the time out of the header with MinGW, and the variable with `lld-link`, which
                // like Microsoft's linker only warns of the flag.
                command.arg("-Wl,--no-insert-timestamp").env("SOURCE_DATE_EPOCH", "0")
            }
            System::MacOs => {
                let is_arm = library.platform.architecture == Architecture::Aarch64;
                command.args(["-dynamiclib", "-o"]).arg(output).args(objects);
                command.args(["-arch", if is_arm { "arm64" } else { "x86_64" }]);
                command
                    .arg("-install_name")
                    .arg(prefixed("@rpath/", library.path.file_name().unwrap_or_default()))
            }
            _ => command.args(["-shared", "-o"]).arg(output).args(objects).args(["-pthread", "-lm"]),
        };
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compiler_gets_the_flags_of_its_system() {
        for (compiler, triple, path, expected) in [
            ("ccache cc", "aarch64-linux-gnu", "m.so", "cc -shared -o out a.o -pthread -lm"),
            ("gcc", "x86_64-pc-windows-gnu", "m.dll", "-shared -o out a.o -Wl,--no-insert-timestamp"),
            ("clang", "x86_64-pc-windows-msvc", "m.dll", "-shared -o out a.o -Wl,--no-insert-timestamp"),
            (
                "CL.EXE",
                "x86_64-pc-windows-msvc",
                "m.dll",
                "/nologo /LD /Feout a.o /link /Brepro /defaultlib:libcmt kernel32.lib",
            ),
            (
                "cc",
                "aarch64-apple-darwin",
                "lib/m.dylib",
                "-dynamiclib -o out a.o -arch arm64 -install_name @rpath/m.dylib",
            ),
        ] {
            let platform = Platform::named(triple).unwrap();
            let library = SharedLibrary { path: path.as_ref(), platform, exports: Vec::new() };
            let command = Driver::named(compiler).link_command(&library, &["a.o"], "out".as_ref());
            assert_eq!(command.get_args().collect::<Vec<_>>().join(" ".as_ref()), expected);
        }
    }
}
