//! Compiles each function of a program with the right back end, and joins their code.
//!
//! The image is position independent and knows no file format. Object files and the JIT only
//! have to place its sections and resolve what is left.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use cranelift_entity::{EntityRef, PrimaryMap};
use olc_ir::kernel::{DataId, FuncId, Function, Program};

use crate::clif::Cranelift;
use crate::error::Result;
use crate::relocation::{Relocation, Symbol};
use crate::x86::feature_check;
use crate::{Architecture, Platform, Target, wide};

/// Of every function and table.
pub const ALIGNMENT: usize = 64;

/// One compiled function.
pub struct Code {
    pub bytes: Vec<u8>,
    /// No instruction lies past this many bytes. Constants follow the last one.
    pub instructions: usize,
    /// In order of offset.
    pub relocations: Vec<Relocation>,
    /// Its `UNWIND_INFO`, which only Windows reads.
    pub unwind: Vec<u8>,
}

pub struct Placed {
    pub name: String,
    pub exported: bool,
    pub range: Range<usize>,
    pub unwind: Vec<u8>,
}

pub struct Image {
    /// One for each variant. They have the same platform.
    pub(crate) targets: Vec<Target>,
    pub(crate) text: Vec<u8>,
    pub(crate) tables: PrimaryMap<DataId, Vec<u8>>,
    /// The program's in order, and then the checks of the processor.
    pub(crate) functions: Vec<Placed>,
    /// Those that only the final link can resolve.
    pub(crate) relocations: Vec<Relocation>,
}

pub fn feature_check_name(variant: u8) -> String {
    format!("olc_missing_feature{variant}")
}

impl Image {
    /// Takes a target for each variant. Tells `compiled` how many of the functions are done, after each.
    pub fn new(program: &Program, targets: &[Target], compiled: &(dyn Fn(usize) + Sync)) -> Result<Self> {
        let architecture = targets[0].platform().architecture;
        let mut codes = compile_all(program, targets, compiled)?;
        let mut names: Vec<_> = program.functions.values().map(|f| (f.name.clone(), f.exported)).collect();
        if architecture == Architecture::X86_64 {
            for (target, variant) in targets.iter().zip(0..) {
                codes.push(feature_check::assemble(target.required(), target.convention())?);
                names.push((feature_check_name(variant), false));
            }
        }

        let (mut text, mut functions, mut references) = (Vec::new(), Vec::new(), Vec::new());
        for ((name, exported), code) in names.into_iter().zip(codes) {
            let range = append(&mut text, &code.bytes, architecture.padding());
            references
                .extend(code.relocations.iter().map(|&r| Relocation { offset: range.start + r.offset, ..r }));
            functions.push(Placed { name, exported, range, unwind: code.unwind });
        }

        let mut relocations = Vec::new();
        for relocation in references {
            let callee = match relocation.symbol {
                Symbol::Function(id) if relocation.needs_only_distance() => id.index(),
                Symbol::FeatureCheck(variant) => program.functions.len() + usize::from(variant),
                _ => {
                    relocations.push(relocation);
                    continue;
                }
            };
            relocation.apply(&mut text, functions[callee].range.start)?;
        }
        Ok(Self { targets: targets.into(), text, tables: program.data.clone(), functions, relocations })
    }

    /// Gives one of the program's tables other contents.
    pub fn replace_table(&mut self, table: DataId, bytes: Vec<u8>) {
        self.tables[table] = bytes;
    }

    pub(crate) fn platform(&self) -> Platform {
        self.targets[0].platform()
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
    targets: &[Target],
    compiled: &(dyn Fn(usize) + Sync),
) -> Result<Vec<Code>> {
    const FUNCTIONS_PER_THREAD: usize = 4;
    let cranelift = Cranelift::new(targets[0].platform())?;
    let (next, finished) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        let mut done = Vec::new();
        loop {
            let id = FuncId::new(next.fetch_add(1, Ordering::Relaxed));
            let Some(function) = program.functions.get(id) else { return done };
            let code = match is_wide(function) {
                true => wide::compile(function, &targets[usize::from(function.variant)]),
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
