//! Writes a model that is compiled to WebAssembly: as a `.wasm` file with its loader, or as an object with its header.

mod loader;

use std::io::Write;
use std::path::Path;

use olc_targets::{Platform, Target, WasmBundle, WasmObject, Weights, WeightsFile};

use super::{Format, blame, buffered};
use crate::staging::{self, Staging};
use crate::{CompileOptions, Compiled, Error, Model, Result};

impl Model {
    /// The options with which to compile for `output`. A `.wasm` file is for all engines, unless they say otherwise.
    pub(crate) fn options_for(&self, options: &CompileOptions, output: &Path) -> CompileOptions {
        if !matches!(Format::of(output), Ok(Format::Wasm)) {
            return options.clone();
        }
        let mut options = options.clone();
        let triple = options.triple.get_or_insert_with(|| WasmBundle::TRIPLE.into());
        let is_wasm = Platform::named(triple).is_ok_and(Platform::is_wasm);
        let mut options = self.with_defaults(&options);
        if is_wasm {
            options.cpu.get_or_insert_with(|| WasmBundle::CPUS.into());
        }
        options
    }
}

impl Compiled {
    /// Stages every file of [`Self::write`].
    pub(super) fn stage_wasm(&self, path: &Path, format: Format, staging: &mut Staging) -> Result<()> {
        let program = &self.lowered.program;
        let compiled = |done| self.report_functions(done);
        let weights = self.weights();
        let embedded: &dyn Weights = if self.weights_file.is_some() { &Vec::new() } else { &weights };
        if format == Format::Wasm {
            let mut bundle =
                WasmBundle::new(program, &self.targets, &compiled).map_err(Error::from_target)?;
            self.check_stack(bundle.stack_bytes())?;
            let mut weights_file = None;
            if let Some((table, header)) = self.stage_weights(path, format, &weights, staging)? {
                bundle.replace_table(table, header.to_bytes());
                weights_file = Some(WeightsFile { bytes: header.file_size(), header: header.to_bytes() });
            }
            stage(path, staging, |out| bundle.write(self.name(), embedded, weights_file, out))?;
            return self.stage_loader(path, staging);
        }

        let [target] = &self.targets[..] else {
            return Err(Error::InvalidOption(format!(
                "{}: a WebAssembly object holds code for one CPU, since an engine refuses a whole module for one \
                 instruction that it lacks\n  help: choose one, such as {}, or write a .wasm file",
                path.display(),
                Target::portable(self.target.platform())
            )));
        };
        let mut object = WasmObject::new(program, target, &compiled).map_err(Error::from_target)?;
        self.check_stack(object.stack_bytes())?;
        if let Some((table, header)) = self.stage_weights(path, format, &weights, staging)? {
            object.replace_table(table, header.to_bytes());
        }
        let visibility = self.visibility.of_targets();
        stage(path, staging, |out| match format {
            Format::Archive => object.write_archive(embedded, visibility, out),
            _ => object.write(embedded, visibility, out),
        })?;
        staging.add_bytes(&path.with_extension("h"), self.header().as_bytes())
    }

    fn stage_loader(&self, path: &Path, staging: &mut Staging) -> Result<()> {
        // A link keeps its own name, by which a server knows it.
        let absolute = |file: &Path| {
            let folder = staging::folder_of(file).canonicalize().map_err(Error::at(file))?;
            Ok(folder.join(file.file_name().unwrap_or_default()))
        };
        let weights = self.weights_file.as_deref().map(absolute).transpose()?;
        let script = loader::script(&absolute(path)?, weights.as_deref());
        let declarations = loader::declarations(self);
        let texts = [&script, &declarations, &declarations];
        let mut files = Format::Wasm.companions(path).into_iter().zip(texts);
        files.try_for_each(|(file, text)| staging.add_bytes(&file, text.as_bytes()))
    }
}

fn stage(
    path: &Path,
    staging: &mut Staging,
    write: impl FnOnce(&mut dyn Write) -> Result<(), olc_targets::Error>,
) -> Result<()> {
    staging.add(path, |file| buffered(file.as_file(), |out| write(out)).map_err(blame(path)))
}
