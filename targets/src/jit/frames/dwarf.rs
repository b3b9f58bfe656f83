//! Registers an `.eh_frame` with libgcc, or with LLVM's libunwind on macOS.

use cranelift_jit::JITModule;
use gimli::write::{Address, EndianVec};
use gimli::{BaseAddresses, CieOrFde, EhFrame, NativeEndian, UnwindSection};

use crate::error::{Error, Result};
use crate::image::Image;
use crate::unwind::dwarf;

unsafe extern "C" {
    fn __register_frame(entries: *const u8);
    fn __deregister_frame(entries: *const u8);
}

/// An `.eh_frame` that the unwinder reads until this is dropped.
pub struct RegisteredFrames {
    table: Box<[u8]>,
    /// The offsets in it that the unwinder was given.
    registered: Vec<usize>,
}

impl RegisteredFrames {
    /// Takes the address of each of the image's functions.
    pub fn new(_: &mut JITModule, image: &Image, addresses: &[usize]) -> Result<Self> {
        const TERMINATOR: [u8; 4] = [0; 4];
        let functions = image.functions.iter().zip(addresses);
        let entries = functions.map(|(function, &address)| dwarf::Entry {
            start: Address::Constant(address as u64),
            bytes: function.code.bytes.len(),
            unwind: &function.code.unwind,
        });
        let writer = EndianVec::new(NativeEndian::default());
        let writer = dwarf::write(writer, image.platform.architecture, gimli::DW_EH_PE_absptr, entries)?;
        let table: Box<[u8]> = [writer.slice(), &TERMINATOR].concat().into();
        // libgcc takes a whole table, and libunwind one function's entry at a time.
        let registered = if cfg!(all(target_os = "linux", target_env = "gnu")) {
            vec![0]
        } else if cfg!(target_os = "macos") {
            function_entries(&table).map_err(Error::internal)?
        } else {
            Vec::new()
        };
        for &offset in &registered {
            // SAFETY: the table is well formed, and stays where it is until it is deregistered.
            unsafe { __register_frame(table[offset..].as_ptr()) };
        }
        Ok(Self { table, registered })
    }
}

/// The offset of each FDE.
fn function_entries(table: &[u8]) -> gimli::Result<Vec<usize>> {
    let section = EhFrame::new(table, NativeEndian::default());
    let bases = BaseAddresses::default();
    let mut entries = section.entries(&bases);
    let mut offsets = Vec::new();
    while let Some(entry) = entries.next()? {
        if let CieOrFde::Fde(function) = entry {
            offsets.push(function.offset());
        }
    }
    Ok(offsets)
}

impl Drop for RegisteredFrames {
    fn drop(&mut self) {
        for &offset in &self.registered {
            // SAFETY: `new` registered this address.
            unsafe { __deregister_frame(self.table[offset..].as_ptr()) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Architecture;
    use crate::unwind::Unwind;

    #[test]
    fn each_function_has_an_entry_that_libunwind_can_take() {
        /// An FDE's first address follows its length and the distance to its CIE.
        const START_AT: usize = 8;
        let starts = [0x1000, 0x2000, 0x7fff_0000_3000];
        let unwind = &Unwind::default();
        let entries = starts.map(|start| dwarf::Entry { start: Address::Constant(start), bytes: 16, unwind });
        let writer = EndianVec::new(NativeEndian::default());
        let table = dwarf::write(writer, Architecture::Aarch64, gimli::DW_EH_PE_absptr, entries.into_iter());
        let table = table.unwrap().into_vec();
        let start_at = |offset: usize| u64::from_ne_bytes(*table[offset + START_AT..].first_chunk().unwrap());
        assert_eq!(function_entries(&table).unwrap().into_iter().map(start_at).collect::<Vec<_>>(), starts);
    }
}
