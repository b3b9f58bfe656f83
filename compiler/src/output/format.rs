//! The kinds of file that olc writes code in.

use std::path::{Path, PathBuf};

use olc_targets::{Platform, System, WasmBundle};

use super::pool;
use crate::{Error, Result, Visibility};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Object,
    Archive,
    Shared,
    /// A linked WebAssembly module, for its loader.
    Wasm,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("o" | "obj") => Ok(Self::Object),
            Some("a" | "lib") => Ok(Self::Archive),
            Some("so" | "dylib" | "dll") => Ok(Self::Shared),
            Some("wasm") => Ok(Self::Wasm),
            _ => Err(Error::InvalidOption(format!(
                "{}: the output must end in .o, .a or .so, or else .obj, .lib, .dll, .dylib or .wasm",
                path.display()
            ))),
        }
    }

    /// The files that are written beside `path`: a header, or a loader and its types. TypeScript looks for those
    /// of a `.mjs` file only in a `.d.mts`, and other tools in a `.d.ts`.
    pub fn companions(self, path: &Path) -> Vec<PathBuf> {
        let extensions: &[&str] = if self == Self::Wasm { &["mjs", "d.ts", "d.mts"] } else { &["h"] };
        extensions.iter().map(|extension| path.with_extension(extension)).collect()
    }

    /// The format of `path`, if olc can write it for `platform` with that visibility.
    pub fn checked(path: &Path, platform: Platform, visibility: Visibility) -> Result<Self> {
        let format = Self::of(path)?;
        let refuse = |problem: String| Err(Error::InvalidOption(format!("{}: {problem}", path.display())));
        match (format, platform.is_wasm()) {
            (Self::Wasm, false) => {
                return refuse(format!(
                    "code for {platform} is no WebAssembly\n  help: compile for the target {}",
                    WasmBundle::TRIPLE
                ));
            }
            (Self::Wasm, true) if visibility == Visibility::Hidden => {
                return refuse(
                    "with hidden visibility, the loader could not call the model\n  \
                     help: write a .o or .a, and link that into a module of your own"
                        .into(),
                );
            }
            (Self::Shared, true) => {
                return refuse("WebAssembly has no such libraries\n  help: write a .wasm, .o or .a".into());
            }
            _ => {}
        }
        if format != Self::Shared {
            return Ok(format);
        }
        if !pool::is_held_for(platform) {
            return Err(Error::InvalidOption(format!(
                "{}: olc cannot link a shared library for {platform}\n  \
                 help: write a .o or .a and link it there; {}",
                path.display(),
                pool::how_to_build(platform)
            )));
        }
        let usual = match platform.system {
            System::MacOs => "dylib",
            System::Windows => "dll",
            _ => "so",
        };
        // Every system loads a library that is named as a `.so`, so one script can serve them all.
        if path.extension().is_some_and(|extension| extension != usual && extension != "so") {
            return Err(Error::InvalidOption(format!(
                "{}: a shared library for {platform} ends in .{usual}\n  \
                 help: for another system, write a .o or .a with --target, and link it there",
                path.display()
            )));
        }
        if visibility == Visibility::Hidden {
            return Err(Error::InvalidOption(format!(
                "{}: with hidden visibility, nothing could call the model in this shared library\n  \
                 help: write a .o or .a, and link that into a library of your own",
                path.display()
            )));
        }
        Ok(format)
    }
}
