//! The Cranelift back end, for the entry point, scalar kernels and 128-bit kernels.
//!
//! The translation to CLIF is the same for all platforms, but for how it reaches memory and constants.

mod memory;
mod ops;
mod prefetch;
mod translate;
mod unwind;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::ExternalName;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CompiledCode, Context, FinalizedRelocTarget};
use olc_ir::kernel::{Function, Program, Stmt};

use crate::error::{Error, Result};
use crate::image::Code;
use crate::relocation::{Reference, Relocation, Symbol};
use crate::{Architecture, Platform, System};
use translate::translate;

/// Functions with more statements are entry points, which run each of them about once.
const MAX_OPTIMISED_STATEMENTS: usize = 2000;

pub struct Cranelift {
    platform: Platform,
    optimising: OwnedTargetIsa,
    literal: OwnedTargetIsa,
}

impl Cranelift {
    /// On x86-64 it compiles for SSE4.2 whatever the CPU, so that the entry point can check the processor.
    pub fn new(platform: Platform) -> Result<Self> {
        Ok(Self { platform, optimising: baseline(platform, "speed")?, literal: baseline(platform, "none")? })
    }

    pub fn text(&self, program: &Program, function: &Function) -> Result<String> {
        Ok(translate(program, function, &**self.isa_for(function), self.platform.architecture)?
            .0
            .display()
            .to_string())
    }

    /// Cranelift's own listing of the instructions, after register allocation. A prefetch shows as the
    /// load that it is made from.
    pub fn assembly(
        &self,
        program: &Program,
        function: &Function,
        name: impl Fn(Symbol) -> String,
    ) -> Result<String> {
        let (compiled, symbols) = self.run(program, function, true)?;
        let relocations = relocations(&compiled, &symbols)?;
        let mut named =
            relocations.iter().filter(|relocation| relocation.reference != Reference::ArmPageOffset);
        let line = |line: &str| {
            let refers =
                ["bl ", "load_ext_name_near "].iter().any(|start| line.trim_start().starts_with(start));
            match refers.then(|| named.next()).flatten() {
                Some(relocation) => format!("{line}  ; {}\n", name(relocation.symbol)),
                None => format!("{line}\n"),
            }
        };
        Ok(compiled.vcode.unwrap_or_default().lines().map(line).collect())
    }

    pub fn compile(&self, program: &Program, function: &Function) -> Result<Code> {
        let (compiled, symbols) = self.run(program, function, false)?;
        let unwind = match self.platform.system {
            System::Windows => unwind::describe(&compiled.buffer.unwind_info)?,
            _ => Vec::new(),
        };
        let mut bytes = compiled.code_buffer().to_vec();
        prefetch::patch(&mut bytes, compiled.buffer.traps(), self.platform.architecture)?;
        Ok(Code { instructions: bytes.len(), bytes, relocations: relocations(&compiled, &symbols)?, unwind })
    }

    /// The machine code, and the symbol for each of its external names.
    fn run(
        &self,
        program: &Program,
        function: &Function,
        listing: bool,
    ) -> Result<(CompiledCode, Vec<Symbol>)> {
        let isa = &**self.isa_for(function);
        let (clif, symbols) = translate(program, function, isa, self.platform.architecture)?;
        let symbols =
            clif.params.user_named_funcs().values().map(|name| symbols[name.index as usize]).collect();
        let mut context = Context::for_function(clif);
        context.set_disasm(listing);
        let outcome = context.compile(isa, &mut ControlPlane::default());
        outcome.map_err(|error| Error::Internal(format!("{:?}", error.inner)))?;
        Ok((context.take_compiled_code().expect("it has been compiled"), symbols))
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

fn relocations(compiled: &CompiledCode, symbols: &[Symbol]) -> Result<Vec<Relocation>> {
    let relocations = compiled.buffer.relocs().iter().map(|reloc| {
        let FinalizedRelocTarget::ExternalName(ExternalName::User(name)) = reloc.target else {
            return Err(Error::not_legal(reloc));
        };
        let symbol = symbols[name.as_u32() as usize];
        let reference = match (reloc.kind, symbol) {
            // Cranelift gives a `lea` the kind of a call, but Mach-O tells them apart.
            (Reloc::X86CallPCRel4, Symbol::Libm(_)) => Reference::X86Import,
            (Reloc::X86CallPCRel4 | Reloc::X86PCRel4, _) => Reference::X86Local,
            (Reloc::Arm64Call, _) => Reference::ArmCall,
            (Reloc::Aarch64AdrPrelPgHi21, _) => Reference::ArmPage,
            (Reloc::Aarch64AddAbsLo12Nc, _) => Reference::ArmPageOffset,
            _ => return Err(Error::not_legal(reloc)),
        };
        Ok(Relocation { offset: reloc.offset as usize, reference, symbol, addend: reloc.addend })
    });
    relocations.collect()
}

fn baseline(platform: Platform, opt_level: &str) -> Result<OwnedTargetIsa> {
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", opt_level),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("preserve_frame_pointers", "true"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("unwind_info", if platform.system == System::Windows { "true" } else { "false" }),
    ] {
        flags.set(name, value).map_err(Error::internal)?;
    }
    let mut isa = isa::lookup_by_name(platform.triple).map_err(Error::internal)?;
    if platform.architecture == Architecture::X86_64 {
        for feature in ["has_sse3", "has_ssse3", "has_sse41", "has_sse42"] {
            isa.enable(feature).map_err(Error::internal)?;
        }
    }
    isa.finish(settings::Flags::new(flags)).map_err(Error::internal)
}
