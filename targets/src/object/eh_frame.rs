//! Adds the `.eh_frame` section to an ELF or Mach-O object.

use gimli::write::{Address, EndianVec, RelocateWriter, RelocationTarget};
use gimli::{DW_EH_PE_absptr, DW_EH_PE_pcrel, DW_EH_PE_sdata4, LittleEndian};
use object::write::{Object, Relocation, SectionId, StandardSection, Symbol, SymbolId, SymbolSection};
use object::{RelocationEncoding, RelocationFlags, RelocationKind, SymbolFlags, SymbolKind, SymbolScope};

use crate::error::{Error, Result};
use crate::image::Image;
use crate::unwind::dwarf;

const SECTION_ALIGNMENT: u64 = 8;

/// Takes the symbol of each of the image's functions.
pub fn add(object: &mut Object, image: &Image, functions: &[SymbolId]) -> Result<()> {
    let is_macho = image.platform.system.is_apple();
    // These are what each system's C compiler writes, and so what all its linkers read.
    let width = if is_macho { DW_EH_PE_absptr } else { DW_EH_PE_sdata4 };
    let entries = image.functions.iter().enumerate().map(|(symbol, function)| dwarf::Entry {
        start: Address::Symbol { symbol, addend: 0 },
        bytes: function.code.bytes.len(),
        unwind: &function.code.unwind,
    });
    let table = Table { bytes: EndianVec::new(LittleEndian), relocations: Vec::new() };
    let table = dwarf::write(table, image.platform.architecture, DW_EH_PE_pcrel | width, entries)?;

    let section = object.section_id(StandardSection::EhFrame);
    object.set_section_data(section, table.bytes.into_vec(), SECTION_ALIGNMENT);
    let subtractor = is_macho.then(|| label_start(object, section));
    for field in table.relocations {
        let RelocationTarget::Symbol(position) = field.target else { return Err(Error::not_legal(field)) };
        let function = functions[position];
        let offset = field.offset as u64;
        let flags = |kind| RelocationFlags::Generic {
            kind,
            encoding: RelocationEncoding::Generic,
            size: 8 * field.size,
        };
        let relocation = if is_macho {
            // Mach-O has no relative relocation for data. It subtracts one symbol from another.
            Relocation {
                offset,
                symbol: function,
                addend: -(offset as i64),
                flags: flags(RelocationKind::Absolute),
            }
        } else {
            // An exported name may be bound to another library's function, so the section stands for it.
            let (symbol, start) = object.symbol_section_and_offset(function).expect("it is defined");
            Relocation { offset, symbol, addend: start as i64, flags: flags(RelocationKind::Relative) }
        };
        object.add_relocation_with_subtractor(section, relocation, subtractor).map_err(Error::internal)?;
    }
    Ok(())
}

/// A symbol for the start of a Mach-O section.
fn label_start(object: &mut Object, section: SectionId) -> SymbolId {
    let label = object.add_symbol(Symbol {
        name: Vec::new(),
        value: 0,
        size: 0,
        kind: SymbolKind::Data,
        scope: SymbolScope::Compilation,
        weak: false,
        section: SymbolSection::Section(section),
        flags: SymbolFlags::None,
    });
    // Linkers drop a name that starts with `l`, and `add_symbol` would put an underscore first.
    object.symbol_mut(label).name = "ltmp0".into();
    label
}

/// The section's bytes, and the fields in them that refer to functions.
struct Table {
    bytes: EndianVec<LittleEndian>,
    relocations: Vec<gimli::write::Relocation>,
}

impl RelocateWriter for Table {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: gimli::write::Relocation) {
        self.relocations.push(relocation);
    }
}
