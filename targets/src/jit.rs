//! Maps an image and its weights into this process, ready to be called.

use std::fs::OpenOptions;
use std::io::{self, Write};

use memmap2::{Mmap, MmapMut};
use olc_ir::kernel::{Libm, Program};
use rustc_hash::FxHashMap;

use crate::image::{External, Image, PADDING, Placed, append};
use crate::{Error, Target, Weights, weights};

/// A program in executable memory, which is freed when this is dropped.
pub struct Jit {
    code: Mmap,
    functions: Vec<Placed>,
    _weights: Mmap,
}

impl Jit {
    pub fn new(program: &Program, target: &Target, weights: &dyn Weights) -> Result<Self, Error> {
        Self::load(Image::new(program, target, &|_| ())?, weights)
    }

    pub fn load(image: Image, weights: &dyn Weights) -> Result<Self, Error> {
        if !cfg!(all(target_arch = "x86_64", unix)) {
            return Err(Error::Unsupported("running a model needs an x86-64 Unix host".into()));
        }
        let Image { mut text, tables, functions, relocations, target } = image;

        let mut mapped = MmapMut::map_anon(weights.size())?;
        weights::stream(weights, &mut &mut mapped[..])?;
        let mapped = mapped.make_read_only()?;

        let mut positions = FxHashMap::default();
        for relocation in &relocations {
            let position = *positions.entry(relocation.symbol).or_insert_with(|| {
                let bytes = match relocation.symbol {
                    External::Tables => &tables[..],
                    External::WeightsPointer => &(mapped.as_ptr() as u64).to_le_bytes(),
                    // The code never leaves this processor, so the answer is known and nothing is written.
                    External::FeatureCache => &(target.missing_here() + 1).to_le_bytes(),
                    External::Libm(function) => &far_jump(libm_address(function)),
                };
                append(&mut text, bytes, PADDING).start
            });
            relocation.apply(&mut text, position)?;
        }

        let mut code = MmapMut::map_anon(text.len())?;
        code.copy_from_slice(&text);
        Ok(Self { code: code.make_exec()?, functions, _weights: mapped })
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
