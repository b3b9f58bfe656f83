//! Registers a function table with Windows.

use std::io;

use cranelift_jit::JITModule;
use cranelift_module::{DataDescription, Module};
use windows_sys::Win32::System::Diagnostics::Debug::{RtlAddFunctionTable, RtlDeleteFunctionTable};

use crate::error::{Error, Result};
use crate::image::Image;
use crate::unwind::{windows, windows_arm};
use crate::{Architecture, System};

/// A function, or on AArch64 a fragment of one.
struct Described {
    start: usize,
    /// On AArch64 it is in the record.
    end: Option<usize>,
    /// The offset of its record among all of them.
    record: usize,
}

/// A table of `RUNTIME_FUNCTION`s, which the system reads until this is dropped.
pub struct RegisteredFrames(Box<[u32]>);

impl RegisteredFrames {
    /// Takes the address of each of the image's functions, which `module` holds.
    pub fn new(module: &mut JITModule, image: &Image, addresses: &[usize]) -> Result<Self> {
        if image.platform.system != System::Windows {
            return Err(Error::Unsupported(format!("code for {} cannot run on Windows", image.platform)));
        }
        let mut records = Vec::new();
        let mut parts = Vec::new();
        for (function, &address) in image.functions.iter().zip(addresses) {
            let code = &function.code;
            let mut add = |start, end, record: Vec<u8>| {
                parts.push(Described { start, end, record: records.len() });
                records.extend(record);
            };
            if image.platform.architecture == Architecture::Aarch64 {
                for fragment in windows_arm::encode(&code.unwind, code.bytes.len())? {
                    add(address + fragment.start, None, fragment.record);
                }
            } else {
                add(address, Some(address + code.bytes.len()), windows::encode(&code.unwind));
            }
        }
        // A small function may fill a gap before an earlier one, and the system searches by halves.
        parts.sort_by_key(|part| part.start);
        let first_record = place_near_code(module, records)?;

        let base = addresses.iter().copied().fold(first_record, usize::min);
        let offset = |address: usize| u32::try_from(address - base).expect("one arena holds them all");
        let fields =
            parts.iter().flat_map(|part| [Some(part.start), part.end, Some(first_record + part.record)]);
        let table: Box<[u32]> = fields.flatten().map(offset).collect();
        // SAFETY: the table is well formed, and it and what it points to stay until it is deregistered.
        if !unsafe { RtlAddFunctionTable(table.as_ptr().cast(), parts.len() as u32, base as _) } {
            return Err(io::Error::from(io::ErrorKind::OutOfMemory).into());
        }
        Ok(Self(table))
    }
}

/// Puts `bytes` in the module's own memory, where offsets of 32 bits reach them, and returns their address.
fn place_near_code(module: &mut JITModule, bytes: Vec<u8>) -> Result<usize> {
    let mut description = DataDescription::new();
    description.define(bytes.into());
    description.set_align(align_of::<u32>() as u64);
    let id = module.declare_anonymous_data(false, false)?;
    module.define_data(id, &description)?;
    module.finalize_definitions()?;
    Ok(module.get_finalized_data(id).0.expose_provenance())
}

impl Drop for RegisteredFrames {
    fn drop(&mut self) {
        // SAFETY: `new` registered this table.
        unsafe { RtlDeleteFunctionTable(self.0.as_ptr().cast()) };
    }
}
