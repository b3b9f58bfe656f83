//! The kinds of file that olc writes code in.

use std::path::Path;

use olc_targets::{Platform, System};

use super::pool;
use crate::{Error, Result, Visibility};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Object,
    Archive,
    Shared,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("o" | "obj") => Ok(Self::Object),
            Some("a" | "lib") => Ok(Self::Archive),
            Some("so" | "dylib" | "dll") => Ok(Self::Shared),
            _ => Err(Error::InvalidOption(format!(
                "{}: the output must end in .o, .a or .so, or else .obj, .lib, .dll or .dylib",
                path.display()
            ))),
        }
    }

    /// The format of `path`, if olc can write it for `platform` with that visibility.
    pub fn checked(path: &Path, platform: Platform, visibility: Visibility) -> Result<Self> {
        let format = Self::of(path)?;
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
