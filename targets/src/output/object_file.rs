//! Writes an image and its weights as a relocatable ELF, Mach-O or COFF object.

use std::io;
use std::ops::Range;

use cranelift_entity::EntityRef;
use object::write::{self, MachOBuildVersion, Object, SectionId, StandardSection, SymbolId, SymbolSection};
use object::{
    BinaryFormat, Endianness, RelocationEncoding, RelocationFlags, RelocationKind, SectionFlags, SectionKind,
    SymbolFlags, SymbolKind, SymbolScope, elf, macho, pe,
};
use olc_ir::kernel::Weights;
use rustc_hash::FxHashMap;

use super::stream::write_around;
use crate::error::Result;
use crate::image::{ALIGNMENT, Image};
use crate::relocation::{Reference, Symbol};
use crate::{Architecture, Error, Platform, System};

const PAGE: usize = 4096;
/// From this size, weights start on a page.
const PAGE_ALIGNED_WEIGHTS: usize = 64 << 10;
/// From this size, weights go where linkers keep them from pushing code and data 2 GiB apart.
const LARGE_WEIGHTS: usize = 256 << 20;
const SHF_X86_64_LARGE: u32 = 0x1000_0000;
/// Where there is no such section, weights must leave room in those 2 GiB for the rest of a program.
const MAX_NEAR_WEIGHTS: usize = 1536 << 20;

/// Writes an object that links into any executable or shared library, with the maths library.
pub fn write_object(image: &Image, weights: &dyn Weights, out: &mut dyn io::Write) -> Result<()> {
    write_image(image, weights, &|_| Ok(Vec::new()), out).map(drop)
}

/// Writes what `preamble` makes of the object's size, then the object. Returns that size.
pub(super) fn write_image(
    image: &Image,
    weights: &dyn Weights,
    preamble: &dyn Fn(usize) -> io::Result<Vec<u8>>,
    out: &mut dyn io::Write,
) -> Result<usize> {
    let platform = image.platform();
    if weights.size() > MAX_NEAR_WEIGHTS && !has_large_sections(platform) {
        return Err(Error::Unsupported(format!(
            "the weights take {} MiB, and an object for {} can hold {} MiB\n  help: keep them in a file of their own, with --weights",
            weights.size().div_ceil(1 << 20),
            platform.triple,
            MAX_NEAR_WEIGHTS >> 20,
        )));
    }
    write_around(weights, |placeholder| Writer::describe(image, placeholder), preamble, out)
}

fn has_large_sections(platform: Platform) -> bool {
    (platform.architecture, platform.system) == (Architecture::X86_64, System::Linux)
}

/// Relocations name local symbols, not sections: Mach-O has no other way on AArch64.
struct Writer<'a, 'w> {
    object: Object<'w>,
    image: &'a Image,
    platform: Platform,
    weights: &'w [u8],
    functions: Vec<SymbolId>,
    symbols: FxHashMap<Symbol, SymbolId>,
}

