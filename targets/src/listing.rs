//! Shows what the back ends make of a program. There is a target for each of its variants.

use olc_ir::kernel::{Function, Program};

use crate::clif::Cranelift;
use crate::image::{self, feature_check_name};
use crate::relocation::Symbol;
use crate::x86::disassemble::disassemble;
use crate::{Architecture, Error, Target, wide};

/// The Cranelift IR of each function that Cranelift compiles.
pub fn clif(program: &Program, targets: &[Target]) -> Result<String, Error> {
    let cranelift = Cranelift::new(targets[0].platform())?;
    let listings = program.functions.values().map(|function| {
        let (name, cpu) = (&function.name, targets[usize::from(function.variant)].name());
        Ok(match image::is_wide(function) {
            true => format!("; {name} goes to the wide back end, for {cpu}\n"),
            false => format!("; {name}\n{}", cranelift.text(program, function)?),
        })
    });
    Ok(listings.collect::<Result<Vec<_>, Error>>()?.join("\n"))
}

/// The instructions of every function.
pub fn assembly(program: &Program, targets: &[Target]) -> Result<String, Error> {
    let name = |symbol| match symbol {
        Symbol::Function(id) => program.functions[id].name.clone(),
        Symbol::FeatureCheck(variant) => feature_check_name(variant),
        Symbol::Data(id) => id.to_string(),
        Symbol::Libm(function) => function.symbol(),
        other => format!("{other:?}"),
    };
    let (platform, functions) = (targets[0].platform(), program.functions.values());
    let bodies: Vec<String> = match platform.architecture {
        Architecture::X86_64 => image::compile_all(program, targets, &|_| ())?
            .iter()
            .map(|code| disassemble(code, name))
            .collect(),
        Architecture::Aarch64 => {
            let cranelift = Cranelift::new(platform)?;
            functions
                .clone()
                .map(|function| cranelift.assembly(program, function, name))
                .collect::<Result<_, _>>()?
        }
    };
    let listings = functions.zip(bodies).map(|(function, body)| format!("{}:\n{body}", function.name));
    Ok(listings.collect::<Vec<_>>().join("\n"))
}

/// The instructions that the wide back end emits for a function, without the constants after them.
pub fn machine_code(function: &Function, target: &Target) -> Result<Vec<u8>, Error> {
    let mut code = wide::compile(function, target)?;
    code.bytes.truncate(code.instructions);
    Ok(code.bytes)
}
