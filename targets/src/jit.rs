//! Maps an image and its weights into this process, ready to be called.

use std::collections::hash_map::Entry;
use std::fs::OpenOptions;
use std::io::{self, Write};

use memmap2::{Mmap, MmapMut, MmapOptions};
use olc_ir::kernel::{Libm, Program};
use rustc_hash::FxHashMap;

use crate::image::{Image, Placed, append};
use crate::relocation::Symbol;
use crate::{Architecture, Error, System, Target, Weights, weights};

/// A program in executable memory, which is freed when this is dropped.
pub struct Jit {
    code: Mmap,
    functions: Vec<Placed>,
    weights: Mmap,
}

impl Jit {
    /// Loads a program that has one variant.
    pub fn new(program: &Program, target: &Target, weights: &dyn Weights) -> Result<Self, Error> {
        Self::load(Image::new(program, std::slice::from_ref(target), &|_| ())?, weights)
    }

    /// The functions keep the calling convention of the image's platform.
    pub fn load(image: Image, weights: &dyn Weights) -> Result<Self, Error> {
        let platform = image.platform();
        if !cfg!(all(target_arch = "x86_64", unix)) || platform.architecture != Architecture::X86_64 {
            return Err(Error::Unsupported(
                "running a model needs x86-64 code and an x86-64 Unix host".into(),
            ));
        }
        let Image { targets, mut text, tables, functions, relocations } = image;

        let mut mapped = MmapOptions::new().len(weights.size()).populate().map_anon()?;
        weights::stream(weights, &mut &mut mapped[..])?;
        let mapped = mapped.make_read_only()?;

        let mut positions = FxHashMap::default();
        for relocation in &relocations {
            if let Entry::Vacant(position) = positions.entry(relocation.symbol) {
                let bytes = match relocation.symbol {
                    Symbol::Data(id) => &tables[id][..],
                    Symbol::WeightsPointer => &(mapped.as_ptr() as u64).to_le_bytes(),
                    // The code never leaves this processor, so the answer is known and nothing is written.
                    Symbol::FeatureCache(variant) => {
                        &(targets[usize::from(variant)].missing_here() + 1).to_le_bytes()
                    }
                    Symbol::Libm(function) if platform.system != System::Windows => {
                        &far_jump(libm_address(function))
                    }
                    other => return Err(Error::not_legal(other)),
                };
                position.insert(append(&mut text, bytes, platform.architecture.padding()).start);
            }
            relocation.apply(&mut text, positions[&relocation.symbol])?;
        }

        let mut code = MmapMut::map_anon(text.len())?;
        code.copy_from_slice(&text);
        Ok(Self { code: code.make_exec()?, functions, weights: mapped })
    }

    /// The bytes that it was given as weights. They stay where they are for as long as `self` lives.
    pub fn weights(&self) -> &[u8] {
        &self.weights
    }

    /// The entry of an exported function, valid for as long as `self` lives.
    pub fn address(&self, name: &str) -> Option<*const u8> {
        let function = self.functions.iter().find(|function| function.exported && function.name == name)?;
        Some(self.start(function))
    }

    /// Adds the functions to `/tmp/perf-PID.map`, where `perf` looks for the names of generated code.
    pub fn write_perf_map(&self) -> io::Result<()> {
        let line = |f: &Placed| format!("{:x} {:x} {}\n", self.start(f).addr(), f.range.len(), f.name);
        let lines: String = self.functions.iter().map(line).collect();
        let path = format!("/tmp/perf-{}.map", std::process::id());
        OpenOptions::new().create(true).append(true).open(path)?.write_all(lines.as_bytes())
    }

    fn start(&self, function: &Placed) -> *const u8 {
        self.code[function.range.clone()].as_ptr()
    }
}

/// `jmp [rip]`, followed by the address that it reads.
fn far_jump(address: usize) -> Vec<u8> {
    [&[0xff, 0x25, 0, 0, 0, 0][..], &address.to_le_bytes()].concat()
}

/// The function in the C library, which a linked object would call too.
fn libm_address(function: Libm) -> usize {
    macro_rules! addresses {
        ($($variant:ident: $name:ident($($arg:ident),*)),*) => {{
            unsafe extern "C" {
                $(fn $name($($arg: f64),*) -> f64;)*
            }
            match function {
                $(Libm::$variant => $name as *const () as usize,)*
            }
        }};
    }
    addresses!(
        Exp: exp(x), Log: log(x), Tanh: tanh(x), Erf: erf(x), Sin: sin(x), Cos: cos(x), Tan: tan(x),
        Asin: asin(x), Acos: acos(x), Atan: atan(x), Sinh: sinh(x), Cosh: cosh(x), Asinh: asinh(x),
        Acosh: acosh(x), Atanh: atanh(x), Pow: pow(x, y), Fmod: fmod(x, y)
    )
}
