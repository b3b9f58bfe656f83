//! Compiles each function of a program with the right back end, and joins their code.
//!
//! The image is position independent and knows no file format. Object files and the JIT only
//! have to place its sections and resolve what is left.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use cranelift_entity::{EntityRef, PrimaryMap};
use olc_ir::kernel::{DataId, FuncId, Function, Libm, Program};

use crate::clif::Cranelift;
use crate::error::{Error, Result};
use crate::x86::feature_check;
use crate::{Target, wide};

/// Of every function and table.
pub const ALIGNMENT: usize = 64;
/// Fills the gaps between functions with traps.
pub const PADDING: u8 = 0xcc;

/// Something outside a function that its code refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Function(FuncId),
    FeatureCheck,
    Data(DataId),
    External(External),
}

/// What only the final link can place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum External {
    /// The start of [`Image::tables`].
    Tables,
    /// A word with the address of the weights, which may lie further than 2 GiB away.
    WeightsPointer,
    /// Four writable bytes that start as zero.
    FeatureCache,
    Libm(Libm),
}

/// The four bytes at `offset` are to hold `symbol + addend`, less their own address.
#[derive(Clone, Copy, Debug)]
pub struct Relocation<S> {
    pub offset: usize,
    pub symbol: S,
    pub addend: i64,
}

impl<S> Relocation<S> {
    /// Resolves it, given the symbol's offset from the start of `text`.
    pub fn apply(&self, text: &mut [u8], position: usize) -> Result<()> {
        let distance = i32::try_from(position as i64 + self.addend - self.offset as i64)
            .map_err(|_| Error::Unsupported("the model's code and tables exceed 2 GiB".into()))?;
        text[self.offset..][..4].copy_from_slice(&distance.to_le_bytes());
        Ok(())
    }
}

/// One compiled function.
pub struct Code {
    pub bytes: Vec<u8>,
    /// No instruction lies past this many bytes. Constants follow the last one.
    pub instructions: usize,
    /// In order of offset.
    pub relocations: Vec<Relocation<Symbol>>,
}

pub struct Placed {
    pub name: String,
    pub exported: bool,
    pub range: Range<usize>,
}

pub struct Image {
    pub(crate) target: Target,
    pub(crate) text: Vec<u8>,
    pub(crate) tables: Vec<u8>,
    pub(crate) functions: Vec<Placed>,
    pub(crate) relocations: Vec<Relocation<External>>,
}

pub const FEATURE_CHECK_NAME: &str = "olc_missing_feature";

impl Image {
    /// Tells `compiled` how many of the functions are done, after each.
    pub fn new(program: &Program, target: &Target, compiled: &(dyn Fn(usize) + Sync)) -> Result<Self> {
        let (text, tables, functions, relocations) = Default::default();
        let mut image = Self { target: target.clone(), text, tables, functions, relocations };
        let tables: PrimaryMap<DataId, usize> =
            program.data.values().map(|data| append(&mut image.tables, data, 0).start).collect();

        let mut codes = compile_all(program, target, compiled)?;
        codes.push(feature_check::assemble(target.required())?);
        let names = program.functions.values().map(|function| (function.name.as_str(), function.exported));
        for ((name, exported), code) in names.chain([(FEATURE_CHECK_NAME, false)]).zip(&codes) {
            let range = append(&mut image.text, &code.bytes, PADDING);
            image.functions.push(Placed { name: name.into(), exported, range });
        }

        for (code, placed) in codes.iter().zip(&image.functions) {
            for &Relocation { offset, symbol, addend } in &code.relocations {
                let offset = placed.range.start + offset;
                let mut within_text = |index: usize| {
                    let position = image.functions[index].range.start;
                    Relocation { offset, symbol, addend }.apply(&mut image.text, position)
                };
                match symbol {
                    Symbol::Function(id) => within_text(id.index())?,
                    Symbol::FeatureCheck => within_text(program.functions.len())?,
                    Symbol::Data(id) => {
                        let addend = addend + tables[id] as i64;
                        image.relocations.push(Relocation { offset, symbol: External::Tables, addend });
                    }
                    Symbol::External(symbol) => image.relocations.push(Relocation { offset, symbol, addend }),
                }
            }
        }
        Ok(image)
    }
}

pub fn append(section: &mut Vec<u8>, bytes: &[u8], padding: u8) -> Range<usize> {
    let start = section.len().next_multiple_of(ALIGNMENT);
    section.resize(start, padding);
    section.extend(bytes);
    start..section.len()
}

pub fn is_wide(function: &Function) -> bool {
    function.vector_bits > 128
}

/// The code of each function, in order. Threads share the work, which does not affect the result.
pub fn compile_all(
    program: &Program,
    target: &Target,
    compiled: &(dyn Fn(usize) + Sync),
) -> Result<Vec<Code>> {
    const FUNCTIONS_PER_THREAD: usize = 4;
    let cranelift = Cranelift::new()?;
    let (next, finished) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        let mut done = Vec::new();
        loop {
            let id = FuncId::new(next.fetch_add(1, Ordering::Relaxed));
            let Some(function) = program.functions.get(id) else { return done };
            let code = match is_wide(function) {
                true => wide::compile(function, target),
                false => cranelift.compile(program, function),
            };
            done.push((id, code.map_err(|error| error.within(&function.name))));
            compiled(finished.fetch_add(1, Ordering::Relaxed) + 1);
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let threads = cores.min(program.functions.len() / FUNCTIONS_PER_THREAD);
    let mut done = thread::scope(|scope| {
        // If a thread cannot be started, the others take its share.
        let helpers: Vec<_> =
            (1..threads).filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
        let mut done = work();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        done
    });
    done.sort_by_key(|&(id, _)| id);
    done.into_iter().map(|(_, code)| code).collect()
}
