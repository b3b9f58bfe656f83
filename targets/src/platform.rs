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
    Wasm32,
}

/// It decides the object format and the calling convention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    /// Android too, which is an [`Environment`] of it.
    Linux,
    MacOs,
    Windows,
    Ios,
    /// No operating system: ELF, and the calling convention of Linux.
    BareMetal,
    /// WebAssembly in any host, and under WASI. A model calls neither, so its code is the same.
    AnyHost,
    Wasi,
}

/// The C library and the linker. They have no effect on a model's kernels.
pub use lexicon::Environment;

/// A triple that olc supports, less what makes no difference to it, such as a vendor or a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Platform {
    pub architecture: Architecture,
    pub system: System,
    pub environment: Environment,
}

impl Platform {
    pub const ALL: [Self; 19] = {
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
            row(Aarch64, Windows, Msvc),
            row(Aarch64, Windows, Gnu),
            row(Aarch64, Linux, Android),
            row(X86_64, Linux, Android),
            row(Aarch64, Ios, Unknown),
            row(Aarch64, Ios, Sim),
            row(X86_64, Ios, Unknown),
            row(Aarch64, BareMetal, Unknown),
            row(X86_64, BareMetal, Unknown),
            row(Wasm32, AnyHost, Unknown),
            row(Wasm32, Wasi, Unknown),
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
        let architecture = Architecture::ALL
            .into_iter()
            .find(|architecture| architecture.in_lexicon() == triple.architecture)?;
        let system = match (triple.operating_system, &triple.vendor) {
            (OperatingSystem::Linux, _) => System::Linux,
            (OperatingSystem::Darwin(_) | OperatingSystem::MacOSX(_), Vendor::Apple) => System::MacOs,
            (OperatingSystem::Windows, Vendor::Pc) => System::Windows,
            (OperatingSystem::IOS(_), Vendor::Apple) => System::Ios,
            (OperatingSystem::None_, _) => System::BareMetal,
            (OperatingSystem::Unknown, _) => System::AnyHost,
            (OperatingSystem::Wasi | OperatingSystem::WasiP1, _) => System::Wasi,
            _ => return None,
        };
        let environment = match triple.environment {
            Environment::GnuLlvm if system == System::Windows => Environment::Gnu,
            // No iPhone has such a processor, so Rust does not say that this is the simulator.
            Environment::Sim if architecture == Architecture::X86_64 => Environment::Unknown,
            other => other,
        };
        let platform = Self { architecture, system, environment };
        let is_implied = system == System::BareMetal && triple.binary_format == BinaryFormat::Unknown;
        // `target-lexicon` takes wasip1 for ELF.
        let has_format =
            is_implied || system == System::Wasi || triple.binary_format == system.binary_format();
        (has_format && Self::ALL.contains(&platform)).then_some(platform)
    }

    pub fn triple(self) -> Triple {
        let (vendor, operating_system) = match self.system {
            System::Linux => (Vendor::Unknown, OperatingSystem::Linux),
            System::MacOs => (Vendor::Apple, OperatingSystem::Darwin(None)),
            System::Windows => (Vendor::Pc, OperatingSystem::Windows),
            System::Ios => (Vendor::Apple, OperatingSystem::IOS(None)),
            System::BareMetal => (Vendor::Unknown, OperatingSystem::None_),
            System::AnyHost => (Vendor::Unknown, OperatingSystem::Unknown),
            System::Wasi => (Vendor::Unknown, OperatingSystem::WasiP1),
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
        // Code from either of the toolchains for Windows links with the other's.
        let has_same_libraries =
            |host: Self| self.system == System::Windows || self.environment == host.environment;
        let host = Self::host();
        self.architecture.is_host() && self.system == host.system && has_same_libraries(host)
    }

    /// Whether its code is WebAssembly, which goes into no [`Image`](crate::Image).
    pub fn is_wasm(self) -> bool {
        self.architecture == Architecture::Wasm32
    }

    /// Whether its code runs on a Mac, as that for the simulator of iOS does.
    pub(crate) fn is_on_a_mac(self) -> bool {
        let is_simulator = self.environment == Environment::Sim || self.architecture == Architecture::X86_64;
        self.system == System::MacOs || self.system == System::Ios && is_simulator
    }

    /// Whether each function must start with the instruction that lets an indirect call land on it:
    /// `endbr64` for Intel's CET, or `bti c` for Arm's BTI. Only linkers of ELF ask for either.
    pub(crate) fn marks_branch_targets(self) -> bool {
        self.system.binary_format() == BinaryFormat::Elf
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

/// As Rust spells it.
impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut triple = self.triple();
        match (self.architecture, self.system, self.environment) {
            (_, System::BareMetal, _) => triple.binary_format = BinaryFormat::Unknown,
            (_, System::Wasi, _) => triple.binary_format = BinaryFormat::Elf,
            (Architecture::Aarch64, System::Windows, Environment::Gnu) => {
                triple.environment = Environment::GnuLlvm
            }
            _ => {}
        }
        triple.fmt(f)
    }
}

/// The arm for WebAssembly in a question about an [`Image`](crate::Image). Cranelift has no back end for it, so no
/// image is ever made.
pub(crate) fn no_machine_code() -> ! {
    unreachable!("WebAssembly is no machine code")
}

/// Rewrites the spellings of C compilers that `target-lexicon` does not know.
fn respell(name: &str) -> String {
    let parts: Vec<_> = name.split('-').collect();
    let architecture = parts[0];
    let unversioned =
        |part: &str| part.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').to_string();
    match parts[1..] {
        [.., "linux", environment] if unversioned(environment) == "android" => {
            format!("{architecture}-linux-android")
        }
        // Arm's own compiler has the vendor `none`, which would be read as a system.
        [_, "linux", environment] => format!("{architecture}-unknown-linux-{environment}"),
        ["redhat" | "suse", "linux"] => format!("{architecture}-unknown-linux-gnu"),
        ["w64", "mingw32"] => format!("{architecture}-pc-windows-gnu"),
        ["w64", "windows", environment] => format!("{architecture}-pc-windows-{environment}"),
        ["apple", system] => match &*unversioned(system) {
            "macos" => format!("{architecture}-apple-macosx"),
            system => format!("{architecture}-apple-{system}"),
        },
        ["apple", system, "simulator"] => format!("{architecture}-apple-{}-sim", unversioned(system)),
        ["elf"] | ["none" | "unknown" | "pc", "elf"] | ["none" | "unknown", "none" | "unknown", "elf"] => {
            format!("{architecture}-unknown-none")
        }
        _ => name.into(),
    }
}

impl System {
    pub fn is_apple(self) -> bool {
        matches!(self, Self::MacOs | Self::Ios)
    }

