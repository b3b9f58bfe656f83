//! Encodes unwind information for Windows on AArch64.
//!
//! That format has one code for each instruction of a prologue, and counts from the stack pointer. Back ends move
//! the stack pointer in ways that they do not record, so a function is described in fragments:
//!
//! - The first is the prologue. Its codes match the instructions up to the one that sets the frame pointer, and
//!   restore only the frame record. So a prologue must change no other saved register before its last step.
//! - The rest are the body. Each has a *phantom* prologue, which stands for no instructions and is always undone
//!   whole. It finds all saved registers from the frame pointer.

use std::ops::Range;

use super::{Action, Register, Step, Unwind, WORD_BYTES};
use crate::error::{Error, Result};

const INSTRUCTION_BYTES: usize = 4;
/// The unit in which the stack pointer moves.
const STACK_ALIGNMENT: i32 = 16;
/// So long a fragment cannot have more epilogues than its header can count.
const MAX_FRAGMENT_BYTES: usize = u16::MAX as usize * INSTRUCTION_BYTES;
const FRAME_POINTER: Register = Register::General(29);
const LINK: Register = Register::General(30);

/// A part of a function, which needs an entry of its own in `.pdata`.
#[derive(Debug, PartialEq, Eq)]
pub struct Fragment {
    pub start: usize,
    /// Its record in `.xdata`.
    pub record: Vec<u8>,
}

/// An unwind code, named for the instruction that it undoes. Offsets are bytes from the stack pointer.
#[derive(Clone, Copy, Debug)]
enum UnwindCode {
    Nop,
    Allocate {
        bytes: i32,
    },
    /// `stp x29, x30, [sp, #-bytes]!`
    PushFrameRecord {
        bytes: i32,
    },
    Save {
        register: Register,
        offset: i32,
    },
    /// `add x29, sp, #offset`
    SetFrame {
        offset: i32,
    },
    /// The codes after it are a phantom prologue.
    EndOfFragment,
    /// In an epilogue, it stands for the return instruction.
    End,
}

/// What is true between two instructions. A *depth* counts down from the stack pointer of the caller.
#[derive(Clone, Default)]
struct State {
    stack: i32,
    frame: Option<Frame>,
    saved: Vec<Saved>,
}

#[derive(Clone, Copy)]
struct Frame {
    /// The depth from which later saves count.
    start: i32,
    /// That of the address in the frame pointer.
    pointer: i32,
}

#[derive(Clone, Copy, PartialEq)]
struct Saved {
    register: Register,
    depth: i32,
}

/// Describes a function of so many `bytes`.
pub fn encode(unwind: &Unwind, bytes: usize) -> Result<Vec<Fragment>> {
    let mut state = State::default();
    let mut prologue = Vec::new();
    let mut body_start = 0;
    for steps in unwind.prologue.chunk_by(|a, b| a.end == b.end) {
        let before = state.clone();
        steps.iter().try_for_each(|step| state.take(step))?;
        body_start = steps[0].end;
        if before.frame.is_none() {
            prologue.resize(body_start / INSTRUCTION_BYTES - 1, UnwindCode::Nop);
            prologue.push(state.code_since(&before)?);
        }
    }
    prologue.reverse();
    let mut fragments = Vec::new();
    if body_start > 0 {
        fragments.push(fragment(0..body_start, &prologue, &unwind.returns)?);
    }
    let phantom = state.phantom_prologue();
    for start in (body_start..bytes).step_by(MAX_FRAGMENT_BYTES) {
        fragments.push(fragment(start..bytes.min(start + MAX_FRAGMENT_BYTES), &phantom, &unwind.returns)?);
    }
    Ok(fragments)
}

impl State {
    fn take(&mut self, step: &Step) -> Result<()> {
        match step.action {
            Action::Push(register) => {
                self.stack += WORD_BYTES;
                self.saved.push(Saved { register, depth: self.stack });
            }
            Action::Allocate { bytes } => self.stack += bytes,
            Action::SetFrame { register: FRAME_POINTER, offset } => {
                self.frame = Some(Frame { start: self.stack, pointer: self.stack - offset });
            }
            Action::SetFrame { .. } => return Err(Error::not_legal(step)),
            Action::Save { register, offset } => {
                let start = self.frame.map_or(self.stack, |frame| frame.start);
                self.saved.push(Saved { register, depth: start - offset });
            }
        }
        Ok(())
    }

