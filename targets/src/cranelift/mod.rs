//! The Cranelift back end, for the entry point, scalar kernels, and the 128-bit kernels of x86-64.

mod endbr;
mod handwritten;
mod integer;
mod memory;
mod ops;
mod prefetch;
mod translate;
mod unwind;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::ExternalName;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CompiledCode, Context, FinalizedRelocTarget};
use olc_ir::Machine;
use olc_ir::kernel::{Function, Program, Stmt};

use crate::backend::{Backend, Listing};
use crate::code::Code;
use crate::error::{Error, Result};
use crate::isa::{Isa, Level};
use crate::relocation::{Relocation, Symbol};
use crate::{Architecture, Platform};
pub use handwritten::Writer;
use translate::{Translation, translate};

/// Functions with more statements are entry points, which run each of them about once.
const MAX_OPTIMISED_STATEMENTS: usize = 2000;
const X86_CALL_OPCODE: u8 = 0xe8;

pub struct Cranelift {
    platform: Platform,
    isa: &'static dyn Isa,
    /// The ISA's first, whatever the CPU, so that the entry point can check the processor.
    level: &'static dyn Level,
    optimising: OwnedTargetIsa,
    literal: OwnedTargetIsa,
}

struct Compiled {
    compiled: CompiledCode,
    relocations: Vec<Relocation>,
}

impl Compiled {
    fn new(translation: Translation, isa: &dyn TargetIsa, listing: bool) -> Result<Self> {
        let Translation { function: clif, symbols } = translation;
        let symbols: Vec<_> =
            clif.params.user_named_funcs().values().map(|name| symbols[name.index as usize]).collect();
        let mut context = Context::for_function(clif);
        context.set_disasm(listing);
        let outcome = context.compile(isa, &mut ControlPlane::default());
        outcome.map_err(|error| Error::Internal(format!("{:?}", error.inner)))?;
        let compiled = context.take_compiled_code().expect("it has been compiled");
        Ok(Self { relocations: relocations(&compiled, &symbols)?, compiled })
    }
}

impl Backend for Cranelift {
    type Artefact = Code;

    fn name(&self) -> &'static str {
        "Cranelift"
    }

    fn takes(&self, function: &Function) -> bool {
        function.vector_bits <= self.machine().vector_bits
    }

    fn machine(&self) -> &Machine {
        self.level.machine().for_vectors(0)
    }

    fn compile(&self, program: &Program, function: &Function) -> Result<Code> {
        self.finish(self.run(program, function, false)?)
    }

    fn list(&self, program: &Program, function: &Function, form: Listing) -> Result<Option<String>> {
        Ok(Some(match form {
            Listing::Intermediate => {
                let settings = &**self.settings_for(function);
                translate(program, function, settings)?.function.display().to_string()
            }
            Listing::Assembly => match self.isa.disassembler() {
                Some(disassemble) => disassemble(program, &self.compile(program, function)?),
                None => self.own_assembly(program, function)?,
            },
        }))
    }
}

impl Cranelift {
    pub fn new(platform: Platform, isa: &'static dyn Isa) -> Result<Self> {
        let optimising = configure(platform, isa, "speed")?;
        let literal = configure(platform, isa, "none")?;
        Ok(Self { platform, isa, level: isa.levels()[0], optimising, literal })
    }

    fn finish(&self, Compiled { compiled, relocations }: Compiled) -> Result<Code> {
        let architecture = self.platform.architecture;
        let mut bytes = compiled.code_buffer().to_vec();
        prefetch::patch(&mut bytes, compiled.buffer.traps())?;
        let frame_bytes = compiled.buffer.frame_layout().map_or(0, |frame| frame.frame_to_fp_offset as usize);
        let mut code = Code {
            instructions: bytes.len(),
            bytes,
            frame_bytes,
            relocations,
            unwind: unwind::describe(&compiled, architecture)?,
        };
        if architecture == Architecture::X86_64 && self.platform.marks_branch_targets() {
            endbr::prepend(&mut code);
        }
        Ok(code)
    }

    /// Cranelift's own listing of the instructions, after register allocation. A prefetch shows as the
    /// load that it is made from.
    fn own_assembly(&self, program: &Program, function: &Function) -> Result<String> {
        let Compiled { compiled, relocations } = self.run(program, function, true)?;
        let mut named = relocations.iter().filter(|relocation| relocation.kind != Reloc::Aarch64AddAbsLo12Nc);
        let line = |line: &str| {
            let refers =
                ["bl ", "load_ext_name_near "].iter().any(|start| line.trim_start().starts_with(start));
            match refers.then(|| named.next()).flatten() {
                Some(relocation) => format!("{line}  ; {}\n", relocation.symbol.name(program)),
                None => format!("{line}\n"),
            }
        };
        let listing = compiled.vcode.unwrap_or_default();
        Ok(listing.lines().filter(|line| !line.trim_start().starts_with("unwind ")).map(line).collect())
    }

    fn run(&self, program: &Program, function: &Function, listing: bool) -> Result<Compiled> {
        let isa = &**self.settings_for(function);
        Compiled::new(translate(program, function, isa)?, isa, listing)
    }

    /// Cranelift's optimiser moves arithmetic down to its first use, past all the loads of a
    /// register tile, which then spill. So only scalar loops go through it.
    fn settings_for(&self, function: &Function) -> &OwnedTargetIsa {
        let mut statements = 0;
        let mut loops = false;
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
        let offset = reloc.offset as usize;
        let kind = match reloc.kind {
            // Cranelift gives a `lea` the kind of a call, but Mach-O tells them apart.
            Reloc::X86CallPCRel4 if compiled.code_buffer()[offset - 1] != X86_CALL_OPCODE => Reloc::X86PCRel4,
            kind => kind,
        };
        Ok(Relocation { offset, kind, symbol, addend: reloc.addend })
    });
    relocations.collect()
}

fn configure(platform: Platform, isa: &dyn Isa, opt_level: &str) -> Result<OwnedTargetIsa> {
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", opt_level),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("preserve_frame_pointers", "true"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("unwind_info", "true"),
    ] {
        flags.set(name, value).map_err(Error::internal)?;
    }
    let mut builder = platform.isa_builder()?;
    for flag in isa.cranelift_flags() {
        builder.enable(flag).map_err(Error::internal)?;
    }
    builder.finish(settings::Flags::new(flags)).map_err(Error::internal)
}