impl<'a, 'w> Writer<'a, 'w> {
    fn describe(image: &'a Image, weights: &'w [u8]) -> Result<Object<'w>> {
        let platform = image.platform();
        let format = match platform.system {
            System::Linux => BinaryFormat::Elf,
            System::MacOs => BinaryFormat::MachO,
            System::Windows => BinaryFormat::Coff,
        };
        let architecture = match platform.architecture {
            Architecture::X86_64 => object::Architecture::X86_64,
            Architecture::Aarch64 => object::Architecture::Aarch64,
        };
        let (object, (functions, symbols)) =
            (Object::new(format, architecture, Endianness::Little), Default::default());
        let mut writer = Self { object, image, platform, weights, functions, symbols };
        writer.add_code()?;
        match platform.system {
            // Without this section, linkers make the stack executable.
            System::Linux => {
                _ = writer.object.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other)
            }
            System::MacOs => writer.add_build_version(),
            System::Windows => writer.add_unwind_tables()?,
        }
        Ok(writer.object)
    }

    fn add_code(&mut self) -> Result<()> {
        let (image, text) = (self.image, self.object.section_id(StandardSection::Text));
        self.object.set_section_data(text, image.text.clone(), ALIGNMENT as u64);
        for function in &image.functions {
            let scope = if function.exported { SymbolScope::Dynamic } else { SymbolScope::Compilation };
            let symbol = symbol(&function.name, SymbolKind::Text, text, function.range.clone());
            self.functions.push(self.object.add_symbol(write::Symbol { scope, ..symbol }));
        }
        for relocation in &image.relocations {
            let symbol = match self.symbols.get(&relocation.symbol) {
                Some(&symbol) => symbol,
                None => self.define(relocation.symbol)?,
            };
            self.symbols.insert(relocation.symbol, symbol);
            let (offset, addend) = (relocation.offset as u64, relocation.addend);
            let flags = flags_of(relocation.reference, self.platform.system);
            self.relocate(text, write::Relocation { offset, symbol, addend, flags })?;
        }
        Ok(())
    }

    fn relocate(&mut self, section: SectionId, relocation: write::Relocation) -> Result<()> {
        self.object.add_relocation(section, relocation).map_err(Error::internal)
    }

    /// Appends `bytes` to a section, under a local name.
    fn add_data(&mut self, name: &str, section: SectionId, bytes: &[u8], alignment: usize) -> SymbolId {
        let start = self.object.append_section_data(section, bytes, alignment as u64) as usize;
        self.object.add_symbol(symbol(name, SymbolKind::Data, section, start..start + bytes.len()))
    }

    fn define(&mut self, wanted: Symbol) -> Result<SymbolId> {
        Ok(match wanted {
            Symbol::Function(id) => self.functions[id.index()],
            Symbol::FeatureCheck(_) => return Err(Error::not_legal(wanted)),
            Symbol::Libm(function) => self.object.add_symbol(write::Symbol {
                name: function.symbol().into(),
                value: 0,
                size: 0,
                kind: SymbolKind::Text,
                scope: SymbolScope::Dynamic,
                weak: false,
                section: SymbolSection::Undefined,
                flags: SymbolFlags::None,
            }),
            Symbol::Data(id) => {
                let section = self.object.section_id(StandardSection::ReadOnlyData);
                self.add_data(&format!("olc_{id}"), section, &self.image.tables[id], ALIGNMENT)
            }
            Symbol::FeatureCache(variant) => {
                let section = self.object.section_id(StandardSection::UninitializedData);
                let start = self.object.append_section_bss(section, 4, 4) as usize;
                let name = format!("olc_feature_cache{variant}");
                self.object.add_symbol(symbol(&name, SymbolKind::Data, section, start..start + 4))
            }
            Symbol::WeightsPointer => {
                let weights = self.add_weights();
                let section = self.object.section_id(StandardSection::ReadOnlyDataWithRel);
                let pointer = self.add_data("olc_weights_pointer", section, &[0; 8], 8);
                let (kind, encoding) = (RelocationKind::Absolute, RelocationEncoding::Generic);
                let (offset, flags) = (
                    self.object.symbol(pointer).value,
                    RelocationFlags::Generic { kind, encoding, size: 64 },
                );
                self.relocate(section, write::Relocation { offset, symbol: weights, addend: 0, flags })?;
                pointer
            }
        })
    }

    fn add_weights(&mut self) -> SymbolId {
        let size = self.weights.len();
        let is_large = size >= LARGE_WEIGHTS && has_large_sections(self.platform);
        let (segment, name) = match self.platform.system {
            System::Linux if is_large => ("", ".lrodata.weights"),
            System::Linux => ("", ".rodata.weights"),
            System::MacOs => ("__TEXT", "__olc_weights"),
            System::Windows => ("", ".rdata$weights"),
        };
        let section = self.object.add_section(segment.into(), name.into(), SectionKind::ReadOnlyData);
        if is_large {
            let sh_flags = (elf::SHF_ALLOC | SHF_X86_64_LARGE).into();
            self.object.section_mut(section).flags = SectionFlags::Elf { sh_flags };
        }
        let alignment = if size < PAGE_ALIGNED_WEIGHTS { ALIGNMENT } else { PAGE };
        // Linkers drop an empty section, and some then fail to place its symbol.
        let contents = if size == 0 { &[0] } else { self.weights };
        self.object.set_section_data(section, contents, alignment as u64);
        self.object.add_symbol(symbol("olc_weights", SymbolKind::Data, section, 0..size))
    }

    /// Apple's linker warns of an object that names no system. These versions are the oldest that Rust supports.
    fn add_build_version(&mut self) {
        let (major, minor) =
            if self.platform.architecture == Architecture::Aarch64 { (11, 0) } else { (10, 12) };
        let mut version = MachOBuildVersion::default();
        (version.platform, version.minos) = (macho::PLATFORM_MACOS, major << 16 | minor << 8);
        self.object.set_macho_build_version(version);
    }

    /// A `RUNTIME_FUNCTION` for each function, with its start, its end and where its prologue is described.
    fn add_unwind_tables(&mut self) -> Result<()> {
        let [prologues, table] = [".xdata", ".pdata"]
            .map(|name| self.object.add_section(Vec::new(), name.into(), SectionKind::ReadOnlyData));
        let described = self.object.section_symbol(prologues);
        for (function, start) in self.image.functions.iter().zip(self.functions.clone()) {
            let prologue = self.object.append_section_data(prologues, &function.unwind, 4);
            for (symbol, addend) in
                [(start, 0), (start, function.range.len() as i64), (described, prologue as i64)]
            {
                let offset = self.object.append_section_data(table, &[0; 4], 4);
                let flags = RelocationFlags::Coff { typ: pe::IMAGE_REL_AMD64_ADDR32NB };
                self.relocate(table, write::Relocation { offset, symbol, addend, flags })?;
            }
        }
        Ok(())
    }
}

/// A local symbol.
fn symbol(name: &str, kind: SymbolKind, section: SectionId, range: Range<usize>) -> write::Symbol {
    write::Symbol {
        name: name.into(),
        value: range.start as u64,
        size: range.len() as u64,
        kind,
        scope: SymbolScope::Compilation,
        weak: false,
        section: SymbolSection::Section(section),
        flags: SymbolFlags::None,
    }
}

fn flags_of(reference: Reference, system: System) -> RelocationFlags {
    let (elf, macho) = match reference {
        Reference::X86Import => (elf::R_X86_64_PLT32, macho::X86_64_RELOC_BRANCH),
        Reference::X86Local => (elf::R_X86_64_PC32, macho::X86_64_RELOC_SIGNED),
        Reference::ArmCall => (elf::R_AARCH64_CALL26, macho::ARM64_RELOC_BRANCH26),
        Reference::ArmPage => (elf::R_AARCH64_ADR_PREL_PG_HI21, macho::ARM64_RELOC_PAGE21),
        Reference::ArmPageOffset => (elf::R_AARCH64_ADD_ABS_LO12_NC, macho::ARM64_RELOC_PAGEOFF12),
    };
    match system {
        System::Linux => RelocationFlags::Elf { r_type: elf },
        System::MacOs => RelocationFlags::MachO {
            r_type: macho,
            r_pcrel: reference != Reference::ArmPageOffset,
            r_length: 2,
        },
        System::Windows => RelocationFlags::Coff { typ: pe::IMAGE_REL_AMD64_REL32 },
    }
}
