//! The systems that olc can compile for, by target triple.

use std::env::consts::{ARCH, OS};

use crate::Error;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Platform {
    /// As Rust spells it.
    pub triple: &'static str,
    pub architecture: Architecture,
    pub system: System,
}

impl Platform {
    pub const ALL: [Self; 8] = {
        use {Architecture::*, System::*};
        const fn row(triple: &'static str, architecture: Architecture, system: System) -> Platform {
            Platform { triple, architecture, system }
        }
        [
            row("x86_64-unknown-linux-gnu", X86_64, Linux),
            row("x86_64-unknown-linux-musl", X86_64, Linux),
            row("aarch64-unknown-linux-gnu", Aarch64, Linux),
            row("aarch64-unknown-linux-musl", Aarch64, Linux),
            row("x86_64-apple-darwin", X86_64, MacOs),
            row("aarch64-apple-darwin", Aarch64, MacOs),
            row("x86_64-pc-windows-msvc", X86_64, Windows),
            row("x86_64-pc-windows-gnu", X86_64, Windows),
        ]
    };

    /// Takes the spellings of Rust, and those that `cc -dumpmachine` gives.
    pub fn named(triple: &str) -> Result<Self, Error> {
        let parts: Vec<_> = triple.split('-').collect();
        let is_macos = |system: &str| {
            let name = system.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            ["darwin", "macos", "macosx"].contains(&name)
        };
        let rest = match parts[1..] {
            ["linux", "gnu"] | [_, "linux", "gnu"] | ["redhat" | "suse", "linux"] => "unknown-linux-gnu",
            ["linux", "musl"] | [_, "linux", "musl"] => "unknown-linux-musl",
            ["apple", system] if is_macos(system) => "apple-darwin",
            ["pc", "windows", "msvc"] => "pc-windows-msvc",
            ["pc" | "w64", "windows", "gnu" | "gnullvm"] | ["w64", "mingw32"] => "pc-windows-gnu",
            _ => "",
        };
        let usual = format!("{}-{rest}", if parts[0] == "arm64" { "aarch64" } else { parts[0] });
        let known = Self::ALL.into_iter().find(|platform| platform.triple == usual);
        known.ok_or_else(|| Error::UnknownTriple(triple.into()))
    }

    /// The one that olc runs on. A host that is not listed gets the first.
    pub fn host() -> Self {
        Self::ALL.into_iter().find(|platform| platform.is_host()).unwrap_or(Self::ALL[0])
    }

    /// Whether it is the one that olc was built for.
    pub fn is_host(self) -> bool {
        let system = match OS {
            "macos" => System::MacOs,
            "windows" => System::Windows,
            _ => System::Linux,
        };
        self.system == system
            && self.triple.ends_with("musl") == cfg!(target_env = "musl")
            && self.architecture.is_host()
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
        self.name() == ARCH
    }

    /// Fills the gaps between functions with traps.
    pub(crate) fn padding(self) -> u8 {
        match self {
            Self::X86_64 => 0xcc,
            Self::Aarch64 => 0,
        }
    }
}

#[test]
fn triples_are_read_in_their_usual_spellings() {
    for platform in Platform::ALL {
        assert_eq!(Platform::named(platform.triple).unwrap(), platform);
    }
    for (spelling, usual) in [
        ("aarch64-linux-gnu", "aarch64-unknown-linux-gnu"),
        ("x86_64-alpine-linux-musl", "x86_64-unknown-linux-musl"),
        ("arm64-apple-darwin23.1.0", "aarch64-apple-darwin"),
        ("x86_64-w64-mingw32", "x86_64-pc-windows-gnu"),
    ] {
        assert_eq!(Platform::named(spelling).unwrap().triple, usual);
    }
    for other in ["", "x86_64", "x86_64-unknown-linux-gnux32", "aarch64-pc-windows-msvc", "aarch64-apple-ios"]
    {
        assert!(Platform::named(other).is_err(), "{other}");
    }
}
