//! Puts the weights in a section of their own.

use object::write::{Object, SymbolId};
use object::{SectionFlags, SectionKind, SymbolScope, elf};

use crate::code::ALIGNMENT;
use crate::error::{Error, Result};
use crate::platform::no_machine_code;
use crate::{Architecture, Platform, System};

const PAGE: usize = 4096;
/// From this size, weights start on a page.
const PAGE_ALIGNED_WEIGHTS: usize = 64 << 10;
/// From this size, weights go where linkers keep them from pushing code and data 2 GiB apart.
const LARGE_WEIGHTS: usize = 256 << 20;
const SHF_X86_64_LARGE: u32 = 0x1000_0000;
/// Where there is no such section, weights must leave room in those 2 GiB for the rest of a program.
const MAX_NEAR_WEIGHTS: usize = 1536 << 20;

pub fn check_size(size: usize, platform: Platform) -> Result<()> {
    if size > MAX_NEAR_WEIGHTS && !has_large_sections(platform) {
        return Err(Error::Unsupported(format!(
            "the weights take {} MiB, and an object for {platform} can hold {} MiB\n  \
             help: keep them in a file of their own, with --weights",
            size.div_ceil(1 << 20),
            MAX_NEAR_WEIGHTS >> 20,
        )));
    }
    Ok(())
}

fn has_large_sections(platform: Platform) -> bool {
    platform.architecture == Architecture::X86_64 && platform.system == System::Linux
}

/// Makes `symbol`, which is an import so far, the local name of `weights`.
pub fn add<'w>(object: &mut Object<'w>, platform: Platform, symbol: SymbolId, weights: &'w [u8]) {
    let size = weights.len();
    let is_large = size >= LARGE_WEIGHTS && has_large_sections(platform);
    let name = match platform.system {
        System::Linux if is_large => ".lrodata.weights",
        System::Linux | System::BareMetal => ".rodata.weights",
        System::MacOs | System::Ios => "__olc_weights",
        System::Windows => ".rdata$weights",
        System::AnyHost | System::Wasi => no_machine_code(),
    };
    let segment = if platform.system.is_apple() { "__TEXT" } else { "" };
    let section = object.add_section(segment.into(), name.into(), SectionKind::ReadOnlyData);
    if is_large {
        let sh_flags = (elf::SHF_ALLOC | SHF_X86_64_LARGE).into();
        object.section_mut(section).flags = SectionFlags::Elf { sh_flags };
    }
    let alignment = if size < PAGE_ALIGNED_WEIGHTS { ALIGNMENT } else { PAGE };
    // Linkers drop an empty section, and some then fail to place its symbol.
    let contents = if size == 0 { &[0] } else { weights };
    object.set_section_data(section, contents, alignment as u64);
    object.symbol_mut(symbol).scope = SymbolScope::Compilation;
    object.set_symbol_data(symbol, section, 0, size as u64);
}
