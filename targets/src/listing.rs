//! Shows what the back ends make of a program. There is a target for each of its variants.

use olc_ir::kernel::{Function, Program};

use crate::backend::Listing;
use crate::dispatch::Backends;
use crate::error::Result;
use crate::target::Target;

/// The Cranelift IR of each function that Cranelift compiles.
pub fn clif(program: &Program, targets: &[Target]) -> Result<String> {
    let listings = Backends::new(targets)?.map(program, |backend, function| {
        let name = &function.name;
        let cpu = targets[usize::from(function.variant)].name();
        Ok(match backend.list(program, function, Listing::Intermediate)? {
            Some(text) => format!("; {name}\n{text}"),
            None => format!("; {name} goes to {}, for {cpu}\n", backend.name()),
        })
    })?;
    Ok(listings.join("\n"))
}

/// The instructions of every function.
pub fn assembly(program: &Program, targets: &[Target]) -> Result<String> {
    let listings = Backends::new(targets)?.map(program, |backend, function| {
        let text = backend.list(program, function, Listing::Assembly)?.unwrap_or_default();
        Ok(format!("{}:\n{text}", function.name))
    })?;
    Ok(listings.join("\n"))
}

/// The instructions of a function that refers to nothing outside itself, without the constants after them.
pub fn machine_code(function: &Function, target: &Target) -> Result<Vec<u8>> {
    let backends = Backends::new(std::slice::from_ref(target))?;
    let mut code = backends.choose(function)?.compile(&Program::default(), function)?;
    code.bytes.truncate(code.instructions);
    Ok(code.bytes)
}
