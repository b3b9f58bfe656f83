//! The systems that olc can compile for, which `target-lexicon` reads from target triples and names.

use std::fmt;

use cranelift_codegen::isa;
use cranelift_codegen::settings::Configurable;
use target_lexicon::{
    self as lexicon, Aarch64Architecture, BinaryFormat, HOST, OperatingSystem, Triple, Vendor,
};

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    X86_64,
    Aarch64,
}

/// It decides the object format and the calling convention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    Linux,
    MacOs,
    Windows,
}

/// The C library and the linker. They have no effect on the code.
pub use lexicon::Environment;

/// A triple that olc supports, less what makes no difference to it, such as a vendor or a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Platform {
    pub architecture: Architecture,
    pub system: System,
    pub environment: Environment,
}

impl Platform {
    pub const ALL: [Self; 8] = {
        use {Architecture::*, Environment::*, System::*};
        const fn row(architecture: Architecture, system: System, environment: Environment) -> Platform {
            Platform { architecture, system, environment }
        }
        [
            row(X86_64, Linux, Gnu),
            row(X86_64, Linux, Musl),
            row(Aarch64, Linux, Gnu),
            row(Aarch64, Linux, Musl),
            row(X86_64, MacOs, Unknown),
            row(Aarch64, MacOs, Unknown),
            row(X86_64, Windows, Msvc),
            row(X86_64, Windows, Gnu),
        ]
    };

    /// Takes the spellings of Rust, and those that `cc -dumpmachine` gives.
    pub fn named(name: &str) -> Result<Self> {
        let triple = respell(name).parse().ok();
        triple.as_ref().and_then(Self::of).ok_or_else(|| {
            let triples = Self::ALL.map(|platform| platform.to_string()).join(", ");
            Error::UnknownTriple(format!(
                "olc cannot compile for the target \"{name}\"\n  help: choose one of {triples}"
            ))
        })
    }

    fn of(triple: &Triple) -> Option<Self> {
        let architecture = [Architecture::X86_64, Architecture::Aarch64]
            .into_iter()
            .find(|architecture| architecture.in_lexicon() == triple.architecture)?;
        let system = match (triple.operating_system, &triple.vendor) {
            (OperatingSystem::Linux, _) => System::Linux,
            (OperatingSystem::Darwin(_) | OperatingSystem::MacOSX(_), Vendor::Apple) => System::MacOs,
            (OperatingSystem::Windows, Vendor::Pc) => System::Windows,
            _ => return None,
        };
        let environment = match triple.environment {
            Environment::GnuLlvm if system == System::Windows => Environment::Gnu,
            other => other,
        };
        let platform = Self { architecture, system, environment };
        if !Self::ALL.contains(&platform) || triple.binary_format != system.binary_format() {
            return None;
        }
        Some(platform)
    }

    /// As Rust spells it.
    pub fn triple(self) -> Triple {
        let (vendor, operating_system) = match self.system {
            System::Linux => (Vendor::Unknown, OperatingSystem::Linux),
            System::MacOs => (Vendor::Apple, OperatingSystem::Darwin(None)),
            System::Windows => (Vendor::Pc, OperatingSystem::Windows),
        };
        Triple {
            architecture: self.architecture.in_lexicon(),
            vendor,
            operating_system,
            environment: self.environment,
            binary_format: self.system.binary_format(),
        }
    }

    /// The one that olc runs on. A host that is not listed gets the first.
    pub fn host() -> Self {
        Self::of(&HOST).unwrap_or(Self::ALL[0])
    }

    /// Whether its code can be linked with olc's own.
    pub fn is_host(self) -> bool {
        self.architecture.is_host()
            && self.system.binary_format() == HOST.binary_format
            && (self.environment == Environment::Musl) == (HOST.environment == Environment::Musl)
    }

    /// Whether each function must start with the instruction that lets an indirect call land on it:
    /// `endbr64` for Intel's CET, or `bti c` for Arm's BTI. Other systems enforce neither.
    pub(crate) fn marks_branch_targets(self) -> bool {
        self.system == System::Linux
    }

