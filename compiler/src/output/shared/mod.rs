//! Has the C compiler link a model and the thread pool as a shared library.

mod driver;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::Path;

use olc_runtime::c_library;
use olc_targets::{Platform, System};

use self::driver::Driver;
use crate::staging::{self, Staging};
use crate::{Error, Result};

// The linker runs in a folder of its own on fixed names, since it records them in its output.
const MODEL: &str = "model.o";
const POOL: &str = "pool.o";
const EXPORTS: &str = "exports.o";
const LINKED: &str = "model.so";

pub(super) struct SharedLibrary<'a> {
    pub path: &'a Path,
    pub platform: Platform,
    /// The model's functions.
    pub exports: Vec<String>,
}

impl SharedLibrary<'_> {
    /// Stages a library of the object that `write_object` gives, and its import library if the linker makes one.
    pub fn stage(self, staging: &mut Staging, write_object: impl FnOnce(&File) -> Result<()>) -> Result<()> {
        let at = || Error::at(self.path);
        let destination = staging::destination(self.path).map_err(at())?;
        let (folder, _listed) = staging::folder_beside(&destination).map_err(at())?;
        let folder = folder.path();
        write_object(&File::create(folder.join(MODEL)).map_err(at())?)?;
        fs::write(folder.join(POOL), c_library::OBJECT).map_err(at())?;

        let name = self.path.file_name().unwrap_or_default();
        if self.platform.system != System::Windows {
            self.link(folder, &[MODEL, POOL], LINKED.as_ref())?;
            return staging.add_by_moving(self.path, &folder.join(LINKED));
        }
        let names = [self.exports.clone(), c_library::EXPORTS.map(String::from).into()].concat();
        let exports =
            olc_targets::dll_exports(self.platform.architecture, &names).map_err(Error::from_target)?;
        fs::write(folder.join(EXPORTS), exports).map_err(at())?;
        // A program asks for a DLL by the name that it was linked under.
        self.link(folder, &[MODEL, POOL, EXPORTS], name)?;
        let linked = folder.join(name);
        staging.add_by_moving(self.path, &linked)?;
        // With the linker's name for it, it could replace a static library of the model.
        let imports = linked.with_extension("lib");
        if imports.exists() {
            staging.add_by_moving(&self.path.with_added_extension("lib"), &imports)?;
        }
        Ok(())
    }

    fn link(&self, folder: &Path, objects: &[&str], output: &OsStr) -> Result<()> {
        let help = "help: a shared library needs a C compiler to link it; name one in CC, or write a .o or .a, which need none";
        let failed = |why: String| Error::Link(format!("{}: {why}\n  {help}", self.path.display()));
        let driver = Driver::find(self.platform);
        let name = driver.name.clone();
        let mut command = driver.link_command(self, objects, output);
        let ran = command.current_dir(folder).output();
        let ran = ran.map_err(|error| failed(format!("cannot run `{name}`: {error}")))?;
        if !ran.status.success() {
            // Microsoft's tools complain on standard output.
            let said = [ran.stdout, ran.stderr].concat();
            let said = String::from_utf8_lossy(&said);
            return Err(failed(format!("`{name}` failed ({})\n{said}", ran.status).trim_end().into()));
        }
        Ok(())
    }
}
