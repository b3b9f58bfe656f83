//! Writes an image and its weights as a relocatable ELF object.

use std::io;

use memmap2::MmapOptions;
use object::write::{self, Object, SectionId, StandardSection, SymbolId, SymbolSection, WritableBuffer};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationFlags, SectionFlags, SectionKind, SymbolFlags,
    SymbolKind, SymbolScope, elf,
};
use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::image::{ALIGNMENT, External, Image};
use crate::{Error, Weights, weights};

const PAGE: usize = 4096;
/// From this size, weights start on a page.
const PAGE_ALIGNED_WEIGHTS: usize = 64 << 10;
/// From this size, weights go where linkers keep them from pushing code and data 2 GiB apart.
const LARGE_WEIGHTS: usize = 256 << 20;
const SHF_X86_64_LARGE: u32 = 0x1000_0000;

/// Writes an object that links into any executable or shared library, with `-lm`.
pub fn write_object(image: &Image, weights: &dyn Weights, out: &mut dyn io::Write) -> Result<()> {
    write_image(image, weights, &|_| Ok(Vec::new()), out).map(drop)
}

/// Writes what `preamble` makes of the object's size, then the object. Returns that size.
pub(crate) fn write_image(
    image: &Image,
    weights: &dyn Weights,
    preamble: &dyn Fn(usize) -> io::Result<Vec<u8>>,
    out: &mut dyn io::Write,
) -> Result<usize> {
    // `object` wants each section as a slice. This one is never touched, so it takes no memory.
    let placeholder = MmapOptions::new().len(weights.size()).no_reserve_swap().map_anon()?;
    let mut stream = Stream { out, preamble, placeholder: &placeholder, weights, written: 0, result: Ok(()) };
    describe(image, &placeholder)?.emit(&mut stream).map_err(Error::internal)?;
    stream.result?;
    Ok(stream.written)
}

fn describe<'a>(image: &'a Image, weights: &'a [u8]) -> Result<Object<'a>> {
    let mut object = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let text = object.section_id(StandardSection::Text);
    object.set_section_data(text, &image.text[..], ALIGNMENT as u64);
    for function in &image.functions {
        let scope = if function.exported { SymbolScope::Dynamic } else { SymbolScope::Compilation };
        object.add_symbol(write::Symbol {
            value: function.range.start as u64,
            size: function.range.len() as u64,
            ..function_symbol(&function.name, scope, SymbolSection::Section(text))
        });
    }

    let mut symbols = FxHashMap::default();
    for relocation in &image.relocations {
        let symbol = match symbols.get(&relocation.symbol) {
            Some(&symbol) => symbol,
            None => define(&mut object, relocation.symbol, &image.tables, weights)?,
        };
        symbols.insert(relocation.symbol, symbol);
        let is_call = matches!(relocation.symbol, External::Libm(_));
        let r_type = if is_call { elf::R_X86_64_PLT32 } else { elf::R_X86_64_PC32 };
        let (offset, addend) = (relocation.offset as u64, relocation.addend);
        let relocation = write::Relocation { offset, symbol, addend, flags: RelocationFlags::Elf { r_type } };
        object.add_relocation(text, relocation).map_err(Error::internal)?;
    }

    // Without this section, linkers make the stack executable.
    object.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Other);
    Ok(object)
}

fn function_symbol(name: &str, scope: SymbolScope, section: SymbolSection) -> write::Symbol {
    let (name, kind, flags) = (name.into(), SymbolKind::Text, SymbolFlags::None);
    write::Symbol { name, value: 0, size: 0, kind, scope, weak: false, section, flags }
}

fn define<'a>(
    object: &mut Object<'a>,
    symbol: External,
    tables: &'a [u8],
    weights: &'a [u8],
) -> Result<SymbolId> {
    let section = match symbol {
        External::Libm(function) => {
            let symbol = function_symbol(&function.symbol(), SymbolScope::Dynamic, SymbolSection::Undefined);
            return Ok(object.add_symbol(symbol));
        }
        External::Tables => {
            let section = object.section_id(StandardSection::ReadOnlyData);
            object.set_section_data(section, tables, ALIGNMENT as u64);
            section
        }
        External::FeatureCache => {
            let section = object.section_id(StandardSection::UninitializedData);
            object.append_section_bss(section, 4, 4);
            section
        }
        External::WeightsPointer => {
            let weights = add_weights(object, weights);
            let symbol = object.section_symbol(weights);
            let section = object.section_id(StandardSection::ReadOnlyDataWithRel);
            let offset = object.append_section_data(section, &[0; 8], 8);
            let flags = RelocationFlags::Elf { r_type: elf::R_X86_64_64 };
            let relocation = write::Relocation { offset, symbol, addend: 0, flags };
            object.add_relocation(section, relocation).map_err(Error::internal)?;
            section
        }
    };
    Ok(object.section_symbol(section))
}

fn add_weights<'a>(object: &mut Object<'a>, weights: &'a [u8]) -> SectionId {
    let (name, flags) = match weights.len() {
        ..LARGE_WEIGHTS => (".rodata.weights", elf::SHF_ALLOC),
        _ => (".lrodata.weights", elf::SHF_ALLOC | SHF_X86_64_LARGE),
    };
    let section = object.add_section(Vec::new(), name.into(), SectionKind::ReadOnlyData);
    object.section_mut(section).flags = SectionFlags::Elf { sh_flags: flags.into() };
    let alignment = if weights.len() < PAGE_ALIGNED_WEIGHTS { ALIGNMENT } else { PAGE };
    object.set_section_data(section, weights, alignment as u64);
    section
}

/// Passes an object's bytes on as they come, with the real weights in place of the placeholder.
struct Stream<'a> {
    out: &'a mut dyn io::Write,
    preamble: &'a dyn Fn(usize) -> io::Result<Vec<u8>>,
    placeholder: &'a [u8],
    weights: &'a dyn Weights,
    written: usize,
    /// The first failure, after which nothing is written.
    result: io::Result<()>,
}

impl WritableBuffer for Stream<'_> {
    fn len(&self) -> usize {
        self.written
    }

    /// Is called once, with the whole size, before the first byte.
    fn reserve(&mut self, size: usize) -> std::result::Result<(), ()> {
        self.result = (self.preamble)(size).and_then(|bytes| self.out.write_all(&bytes));
        Ok(())
    }

    fn resize(&mut self, length: usize) {
        self.write_bytes(&vec![0; length - self.written]);
    }

    fn write_bytes(&mut self, bytes: &[u8]) {
        self.written += bytes.len();
        if self.result.is_ok() {
            self.result = match std::ptr::eq(bytes, self.placeholder) {
                true => weights::stream(self.weights, self.out),
                false => self.out.write_all(bytes),
            };
        }
    }
}
