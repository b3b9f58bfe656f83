//! Encodes unwind information as an `.eh_frame`, which Linux and macOS read.
//!
//! The canonical frame address (CFA) is the stack pointer before the call. Every rule is relative to it.

use gimli::write::{
    Address, CallFrameInstruction as Rule, CommonInformationEntry, EhFrame, FrameDescriptionEntry,
    FrameTable, Writer,
};
use gimli::{AArch64, DwEhPe, Encoding, Format, X86_64};

use super::{Action, Register, Step, Unwind, WORD_BYTES};
use crate::Architecture;
use crate::error::{Error, Result};
use crate::platform::no_machine_code;

/// One function of a table.
pub struct Entry<'a> {
    pub start: Address,
    pub bytes: usize,
    pub unwind: &'a Unwind,
}

/// Writes a table without its terminator. `addresses` says how the start of a function is encoded.
pub fn write<'a, W: Writer>(
    writer: W,
    architecture: Architecture,
    addresses: DwEhPe,
    entries: impl Iterator<Item = Entry<'a>>,
) -> Result<W> {
    let abi = match architecture {
        Architecture::X86_64 => &X86_64_ABI,
        Architecture::Aarch64 => &AARCH64_ABI,
        Architecture::Wasm32 => no_machine_code(),
    };
    let mut table = FrameTable::default();
    let common = table.add_cie(abi.common_entry(addresses));
    entries.for_each(|entry| table.add_fde(common, abi.describe(&entry)));
    let mut section = EhFrame(writer);
    table.write_eh_frame(&mut section).map_err(Error::internal)?;
    Ok(section.0)
}

/// What an architecture's ABI says of calls, and of DWARF's numbers for registers.
struct Abi {
    stack_pointer: gimli::Register,
    return_address: gimli::Register,
    /// What a call pushes.
    call_bytes: i32,
    /// The length of a return instruction, and the unit of all lengths.
    return_bytes: u8,
    number: fn(Register) -> gimli::Register,
}

const X86_64_ABI: Abi = Abi {
    stack_pointer: X86_64::RSP,
    return_address: X86_64::RA,
    call_bytes: WORD_BYTES,
    return_bytes: 1,
    number: |register| {
        use gimli::X86_64 as X;
        const FIRST_EIGHT: [gimli::Register; 8] =
            [X::RAX, X::RCX, X::RDX, X::RBX, X::RSP, X::RBP, X::RSI, X::RDI];
        match register {
            Register::General(number @ ..8) => FIRST_EIGHT[usize::from(number)],
            Register::General(number) => gimli::Register(number.into()),
            Register::Vector(number) => gimli::Register(X::XMM0.0 + u16::from(number)),
        }
    },
};

const AARCH64_ABI: Abi = Abi {
    stack_pointer: AArch64::SP,
    return_address: AArch64::X30,
    call_bytes: 0,
    return_bytes: 4,
    number: |register| match register {
        Register::General(number) => gimli::Register(number.into()),
        Register::Vector(number) => gimli::Register(AArch64::V0.0 + u16::from(number)),
    },
};

impl Abi {
    /// The rules at the first instruction of any function.
    fn common_entry(&self, addresses: DwEhPe) -> CommonInformationEntry {
        let encoding = Encoding { address_size: WORD_BYTES as u8, format: Format::Dwarf32, version: 1 };
        let mut entry =
            CommonInformationEntry::new(encoding, self.return_bytes, -WORD_BYTES as i8, self.return_address);
        entry.fde_address_encoding = addresses;
        entry.add_instruction(Rule::Cfa(self.stack_pointer, self.call_bytes));
        if self.call_bytes > 0 {
            entry.add_instruction(Rule::Offset(self.return_address, -self.call_bytes));
        }
        entry
    }

    fn describe(&self, entry: &Entry) -> FrameDescriptionEntry {
        let mut description = FrameDescriptionEntry::new(entry.start, entry.bytes as u32);
        let mut add = |offset: usize, rule| description.add_instruction(offset as u32, rule);
        // From the CFA down to the stack pointer, and to the start of the frame once there is one.
        let mut depth = self.call_bytes;
        let mut frame_depth = None;
        let mut saved = Vec::new();
        for &Step { end, action } in &entry.unwind.prologue {
            let depth_before = depth;
            match action {
                Action::Push(register) => {
                    depth += WORD_BYTES;
                    add(end, Rule::Offset((self.number)(register), -depth));
                    saved.push(register);
                }
                Action::Allocate { bytes } => depth += bytes,
                Action::SetFrame { register, offset } => {
                    frame_depth = Some(depth);
                    add(end, Rule::Cfa((self.number)(register), depth - offset));
                }
                Action::Save { register, offset } => {
                    add(end, Rule::Offset((self.number)(register), offset - frame_depth.unwrap_or(depth)));
                    saved.push(register);
                }
            }
            if frame_depth.is_none() && depth != depth_before {
                add(end, Rule::CfaOffset(depth));
            }
        }
        // A profiler's signal may arrive at a return instruction, when the frame is already gone.
        // The body's rules come back even after the last, since Apple's linker takes the final ones for those.
        for &offset in &entry.unwind.returns {
            add(offset, Rule::RememberState);
            add(offset, Rule::Cfa(self.stack_pointer, self.call_bytes));
            saved.iter().for_each(|&register| add(offset, Rule::Restore((self.number)(register))));
            add(offset + usize::from(self.return_bytes), Rule::RestoreState);
        }
        description
    }
}
