//! Encodes unwind information for Windows on AArch64.
//!
//! That format has one code for each instruction of a prologue, and cannot express some that back ends write, such as
//! a store of two registers that are not neighbours. So only the instructions that set up the frame get their own codes.
//! Those that save other registers count as `nop`s, which is true enough while the registers keep their values.
//! Real `nop`s are [inserted](padding) after them, to carry a code for each of those registers.
//!
//! A fragment with a phantom prologue would need no padding, but older unwinders stop at its `end_c`. So that is used
//! only where there is no other way, for code beyond a function's first MiB.

use std::ops::Range;

use super::{Action, Register, Step, Unwind, WORD_BYTES};
use crate::error::{Error, Result};

const INSTRUCTION_BYTES: usize = 4;
/// The unit in which the stack pointer moves.
const STACK_ALIGNMENT: i32 = 16;
/// What a header's 18 bits can count.
const MAX_FRAGMENT_BYTES: usize = ((1 << 18) - 1) * INSTRUCTION_BYTES;
const NOP: [u8; INSTRUCTION_BYTES] = 0xd503_201f_u32.to_le_bytes();
const FRAME_POINTER: Register = Register::General(29);
const LINK: Register = Register::General(30);

/// A part of a function, which needs an entry of its own in `.pdata`.
#[derive(Debug, PartialEq, Eq)]
pub struct Fragment {
    pub start: usize,
    /// Its record in `.xdata`.
    pub record: Vec<u8>,
}

/// What must be inserted into a function before it is [encoded](encode).
pub struct Padding {
    pub offset: usize,
    pub bytes: Vec<u8>,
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

#[derive(Clone, Copy)]
struct Saved {
    register: Register,
    depth: i32,
}

/// Its length is a multiple of `alignment`, so that the function's loops and constants stay aligned.
pub fn padding(unwind: &Unwind, alignment: usize) -> Result<Padding> {
    let Prologue { own, deferred } = Prologue::of(unwind)?;
    let nops = deferred.len().next_multiple_of(alignment / INSTRUCTION_BYTES);
    Ok(Padding { offset: own.len() * INSTRUCTION_BYTES, bytes: NOP.repeat(nops) })
}

/// Describes a function of so many `bytes`, which has its [`padding`].
pub fn encode(unwind: &Unwind, bytes: usize) -> Result<Vec<Fragment>> {
    let Prologue { own, deferred } = Prologue::of(unwind)?;
    // Codes are listed in the order in which they are undone.
    let codes: Vec<_> = own.into_iter().chain(deferred).rev().collect();
    let phantom = [&[UnwindCode::EndOfFragment], &codes[..]].concat();
    let describe = |start: usize| {
        let range = start..bytes.min(start + MAX_FRAGMENT_BYTES);
        fragment(range, if start == 0 { &codes } else { &phantom }, &unwind.returns)
    };
    (0..bytes).step_by(MAX_FRAGMENT_BYTES).map(describe).collect()
}

/// A code for each instruction, from a function's first.
struct Prologue {
    /// For those that the back end wrote.
    own: Vec<UnwindCode>,
    /// For the padding.
    deferred: Vec<UnwindCode>,
}

impl Prologue {
    fn of(unwind: &Unwind) -> Result<Self> {
        let mut steps = &unwind.prologue[..];
        // What is allocated last does not matter if the frame pointer leads past it.
        if steps.iter().any(|step| matches!(step.action, Action::SetFrame { .. })) {
            while let [rest @ .., Step { action: Action::Allocate { .. }, .. }] = steps {
                steps = rest;
            }
        }
        let mut state = State::default();
        let mut own = Vec::new();
        for steps in steps.chunk_by(|a, b| a.end == b.end) {
            let before = state.clone();
            steps.iter().try_for_each(|step| state.take(step))?;
            own.resize(steps[0].end / INSTRUCTION_BYTES - 1, UnwindCode::Nop);
            own.push(if before.frame.is_none() { state.code_since(&before)? } else { UnwindCode::Nop });
        }

        let has_record = own.iter().any(|code| matches!(code, UnwindCode::PushFrameRecord { .. }));
        let has_code = |register| register == FRAME_POINTER || register == LINK && has_record;
        let others = state.saved.iter().filter(|saved| !has_code(saved.register));
        let save =
            |saved: &Saved| UnwindCode::Save { register: saved.register, offset: state.stack - saved.depth };
        let mut deferred: Vec<_> = others.map(save).collect();
        // The body may move the stack pointer, from which those offsets count.
        if let Some(frame) = state.frame.filter(|_| !deferred.is_empty()) {
            deferred.push(UnwindCode::SetFrame { offset: state.stack - frame.pointer });
        }
        Ok(Self { own, deferred })
    }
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
    let epilogues = u32::from(u16::try_from(returns.len()).map_err(Error::internal)?);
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
        unwind.allocate(20, 256);
        let Padding { offset, bytes } = padding(&unwind, 64).unwrap();
        assert_eq!((offset, bytes), (16, NOP.repeat(16)));

        unwind.return_at(96);
        let codes = [0xe1, 0xdc, 0x04, 0xd0, 0x43, 0xd0, 0x02, 0xe3, 0xe3, 0xe1, 0x85, 0xe4];
        let record = record(&[25 | 1 << 22 | 3 << 27, 24 | 11 << 22], &codes);
        assert_eq!(encode(&unwind, 100).unwrap(), [Fragment { start: 0, record }]);
    }

    #[test]
    fn a_long_function_has_several_fragments_with_any_number_of_returns() {
        let mut unwind = Unwind::default();
        (0..40).for_each(|number| unwind.return_at(MAX_FRAGMENT_BYTES + 8 * number));
        let fragments = encode(&unwind, MAX_FRAGMENT_BYTES + 400).unwrap();
        let phantom = [0xe5, 0xe4, 0xe3, 0xe3];
        let words = [100, 40 | 1 << 16].into_iter().chain((0..40).map(|number| (2 * number) | 1 << 22));
        let expected = [
            Fragment { start: 0, record: record(&[0x3ffff | 1 << 27], &[0xe4, 0xe3, 0xe3, 0xe3]) },
            Fragment { start: MAX_FRAGMENT_BYTES, record: record(&Vec::from_iter(words), &phantom) },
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
