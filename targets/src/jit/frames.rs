//! Tells this process's unwinder of loaded code, so that backtraces pass through it.

use gimli::write::{Address, EndianVec};

use crate::error::Result;
use crate::image::Image;
use crate::unwind::dwarf;

/// Only libgcc takes a whole `.eh_frame`, and Rust links it on these hosts alone.
const HAS_LIBGCC: bool = cfg!(all(target_os = "linux", target_env = "gnu"));

unsafe extern "C" {
    fn __register_frame(eh_frame: *const u8);
    fn __deregister_frame(eh_frame: *const u8);
}

/// An `.eh_frame` that the unwinder reads until this is dropped.
pub struct RegisteredFrames(Box<[u8]>);

impl RegisteredFrames {
    /// Takes the address of each of the image's functions.
    pub fn new(image: &Image, addresses: &[usize]) -> Result<Self> {
        const TERMINATOR: [u8; 4] = [0; 4];
        let functions = image.functions.iter().zip(addresses);
        let entries = functions.map(|(function, &address)| dwarf::Entry {
            start: Address::Constant(address as u64),
            bytes: function.code.bytes.len(),
            unwind: &function.code.unwind,
        });
        let writer = EndianVec::new(gimli::NativeEndian::default());
        let writer = dwarf::write(writer, image.platform.architecture, gimli::DW_EH_PE_absptr, entries)?;
        let table: Box<[u8]> = [writer.slice(), &TERMINATOR].concat().into();
        if HAS_LIBGCC {
            // SAFETY: the table is well formed, and stays where it is until it is deregistered.
            unsafe { __register_frame(table.as_ptr()) };
        }
        Ok(Self(table))
    }
}

impl Drop for RegisteredFrames {
    fn drop(&mut self) {
        if HAS_LIBGCC {
            // SAFETY: `new` registered this table.
            unsafe { __deregister_frame(self.0.as_ptr()) };
        }
    }
}
