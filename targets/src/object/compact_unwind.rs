//! Adds the `__compact_unwind` section to a Mach-O object, to say that each function needs its DWARF rules.
//!
//! Without it, Apple's linker tries to convert those rules to its compact form, and warns where it cannot.

use object::write::{Object, Relocation, SymbolId};
use object::{RelocationEncoding, RelocationFlags, RelocationKind, SectionFlags, SectionKind, macho};

use crate::Architecture;
use crate::error::{Error, Result};
use crate::image::Image;
use crate::platform::no_machine_code;

const UNWIND_X86_64_MODE_DWARF: u32 = 0x0400_0000;
const UNWIND_ARM64_MODE_DWARF: u32 = 0x0300_0000;
const NULL: [u8; 8] = [0; 8];

/// Takes the symbol of each of the image's functions.
pub fn add(object: &mut Object, image: &Image, functions: &[SymbolId]) -> Result<()> {
    let encoding = match image.platform.architecture {
        Architecture::X86_64 => UNWIND_X86_64_MODE_DWARF,
        Architecture::Aarch64 => UNWIND_ARM64_MODE_DWARF,
        Architecture::Wasm32 => no_machine_code(),
    };
    let section = object.add_section("__LD".into(), "__compact_unwind".into(), SectionKind::Other);
    object.section_mut(section).flags = SectionFlags::MachO { flags: macho::S_ATTR_DEBUG };
    let flags = RelocationFlags::Generic {
        kind: RelocationKind::Absolute,
        encoding: RelocationEncoding::Generic,
        size: 64,
    };
    for (function, &symbol) in image.functions.iter().zip(functions) {
        let length = function.code.bytes.len() as u32;
        // The start, which is relocated, comes first. There is no personality routine, nor data for one.
        let entry = [&NULL[..], &length.to_le_bytes(), &encoding.to_le_bytes(), &NULL, &NULL].concat();
        let offset = object.append_section_data(section, &entry, NULL.len() as u64);
        object
            .add_relocation(section, Relocation { offset, symbol, addend: 0, flags })
            .map_err(Error::internal)?;
    }
    Ok(())
}
