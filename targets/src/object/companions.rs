//! The small files that go with a model into a program or a library.

use object::write::Object;
use object::{BinaryFormat, Endianness, SectionKind};

use super::archive;
use crate::error::{Error, Result};
use crate::platform::no_machine_code;
use crate::{Architecture, System};

/// A static library of one `object`, which defines `names`.
pub fn archive_of(system: System, object: &[u8], names: &[String]) -> Result<Vec<u8>> {
    Ok([&archive::preamble(system, names, object.len())?, object, archive::padding(object.len())].concat())
}

/// A COFF object that makes a DLL export `names` and nothing else.
///
/// Every linker reads it alike, whereas each C compiler has its own way to pass on a `.def` file.
pub fn dll_exports(architecture: Architecture, names: &[String]) -> Result<Vec<u8>> {
    let architecture = match architecture {
        Architecture::X86_64 => object::Architecture::X86_64,
        Architecture::Aarch64 => object::Architecture::Aarch64,
        Architecture::Wasm32 => no_machine_code(),
    };
    let mut object = Object::new(BinaryFormat::Coff, architecture, Endianness::Little);
    let directives: String = names.iter().map(|name| format!(" -export:{name}")).collect();
    let section = object.add_section(Vec::new(), ".drectve".into(), SectionKind::Linker);
    object.set_section_data(section, directives.into_bytes(), 1);
    object.write().map_err(Error::internal)
}
