//! Adds the `.pdata` and `.xdata` sections to a COFF object.

use object::write::{Object, Relocation, SectionId, SymbolId};
use object::{RelocationEncoding, RelocationFlags, RelocationKind, SectionKind};

use crate::Architecture;
use crate::error::{Error, Result};
use crate::image::Image;
use crate::unwind::{windows, windows_arm};

/// The size of an address relative to the executable's base, and the alignment of both sections.
const FIELD_BYTES: usize = 4;

/// Takes the symbol of each of the image's functions. Each gets a `RUNTIME_FUNCTION`, with its start and where
/// it is described. On x86-64 that has its end too, and on AArch64 there is one for each of its fragments.
pub fn add(object: &mut Object, image: &Image, functions: &[SymbolId]) -> Result<()> {
    let records = object.add_section(Vec::new(), ".xdata".into(), SectionKind::ReadOnlyData);
    let table = object.add_section(Vec::new(), ".pdata".into(), SectionKind::ReadOnlyData);
    let mut tables = Tables { object, records, table };
    for (function, &start) in image.functions.iter().zip(functions) {
        let code = &function.code;
        if image.platform.architecture == Architecture::Aarch64 {
            for fragment in windows_arm::encode(&code.unwind, code.bytes.len())? {
                tables.add_address(start, fragment.start)?;
                tables.add_record(&fragment.record)?;
            }
        } else {
            tables.add_address(start, 0)?;
            tables.add_address(start, code.bytes.len())?;
            tables.add_record(&windows::encode(&code.unwind))?;
        }
    }
    Ok(())
}

struct Tables<'a, 'w> {
    object: &'a mut Object<'w>,
    records: SectionId,
    table: SectionId,
}

impl Tables<'_, '_> {
    fn add_address(&mut self, symbol: SymbolId, addend: usize) -> Result<()> {
        let offset = self.object.append_section_data(self.table, &[0; FIELD_BYTES], FIELD_BYTES as u64);
        let flags = RelocationFlags::Generic {
            kind: RelocationKind::ImageOffset,
            encoding: RelocationEncoding::Generic,
            size: 8 * FIELD_BYTES as u8,
        };
        let relocation = Relocation { offset, symbol, addend: addend as i64, flags };
        self.object.add_relocation(self.table, relocation).map_err(Error::internal)
    }

    /// Adds a record to `.xdata`, and its address to the table.
    fn add_record(&mut self, record: &[u8]) -> Result<()> {
        let offset = self.object.append_section_data(self.records, record, FIELD_BYTES as u64);
        let first = self.object.section_symbol(self.records);
        self.add_address(first, offset as usize)
    }
}
