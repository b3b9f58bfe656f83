//! Adds the `.pdata` and `.xdata` sections to a COFF object.

use object::write::{Object, Relocation, SymbolId};
use object::{RelocationFlags, SectionKind, pe};

use crate::error::{Error, Result};
use crate::image::Image;
use crate::unwind::windows;

/// The size of an address relative to the executable's base, and the alignment of both sections.
const FIELD_BYTES: usize = 4;

/// Takes the symbol of each of the image's functions. Each gets a `RUNTIME_FUNCTION`, with its start,
/// its end and where its prologue is described.
pub fn add(object: &mut Object, image: &Image, functions: &[SymbolId]) -> Result<()> {
    let prologues = object.add_section(Vec::new(), ".xdata".into(), SectionKind::ReadOnlyData);
    let table = object.add_section(Vec::new(), ".pdata".into(), SectionKind::ReadOnlyData);
    let first_prologue = object.section_symbol(prologues);
    for (function, &start) in image.functions.iter().zip(functions) {
        let info = windows::encode(&function.code.unwind);
        let prologue = object.append_section_data(prologues, &info, FIELD_BYTES as u64);
        let mut add_address = |symbol, addend| {
            let offset = object.append_section_data(table, &[0; FIELD_BYTES], FIELD_BYTES as u64);
            let flags = RelocationFlags::Coff { typ: pe::IMAGE_REL_AMD64_ADDR32NB };
            object
                .add_relocation(table, Relocation { offset, symbol, addend, flags })
                .map_err(Error::internal)
        };
        add_address(start, 0)?;
        add_address(start, function.code.bytes.len() as i64)?;
        add_address(first_prologue, prologue as i64)?;
    }
    Ok(())
}