    fn binary_format(self) -> BinaryFormat {
        match self {
            Self::Linux | Self::BareMetal => BinaryFormat::Elf,
            Self::MacOs | Self::Ios => BinaryFormat::Macho,
            Self::Windows => BinaryFormat::Coff,
            Self::AnyHost | Self::Wasi => BinaryFormat::Wasm,
        }
    }
}

impl Architecture {
    pub(crate) const ALL: [Self; 3] = [Self::X86_64, Self::Aarch64, Self::Wasm32];

    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
            Self::Wasm32 => "wasm32",
        }
    }

    pub fn is_host(self) -> bool {
        self.in_lexicon() == HOST.architecture
    }

    fn in_lexicon(self) -> lexicon::Architecture {
        match self {
            Self::X86_64 => lexicon::Architecture::X86_64,
            Self::Aarch64 => lexicon::Architecture::Aarch64(Aarch64Architecture::Aarch64),
            Self::Wasm32 => lexicon::Architecture::Wasm32,
        }
    }

    /// How far a direct call reaches, in bytes.
    pub(crate) fn call_reach(self) -> usize {
        match self {
            Self::X86_64 => 1 << 31,
            Self::Aarch64 => 1 << 27,
            Self::Wasm32 => no_machine_code(),
        }
    }

    /// Fills a gap in code with traps.
    pub(crate) fn padding(self) -> u8 {
        match self {
            Self::X86_64 => 0xcc,
            Self::Aarch64 => 0,
            Self::Wasm32 => no_machine_code(),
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
            ("wasm32-unknown-wasi", "wasm32-wasip1"),
            ("wasm32", "wasm32-unknown-unknown"),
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
            ("aarch64-w64-mingw32", "aarch64-pc-windows-gnullvm"),
            ("arm64-pc-windows-msvc", "aarch64-pc-windows-msvc"),
            ("aarch64-linux-android21", "aarch64-linux-android"),
            ("aarch64-none-linux-android34", "aarch64-linux-android"),
            ("x86_64-unknown-linux-android", "x86_64-linux-android"),
            ("arm64-apple-ios17.0", "aarch64-apple-ios"),
            ("arm64-apple-ios17.0-simulator", "aarch64-apple-ios-sim"),
            ("x86_64-apple-ios13.0-simulator", "x86_64-apple-ios"),
            ("aarch64-none-elf", "aarch64-unknown-none"),
            ("aarch64-unknown-none-elf", "aarch64-unknown-none"),
            ("x86_64-elf", "x86_64-unknown-none"),
            ("x86_64-unknown-unknown-elf", "x86_64-unknown-none"),
        ] {
            assert_eq!(Platform::named(spelling).unwrap().to_string(), usual);
        }
    }

    #[test]
    fn only_the_hosts_own_system_is_the_host() {
        let host = Platform::host();
        for platform in Platform::ALL.into_iter().filter(|&platform| platform != host && !cfg!(windows)) {
            assert!(!platform.is_host(), "{platform}");
        }
        assert!(host.is_host());
    }

    #[test]
    fn other_triples_are_refused() {
        for other in [
            "",
            "-",
            "x86_64",
            "x86_64-unknown-linux-gnux32",
            "armv7-linux-androideabi",
            "x86_64-unknown-freebsd",
            "x86_64-pc-windows-msvc-elf",
            "x86_64-uwp-windows-msvc",
            "x86_64h-apple-darwin",
            "i686-unknown-linux-gnu",
            "aarch64_be-unknown-linux-gnu",
            "arm64ec-pc-windows-msvc",
            "arm64e-apple-ios",
            "aarch64-apple-ios-macabi",
            "aarch64-apple-tvos",
            "aarch64-unknown-none-softfloat",
        ] {
            assert!(matches!(Platform::named(other), Err(Error::UnknownTriple(_))), "{other}");
        }
    }
}
