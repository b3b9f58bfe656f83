//! Shows what the back ends make of a program.

use olc_ir::kernel::{Function, Program};

use crate::clif::Cranelift;
use crate::image::{self, External, FEATURE_CHECK_NAME, Symbol};
use crate::x86::disassemble::disassemble;
use crate::{Error, Target, wide};

/// The Cranelift IR of each function that Cranelift compiles.
pub fn clif(program: &Program, target: &Target) -> Result<String, Error> {
    let cranelift = Cranelift::new()?;
    let listings = program.functions.values().map(|function| {
        let name = &function.name;
        Ok(match image::is_wide(function) {
            true => format!("; {name} goes to the wide back end, for {}\n", target.name()),
            false => format!("; {name}\n{}", cranelift.text(program, function)?),
        })
    });
    Ok(listings.collect::<Result<Vec<_>, Error>>()?.join("\n"))
}

/// The disassembly of every function.
pub fn assembly(program: &Program, target: &Target) -> Result<String, Error> {
    let name = |symbol| match symbol {
        Symbol::Function(id) => program.functions[id].name.clone(),
        Symbol::FeatureCheck => FEATURE_CHECK_NAME.into(),
        Symbol::Data(id) => id.to_string(),
        Symbol::External(External::Libm(function)) => function.symbol(),
        Symbol::External(other) => format!("{other:?}"),
    };
    let codes = image::compile_all(program, target, &|_| ())?;
    let listings = program.functions.values().zip(&codes);
    let listings =
        listings.map(|(function, code)| format!("{}:\n{}", function.name, disassemble(code, name)));
    Ok(listings.collect::<Vec<_>>().join("\n"))
}

/// The instructions that the wide back end emits for a function, without the constants after them.
pub fn machine_code(function: &Function, target: &Target) -> Result<Vec<u8>, Error> {
    let mut code = wide::compile(function, target)?;
    code.bytes.truncate(code.instructions);
    Ok(code.bytes)
}
