//! What olc's Python package needs beyond the public API. None of it is stable.

use std::path::{self, Path};

use olc_ir::allocation;
pub use olc_onnx::{Feed, ModelSource, NodeOutline};

use crate::cache::{Cache, Key, Label};
use crate::guard::guarded;
pub use crate::package::Package;
use crate::{CompileOptions, Compiled, Error, LoadOptions, Model, Result, declared, pipeline};

/// Fails if there is too little memory left to start a thread and work on it.
pub fn check_headroom() -> Result<()> {
    allocation::check_room(allocation::headroom()).map_err(Error::out_of_memory)
}

/// The same options, for a caller that can give and take more than tensors.
pub fn with_feed(mut options: LoadOptions, feed: Feed) -> LoadOptions {
    options.0.feed = Some(feed);
    options
}

/// Loads a model from a file or from memory.
pub fn load(source: &ModelSource, options: &LoadOptions) -> Result<Model> {
    match source {
        ModelSource::Path(path) => Model::load_with(path, options),
        ModelSource::Bytes { .. } => Model::import(Model::UNNAMED.as_ref(), source, options),
    }
}

/// Compiles a model that is to be written to `output`, whose kind may decide the default target.
pub fn compile_to(model: &Model, options: &CompileOptions, output: &Path) -> Result<Compiled> {
    model.compile(&model.options_for(options, output))
}

/// The keys `metadata` and `declared` of a model's description, even if it cannot be compiled.
pub fn declared(source: &ModelSource, options: &LoadOptions) -> Result<serde_json::Value> {
    if let ModelSource::Path(path) = source {
        path.metadata().map_err(Error::at(path))?;
    }
    let found = guarded(|| match source {
        ModelSource::Path(path) if olc_image::is_pipeline(path) => {
            Ok(pipeline::import(path, &options.0)?.0.declared)
        }
        _ => olc_onnx::declared(source, &options.0).map_err(Error::from_import),
    })?;
    Ok(declared::to_json(&found).into())
}

/// The nodes that a model's outputs need, in an order in which they can run.
pub fn outline(source: &ModelSource) -> Result<Vec<NodeOutline>> {
    guarded(|| olc_onnx::outline(source).map_err(Error::from_import))
}

/// Takes a compiled model from the user's cache, or else compiles it and adds it there.
///
/// `build` tells this build of olc from others of its version.
pub fn package(
    source: &ModelSource,
    load: &LoadOptions,
    compile: &CompileOptions,
    build: &str,
) -> Result<Package> {
    // The key must be that of the code which is made. A file that cannot be read fails as it is loaded.
    let table = match source {
        ModelSource::Path(path) if olc_image::is_pipeline(path) => {
            guarded(|| Ok(olc_image::target(path).ok()))?
        }
        _ => None,
    };
    let compile = &table.map_or_else(|| compile.clone(), |table| compile.or_table_here(&table));
    let key = || guarded(|| Ok(Key::new(source, &load.0, compile, build))).ok().flatten();
    let cached = Cache::of_user()?.and_then(|cache| Some((cache, key()?)));
    if let Some(package) = cached.as_ref().and_then(|(cache, key)| cache.load(key)) {
        return Ok(package);
    }
    let compiled = self::load(source, load)?.compile(compile)?;
    let package = Package::new(&compiled)?;
    let cpu = compile.cpu.clone().unwrap_or_else(|| compiled.target.name().into());
    drop(compiled);
    // If a file has changed meanwhile, the code may be of either version.
    if let Some((cache, key)) = cached.filter(|(_, first)| key().as_ref() == Some(first)) {
        let model = match source {
            ModelSource::Path(path) => path::absolute(path).unwrap_or(path.clone()).display().to_string(),
            ModelSource::Bytes { bytes, .. } => format!("({} bytes in memory)", bytes.len()),
        };
        _ = cache.store(&Label::new(&key, model, cpu), &package);
    }
    Ok(package)
}