    /// The code of the one instruction that has led here from `before`, which has no frame.
    fn code_since(&self, before: &Self) -> Result<UnwindCode> {
        if let Some(frame) = self.frame {
            return Ok(UnwindCode::SetFrame { offset: before.stack - frame.pointer });
        }
        let bytes = self.stack - before.stack;
        let saved = &self.saved[before.saved.len()..];
        let depth_of =
            |register| saved.iter().find(|saved| saved.register == register).map(|saved| saved.depth);
        Ok(match (depth_of(FRAME_POINTER), depth_of(LINK)) {
            (None, _) if bytes > 0 => UnwindCode::Allocate { bytes },
            (None, _) => UnwindCode::Nop,
            // The link register keeps its value throughout a prologue.
            (Some(depth), _) if bytes == 0 => {
                UnwindCode::Save { register: FRAME_POINTER, offset: self.stack - depth }
            }
            (Some(depth), link) if depth == self.stack && link == Some(depth - WORD_BYTES) => {
                UnwindCode::PushFrameRecord { bytes }
            }
            _ => {
                return Err(Error::internal("a prologue pushes the frame pointer without the link register"));
            }
        })
    }

    /// The codes that lead from the body to the caller, in the order in which they are carried out.
    fn phantom_prologue(&self) -> Vec<UnwindCode> {
        let mut codes = vec![UnwindCode::EndOfFragment];
        let mut base = self.stack;
        if let Some(frame) = self.frame {
            let deepest = self.saved.iter().map(|saved| saved.depth).fold(frame.pointer, i32::max);
            base = (deepest as u32).next_multiple_of(STACK_ALIGNMENT as u32) as i32;
            codes.push(UnwindCode::SetFrame { offset: base - frame.pointer });
        }
        let save = |saved: &Saved| UnwindCode::Save { register: saved.register, offset: base - saved.depth };
        codes.extend(self.saved.iter().rev().map(save));
        codes.extend((base > 0).then_some(UnwindCode::Allocate { bytes: base }));
        codes
    }
}

impl UnwindCode {
    /// There are none if a number is beyond its field.
    fn bytes(self) -> Option<Vec<u8>> {
        let field = |value: i32, unit: i32, bits: u32| {
            u32::try_from(value / unit).ok().filter(|&scaled| value % unit == 0 && scaled < 1 << bits)
        };
        let code = match self {
            Self::Nop => 0xe3,
            Self::Allocate { bytes } => field(bytes, STACK_ALIGNMENT, 5)
                .or_else(|| Some(0xc000 | field(bytes, STACK_ALIGNMENT, 11)?))
                .or_else(|| Some(0xe000_0000 | field(bytes, STACK_ALIGNMENT, 24)?))?,
            Self::PushFrameRecord { bytes } => 0x80 | field(bytes - WORD_BYTES, WORD_BYTES, 6)?,
            Self::Save { register: Register::General(number @ 19..=30), offset } => {
                0xd000 | u32::from(number - 19) << 6 | field(offset, WORD_BYTES, 6)?
            }
            Self::Save { register: Register::Vector(number @ 8..=15), offset } => {
                0xdc00 | u32::from(number - 8) << 6 | field(offset, WORD_BYTES, 6)?
            }
            Self::Save { .. } => return None,
            Self::SetFrame { offset: 0 } => 0xe1,
            Self::SetFrame { offset } => 0xe200 | field(offset, WORD_BYTES, 8)?,
            Self::EndOfFragment => 0xe5,
            Self::End => 0xe4,
        };
        // The first byte is the most significant, and is zero in no code that olc writes.
        Some(code.to_be_bytes().into_iter().skip_while(|&byte| byte == 0).collect())
    }
}