    /// Cranelift's back end, with what the system asks of it but no feature of any processor.
    pub(crate) fn isa_builder(self) -> Result<isa::Builder> {
        let mut builder = isa::lookup(self.triple()).map_err(Error::internal)?;
        if self.architecture == Architecture::Aarch64 && self.marks_branch_targets() {
            builder.enable("use_bti").map_err(Error::internal)?;
        }
        Ok(builder)
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.triple().fmt(f)
    }
}

/// Rewrites the spellings of C compilers that `target-lexicon` does not know.
fn respell(name: &str) -> String {
    let parts: Vec<_> = name.split('-').collect();
    let architecture = parts[0];
    match parts[1..] {
        // Arm's own compiler has the vendor `none`, which would be read as a system.
        [_, "linux", environment] => format!("{architecture}-unknown-linux-{environment}"),
        ["redhat" | "suse", "linux"] => format!("{architecture}-unknown-linux-gnu"),
        ["w64", "mingw32"] => format!("{architecture}-pc-windows-gnu"),
        ["w64", "windows", environment] => format!("{architecture}-pc-windows-{environment}"),
        ["apple", system] => match system.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
            "macos" => format!("{architecture}-apple-macosx"),
            system => format!("{architecture}-apple-{system}"),
        },
        _ => name.into(),
    }
}

impl System {
    fn binary_format(self) -> BinaryFormat {
        match self {
            Self::Linux => BinaryFormat::Elf,
            Self::MacOs => BinaryFormat::Macho,
            Self::Windows => BinaryFormat::Coff,
        }
    }
}

impl Architecture {
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    pub fn is_host(self) -> bool {
        self.in_lexicon() == HOST.architecture
    }

    fn in_lexicon(self) -> lexicon::Architecture {
        match self {
            Self::X86_64 => lexicon::Architecture::X86_64,
            Self::Aarch64 => lexicon::Architecture::Aarch64(Aarch64Architecture::Aarch64),
        }
    }

    /// How far a direct call reaches, in bytes.
    pub(crate) fn call_reach(self) -> usize {
        match self {
            Self::X86_64 => 1 << 31,
            Self::Aarch64 => 1 << 27,
        }
    }

    /// Fills a gap in code with traps.
    pub(crate) fn padding(self) -> u8 {
        match self {
            Self::X86_64 => 0xcc,
            Self::Aarch64 => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn triples_are_read_in_their_usual_spellings() {
        for platform in Platform::ALL {
            assert_eq!(Platform::named(&platform.to_string()).unwrap(), platform);
        }
        for (spelling, usual) in [
            ("aarch64-linux-gnu", "aarch64-unknown-linux-gnu"),
            ("aarch64-none-linux-gnu", "aarch64-unknown-linux-gnu"),
            ("arm64-linux-musl", "aarch64-unknown-linux-musl"),
            ("x86_64-pc-linux-gnu", "x86_64-unknown-linux-gnu"),
            ("x86_64-redhat-linux", "x86_64-unknown-linux-gnu"),
            ("x86_64-suse-linux", "x86_64-unknown-linux-gnu"),
            ("x86_64-alpine-linux-musl", "x86_64-unknown-linux-musl"),
            ("arm64-apple-darwin23.1.0", "aarch64-apple-darwin"),
            ("arm64-apple-macos14", "aarch64-apple-darwin"),
            ("x86_64-apple-macosx10.15.0", "x86_64-apple-darwin"),
            ("x86_64-w64-mingw32", "x86_64-pc-windows-gnu"),
            ("x86_64-w64-windows-gnu", "x86_64-pc-windows-gnu"),
            ("x86_64-pc-windows-gnullvm", "x86_64-pc-windows-gnu"),
        ] {
            assert_eq!(Platform::named(spelling).unwrap().to_string(), usual);
        }
    }

    #[test]
    fn other_triples_are_refused() {
        for other in [
            "",
            "-",
            "x86_64",
            "x86_64-unknown-linux-gnux32",
            "x86_64-linux-android",
            "x86_64-unknown-freebsd",
            "x86_64-pc-windows-msvc-elf",
            "x86_64-uwp-windows-msvc",
            "x86_64h-apple-darwin",
            "i686-unknown-linux-gnu",
            "aarch64_be-unknown-linux-gnu",
            "aarch64-pc-windows-msvc",
            "aarch64-apple-ios",
        ] {
            assert!(matches!(Platform::named(other), Err(Error::UnknownTriple(_))), "{other}");
        }
    }
}
