//! The Cranelift back end, for the entry point, scalar kernels and 128-bit kernels.
//!
//! Only this file knows the instruction set. The translation to CLIF is the same for all.

mod memory;
mod ops;
mod translate;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::ExternalName;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, FinalizedRelocTarget};
use olc_ir::kernel::{Function, Program, Stmt};

use crate::error::{Error, Result};
use crate::image::{Code, Relocation};
use translate::translate;

/// Functions with more statements are entry points, which run each of them about once.
const MAX_OPTIMISED_STATEMENTS: usize = 2000;

pub struct Cranelift {
    optimising: OwnedTargetIsa,
    literal: OwnedTargetIsa,
}

impl Cranelift {
    /// Compiles for SSE4.2 whatever the target, so that the entry point can check the processor.
    pub fn new() -> Result<Self> {
        Ok(Self { optimising: baseline("speed")?, literal: baseline("none")? })
    }

    pub fn text(&self, program: &Program, function: &Function) -> Result<String> {
        Ok(translate(program, function, &**self.isa_for(function))?.0.display().to_string())
    }

    pub fn compile(&self, program: &Program, function: &Function) -> Result<Code> {
        let isa = &**self.isa_for(function);
        let (clif, symbols) = translate(program, function, isa)?;
        let names = clif.params.user_named_funcs().clone();
        let mut context = Context::for_function(clif);
        let compiled = context
            .compile(isa, &mut ControlPlane::default())
            .map_err(|error| Error::Internal(format!("{:?}", error.inner)))?;

        let relocations = compiled.buffer.relocs().iter().map(|reloc| match (reloc.kind, &reloc.target) {
            (
                Reloc::X86PCRel4 | Reloc::X86CallPCRel4,
                &FinalizedRelocTarget::ExternalName(ExternalName::User(name)),
            ) => {
                let symbol = symbols[names[name].index as usize];
                Ok(Relocation { offset: reloc.offset as usize, symbol, addend: reloc.addend })
            }
            _ => Err(Error::not_legal(reloc)),
        });
        let bytes = compiled.code_buffer().to_vec();
        Ok(Code { instructions: bytes.len(), bytes, relocations: relocations.collect::<Result<_>>()? })
    }

    /// Cranelift's optimiser moves arithmetic down to its first use, past all the loads of a
    /// register tile, which then spill. So only scalar loops go through it.
    fn isa_for(&self, function: &Function) -> &OwnedTargetIsa {
        let (mut statements, mut loops) = (0, false);
        function.body.walk(&mut |stmt| {
            statements += 1;
            loops |= matches!(stmt, Stmt::For { .. } | Stmt::Repeat { .. });
        });
        let optimise = function.vector_bits == 0 && loops && statements <= MAX_OPTIMISED_STATEMENTS;
        if optimise { &self.optimising } else { &self.literal }
    }
}

fn baseline(opt_level: &str) -> Result<OwnedTargetIsa> {
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", opt_level),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("preserve_frame_pointers", "true"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("unwind_info", "false"),
    ] {
        flags.set(name, value).map_err(Error::internal)?;
    }
    let mut isa = isa::lookup_by_name("x86_64-unknown-linux-gnu").map_err(Error::internal)?;
    for feature in ["has_sse3", "has_ssse3", "has_sse41", "has_sse42"] {
        isa.enable(feature).map_err(Error::internal)?;
    }
    isa.finish(settings::Flags::new(flags)).map_err(Error::internal)
}