/// Each of `returns` that lies in `range` is an epilogue of one instruction.
fn fragment(range: Range<usize>, codes: &[UnwindCode], returns: &[usize]) -> Result<Fragment> {
    const EPILOGUES_AT: u32 = 22;
    const CODE_WORDS_AT: u32 = 27;
    const MAX_SHORT_COUNT: u32 = 31;
    const EXTENDED_CODE_WORDS_AT: u32 = 16;
    const FIRST_CODE_AT: u32 = 22;

    let mut bytes = Vec::new();
    for code in codes.iter().chain([&UnwindCode::End]) {
        bytes.extend(code.bytes().ok_or_else(|| Error::not_legal(code))?);
    }
    let end_code = bytes.len() as u32 - 1;
    while bytes.len() % size_of::<u32>() != 0 {
        bytes.extend(UnwindCode::Nop.bytes().into_iter().flatten());
    }
    let instructions = |offset: usize| ((offset - range.start) / INSTRUCTION_BYTES) as u32;
    let mut returns: Vec<usize> = returns.iter().copied().filter(|offset| range.contains(offset)).collect();
    returns.sort_unstable();

    let length = instructions(range.end);
    let epilogues = returns.len() as u32;
    let code_words = (bytes.len() / size_of::<u32>()) as u32;
    let mut words = if epilogues.max(code_words) <= MAX_SHORT_COUNT {
        vec![length | epilogues << EPILOGUES_AT | code_words << CODE_WORDS_AT]
    } else {
        vec![length, epilogues | code_words << EXTENDED_CODE_WORDS_AT]
    };
    words.extend(returns.into_iter().map(|offset| instructions(offset) | end_code << FIRST_CODE_AT));
    let record = words.into_iter().flat_map(u32::to_le_bytes).chain(bytes).collect();
    Ok(Fragment { start: range.start, record })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(words: &[u32], codes: &[u8]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).chain(codes.iter().copied()).collect()
    }

    #[test]
    fn registers_may_lie_above_the_frame_record() {
        // stp x29, x30, [sp, #-48]!; mov x29, sp; stp x19, x20, [sp, #16]; str d8, [sp, #32]
        let mut unwind = Unwind::default();
        unwind.allocate(4, 48);
        unwind.save(4, FRAME_POINTER, 0);
        unwind.save(4, LINK, 8);
        unwind.set_frame(8, FRAME_POINTER, 0);
        unwind.save(12, Register::General(19), 16);
        unwind.save(12, Register::General(20), 24);
        unwind.save(16, Register::Vector(8), 32);
        unwind.return_at(96);
        let prologue = record(&[4 | 1 << 27], &[0xe1, 0x85, 0xe4, 0xe3]);
        let codes =
            [0xe5, 0xe1, 0xdc, 0x04, 0xd0, 0x43, 0xd0, 0x02, 0xd2, 0xc1, 0xd2, 0x80, 0x03, 0xe4, 0xe3, 0xe3];
        let body = record(&[21 | 1 << 22 | 4 << 27, 20 | 13 << 22], &codes);
        assert_eq!(
            encode(&unwind, 100).unwrap(),
            [Fragment { start: 0, record: prologue }, Fragment { start: 16, record: body }]
        );
    }

    #[test]
    fn a_long_function_has_several_fragments_with_any_number_of_returns() {
        let mut unwind = Unwind::default();
        (0..40).for_each(|number| unwind.return_at(MAX_FRAGMENT_BYTES + 8 * number));
        let fragments = encode(&unwind, MAX_FRAGMENT_BYTES + 400).unwrap();
        let codes = [0xe5, 0xe4, 0xe3, 0xe3];
        let words = [100, 40 | 1 << 16].into_iter().chain((0..40).map(|number| (2 * number) | 1 << 22));
        let expected = [
            Fragment { start: 0, record: record(&[0xffff | 1 << 27], &codes) },
            Fragment { start: MAX_FRAGMENT_BYTES, record: record(&Vec::from_iter(words), &codes) },
        ];
        assert_eq!(fragments, expected);
    }

    #[test]
    fn what_the_format_cannot_say_is_an_error() {
        for (register, offset) in [(Register::General(9), 0), (Register::General(19), 512)] {
            let mut unwind = Unwind::default();
            unwind.allocate(4, 1024);
            unwind.save(8, register, offset);
            assert!(matches!(encode(&unwind, 100), Err(Error::Internal(_))), "{register:?}");
        }
    }
}
