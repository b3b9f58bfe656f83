//! Loads an image into this process with `cranelift-jit`, and maps its weights beside it.

mod frames;
mod libm;
mod memory;

use std::fs::OpenOptions;
use std::io::{self, Write};

use cranelift_jit::JITBuilder;
use cranelift_module::{Linkage, default_libcall_names};
use memmap2::{Mmap, MmapOptions};
use olc_ir::kernel::{Program, Weights};

use self::frames::RegisteredFrames;
use self::memory::CodeMemory;
use crate::error::{Error, Result};
use crate::image::Image;
use crate::{Target, module, weights};

/// A program in executable memory, which is freed when this is dropped.
pub struct Jit {
    functions: Vec<LoadedFunction>,
    /// Fields are dropped in order, so the unwinder forgets the code before it is freed.
    _frames: RegisteredFrames,
    _code: CodeMemory,
    weights: Mmap,
}

struct LoadedFunction {
    name: String,
    exported: bool,
    address: usize,
    bytes: usize,
}

impl Jit {
    /// Loads a program that has one variant.
    pub fn new(program: &Program, target: &Target, weights: &dyn Weights) -> Result<Self> {
        Self::load(Image::new(program, std::slice::from_ref(target), &|_| ())?, weights)
    }

    /// The functions keep the calling convention of the image's platform.
    pub fn load(image: Image, weights: &dyn Weights) -> Result<Self> {
        Self::load_with(image, weights.size(), |mut memory| weights::stream(weights, &mut memory))
    }

    /// The same with so many `bytes` of weights, which `fill` writes where they stay.
    pub fn load_with(
        image: Image,
        bytes: usize,
        fill: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> Result<Self> {
        if !image.platform.architecture.is_host() {
            return Err(Error::Unsupported(format!(
                "running this code needs an {} processor",
                image.platform.architecture.name()
            )));
        }
        let weights = map(bytes, fill)?;
        let mut builder = JITBuilder::with_isa(module::isa(image.platform)?, default_libcall_names());
        builder.symbol(module::WEIGHTS, weights.as_ptr());
        libm::provide(&mut builder, &image)?;

        let mut code = CodeMemory::reserve(builder, &image)?;
        let module = code.module();
        let handles = module::define(module, &image, Linkage::Export)?;
        module.finalize_definitions()?;
        let addresses = handles.functions.iter().map(|&id| module.get_finalized_function(id));
        let addresses: Vec<usize> = addresses.map(<*const u8>::expose_provenance).collect();

        let frames = RegisteredFrames::new(module, &image, &addresses)?;
        let functions =
            image.functions.into_iter().zip(addresses).map(|(function, address)| LoadedFunction {
                name: function.name,
                exported: function.exported,
                address,
                bytes: function.code.bytes.len(),
            });
        Ok(Self { functions: functions.collect(), _frames: frames, _code: code, weights })
    }

    /// The bytes that it was given as weights. They stay where they are for as long as `self` lives.
    pub fn weights(&self) -> &[u8] {
        &self.weights
    }

    /// The entry of an exported function, valid for as long as `self` lives.
    pub fn address(&self, name: &str) -> Option<*const u8> {
        let function = self.functions.iter().find(|function| function.exported && function.name == name)?;
        Some(std::ptr::with_exposed_provenance(function.address))
    }

    /// Adds the functions to `/tmp/perf-PID.map`, where `perf` looks for the names of generated code.
    pub fn write_perf_map(&self) -> io::Result<()> {
        if cfg!(windows) {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "Windows has no `perf` to read it"));
        }
        let line = |f: &LoadedFunction| format!("{:x} {:x} {}\n", f.address, f.bytes, f.name);
        let lines: String = self.functions.iter().map(line).collect();
        let path = format!("/tmp/perf-{}.map", std::process::id());
        OpenOptions::new().create(true).append(true).open(path)?.write_all(lines.as_bytes())
    }
}

/// Produces the weights straight into a mapping of their own.
fn map(bytes: usize, fill: impl FnOnce(&mut [u8]) -> io::Result<()>) -> io::Result<Mmap> {
    let mut mapped = MmapOptions::new().len(bytes).map_anon()?;
    // Kernels stream through weights faster in huge pages. Both pieces of advice may be refused.
    #[cfg(target_os = "linux")]
    for advice in [memmap2::Advice::HugePage, memmap2::Advice::PopulateWrite] {
        let _ = mapped.advise(advice);
    }
    fill(&mut mapped)?;
    mapped.make_read_only()
}
