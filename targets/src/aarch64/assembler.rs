//! Collects instructions, resolves branches, and puts the constants after the code.

use std::collections::BTreeSet;

use aarchmrs_instructions::A64::control::branch_imm::B_only_branch_imm;
use aarchmrs_instructions::A64::control::condbranch::B_only_condbranch;

use super::condition::Condition;
use super::encode::{Line, Mode};
use super::forms::syntax::Register;
use super::forms::{Form, Size, scalar};
use super::immediates::{self, field};
use super::registers::{POOL, SCRATCH};
use crate::code::{ALIGNMENT, Code};
use crate::error::{Error, Result};
use crate::unwind::Unwind;

const INSTRUCTION_BYTES: usize = 4;
/// How far a conditional branch reaches, and how far two additions do.
pub const NEAR_BYTES: usize = 1 << 20;
const MAX_BYTES: usize = 1 << 24;

#[derive(Clone, Copy)]
pub struct Label(usize);

#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub lists: bool,
    /// Whether a conditional branch may have to go further than it reaches.
    pub is_far: bool,
}

struct Branch {
    at: usize,
    condition: Option<Condition>,
    to: Label,
}

pub struct Assembled {
    pub code: Code,
    /// Empty unless it was asked for.
    pub listing: String,
}

/// Positions count instructions.
#[derive(Default)]
pub struct Assembler {
    settings: Settings,
    words: Vec<u32>,
    texts: Vec<String>,
    labels: Vec<usize>,
    branches: Vec<Branch>,
    /// The instruction that takes its own address, on the way to the pool's.
    pool_reference: Option<usize>,
}

impl Assembler {
    pub fn new(settings: Settings) -> Self {
        Self { settings, ..Self::default() }
    }

    /// In bytes.
    pub fn offset(&self) -> usize {
        self.words.len() * INSTRUCTION_BYTES
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn bind(&mut self, Label(label): Label) {
        self.labels[label] = self.words.len();
    }

    fn reserve(&mut self) -> usize {
        self.words.push(0);
        if self.settings.lists {
            self.texts.push(String::new());
        }
        self.words.len() - 1
    }

    fn put(&mut self, at: usize, word: u32, text: impl FnOnce() -> String) {
        self.words[at] = word;
        if self.settings.lists {
            self.texts[at] = text();
        }
    }

    pub fn line(&mut self, line: Line) {
        let at = self.reserve();
        self.put(at, line.bits(), || line.to_string());
    }

    pub fn emit(&mut self, form: Form, size: Size, registers: &[u8], immediates: &[i64]) {
        self.line(Line { form, size, registers, immediates, mode: Mode::Offset });
    }

    pub fn branch(&mut self, condition: Option<Condition>, to: Label) {
        match condition {
            Some(condition) if self.settings.is_far => {
                let past = self.label();
                self.near_branch(Some(condition.negated()), past);
                self.near_branch(None, to);
                self.bind(past);
            }
            _ => self.near_branch(condition, to),
        }
    }

    fn near_branch(&mut self, condition: Option<Condition>, to: Label) {
        let at = self.reserve();
        self.branches.push(Branch { at, condition, to });
    }

    /// Takes an instruction for each 16 bits that are not all zero, or else not all one.
    pub fn integer(&mut self, to: u8, bits: u64, size: Size) {
        let halves =
            (0..i64::from(size.bits())).step_by(16).map(|shift| [(bits >> shift) as i64 & 0xffff, shift]);
        let count = |wanted| halves.clone().filter(|&[half, _]| half == wanted).count();
        let (first, filler) =
            if count(0xffff) > count(0) { (scalar::MOVN, 0xffff) } else { (scalar::MOVZ, 0) };
        let mut others = halves.filter(|&[half, _]| half != filler);
        let [half, shift] = others.next().unwrap_or([filler, 0]);
        self.emit(first, size, &[to], &[half ^ filler, shift]);
        others.for_each(|half| self.emit(scalar::MOVK, size, &[to], &half));
    }

    /// `to = base + offset`. The base may be the stack pointer.
    pub fn address(&mut self, to: u8, base: u8, offset: usize) {
        if immediates::arithmetic(offset as i64).is_some() {
            return self.emit(scalar::ADD_IMM, Size::D, &[to, base], &[offset as i64]);
        }
        self.integer(SCRATCH, offset as u64, Size::D);
        match base {
            Register::STACK_POINTER => self.emit(scalar::ADD_TO_SP, Size::D, &[to, SCRATCH], &[]),
            _ => self.emit(scalar::ADD, Size::D, &[to, base, SCRATCH], &[0]),
        }
    }

    /// Points [`POOL`] to the constants.
    pub fn find_pool(&mut self) {
        self.pool_reference = Some(self.words.len());
        self.emit(scalar::HERE, Size::D, &[POOL], &[]);
        self.reserve();
        self.reserve();
    }

    pub fn finish(mut self, pool: &[u8], frame_bytes: usize, unwind: Unwind) -> Result<Assembled> {
        let instructions = self.offset();
        let pool_start =
            if pool.is_empty() { instructions } else { instructions.next_multiple_of(ALIGNMENT) };
        if pool_start >= MAX_BYTES {
            return Err(Error::Internal(format!("the code takes {pool_start} bytes")));
        }
        if let Some(at) = self.pool_reference {
            let distance = (pool_start - at * INSTRUCTION_BYTES) as i64;
            for (at, part) in (at + 1..).zip([distance & !0xfff, distance & 0xfff]) {
                let registers = &[POOL; 2];
                let line = Line {
                    form: scalar::ADD_IMM,
                    size: Size::D,
                    registers,
                    immediates: &[part],
                    mode: Mode::Offset,
                };
                self.put(at, line.bits(), || line.to_string());
            }
        }
        let targets = self.resolve_branches();
        let with_label = |(at, text): (usize, &String)| match targets.contains(&at) {
            true => format!("{}:\n    {text}\n", label_name(at)),
            false => format!("    {text}\n"),
        };
        let listing = self.texts.iter().enumerate().map(with_label).collect();
        let mut bytes: Vec<u8> = self.words.iter().flat_map(|word| word.to_le_bytes()).collect();
        bytes.resize(pool_start, 0);
        bytes.extend(pool);
        Ok(Assembled {
            code: Code { bytes, instructions, frame_bytes, relocations: Vec::new(), unwind },
            listing,
        })
    }

    /// Returns the positions that they go to.
    fn resolve_branches(&mut self) -> BTreeSet<usize> {
        let mut targets = BTreeSet::new();
        for Branch { at, condition, to: Label(label) } in std::mem::take(&mut self.branches) {
            let target = self.labels[label];
            let distance = target as i64 - at as i64;
            match condition {
                Some(condition) => {
                    let word = B_only_condbranch::OPCODE | field(distance, 19, 5) | u32::from(condition.0);
                    self.put(at, word, || format!("b.{} {}", condition.name(), label_name(target)));
                }
                None => {
                    let word = B_only_branch_imm::OPCODE | field(distance, 26, 0);
                    self.put(at, word, || format!("b {}", label_name(target)));
                }
            }
            targets.insert(target);
        }
        targets
    }
}

fn label_name(position: usize) -> String {
    format!(".L{:x}", position * INSTRUCTION_BYTES)
}
