//! Encodes unwind information for Windows on x86-64, which recognises epilogues by their instructions.

use super::{Action, Register, Step, Unwind, WORD_BYTES};

const VERSION: u8 = 1;
const VECTOR_BYTES: i32 = 16;
/// The unit of the frame pointer's offset.
const FRAME_ALIGNMENT: i32 = 16;
const MAX_SMALL_ALLOCATION: i32 = 128;

/// `UNWIND_OP_CODES`.
#[derive(Clone, Copy)]
enum Operation {
    PushGeneral = 0,
    AllocateLarge = 1,
    AllocateSmall = 2,
    SetFramePointer = 3,
    SaveGeneral = 4,
    SaveVector = 8,
}

/// An `UNWIND_CODE`, and the slot that follows some.
struct UnwindCode {
    operation: Operation,
    info: u8,
    scaled_offset: Option<i32>,
}

/// The function's `UNWIND_INFO`.
pub fn encode(unwind: &Unwind) -> Vec<u8> {
    let offset_of = |step: &Step| u8::try_from(step.end).expect("a prologue is short");
    let mut codes = Vec::new();
    let mut frame = 0;
    for step in unwind.prologue.iter().rev() {
        let UnwindCode { operation, info, scaled_offset } = code_of(step.action);
        codes.extend([offset_of(step), operation as u8 | info << 4]);
        codes.extend(scaled_offset.into_iter().flat_map(|offset| (offset as u16).to_le_bytes()));
        if let Action::SetFrame { register, offset } = step.action {
            frame = number(register) | ((offset / FRAME_ALIGNMENT) as u8) << 4;
        }
    }
    let slots = codes.len() / size_of::<u16>();
    let header = [VERSION, unwind.prologue.last().map_or(0, offset_of), slots as u8, frame];
    let mut bytes = [&header, &codes[..]].concat();
    bytes.resize(bytes.len().next_multiple_of(size_of::<u32>()), 0);
    bytes
}

fn code_of(action: Action) -> UnwindCode {
    let code = |operation, info, scaled_offset| UnwindCode { operation, info, scaled_offset };
    match action {
        Action::Push(register) => code(Operation::PushGeneral, number(register), None),
        Action::Allocate { bytes: bytes @ ..=MAX_SMALL_ALLOCATION } => {
            code(Operation::AllocateSmall, (bytes / WORD_BYTES - 1) as u8, None)
        }
        Action::Allocate { bytes } => code(Operation::AllocateLarge, 0, Some(bytes / WORD_BYTES)),
        Action::SetFrame { .. } => code(Operation::SetFramePointer, 0, None),
        Action::Save { register: Register::General(number), offset } => {
            code(Operation::SaveGeneral, number, Some(offset / WORD_BYTES))
        }
        Action::Save { register: Register::Vector(number), offset } => {
            code(Operation::SaveVector, number, Some(offset / VECTOR_BYTES))
        }
    }
}

fn number(register: Register) -> u8 {
    let (Register::General(number) | Register::Vector(number)) = register;
    number
}
