//! Lowers shuffles, and the operations on blocks of bytes. What no single instruction does is looked up in a table.

use olc_ir::kernel::{Binary, ByteOp, Elem, Op, Saturate, Value};

use super::Lowering;
use crate::aarch64::forms::{Form, Size, neon, sve};
use crate::regalloc::VReg;

const BLOCK: usize = ByteOp::BLOCK;
/// A pick that lies beyond any table, and so gives zero.
pub const ZERO_BYTE: u8 = 0xff;

/// An instruction for NEON and for SVE, and the lane of its two inputs that it gives each of so many lanes.
struct Permutation([Form; 2], fn(lane: usize, lanes: usize) -> usize);

const PERMUTATIONS: [Permutation; 6] = [
    Permutation([neon::ZIP1, sve::ZIP1], |lane, lanes| lane / 2 + lane % 2 * lanes),
    Permutation([neon::ZIP2, sve::ZIP2], |lane, lanes| (lanes + lane) / 2 + lane % 2 * lanes),
    Permutation([neon::UZP1, sve::UZP1], |lane, _| 2 * lane),
    Permutation([neon::UZP2, sve::UZP2], |lane, _| 2 * lane + 1),
    Permutation([neon::TRN1, sve::TRN1], |lane, lanes| (lane & !1) + lane % 2 * lanes),
    Permutation([neon::TRN2, sve::TRN2], |lane, lanes| (lane | 1) + lane % 2 * lanes),
];

/// The same picks for lanes of `size`, if they keep those whole.
fn whole_lanes(picks: &[u8], size: Size) -> Option<Vec<usize>> {
    let lane = |own: &[u8]| {
        let first = usize::from(own[0]);
        let is_whole = first % size.bytes() == 0 && own.windows(2).all(|pair| pair[1] == pair[0] + 1);
        is_whole.then_some(first / size.bytes())
    };
    picks.chunks(size.bytes()).map(lane).collect()
}

impl Lowering<'_> {
    pub(super) fn fills_registers(&self) -> bool {
        self.vector_bytes == self.unit.register_bytes
    }

    pub(super) fn pick_bytes(&mut self, table: VReg, pick: impl Fn(usize) -> u8) -> VReg {
        let picks = self.vector(Size::B, |byte| pick(byte).into());
        self.compute(self.pick(neon::TBL, sve::TBL), Size::B, &[table, picks])
    }

    /// A vector that starts with the bytes of another from `start` on.
    pub(super) fn bytes_from(&mut self, vector: VReg, start: usize) -> VReg {
        match start {
            0 => vector,
            _ => self.compute_with(self.pick(neon::EXT, sve::EXT), Size::B, &[vector, vector], start as i64),
        }
    }

    pub(super) fn shuffle(&mut self, a: Value, b: Value, lanes: &[u8]) -> VReg {
        let size = self.size_of(a);
        let is_mask = self.ty(a).elem == Elem::Bool;
        let [x, y] = [a, b].map(|operand| {
            let reg = self.reg(operand);
            if is_mask { self.mask_as_vector(reg, size) } else { reg }
        });
        let bytes = size.bytes() as u8;
        let picks = lanes.iter().flat_map(|lane| (0..bytes).map(move |byte| lane * bytes + byte));
        let shuffled = self.shuffle_bytes(x, y, picks.collect());
        if is_mask { self.vector_as_mask(shuffled, size) } else { shuffled }
    }

    /// The bytes of `b` are numbered after those of `a`.
    pub(super) fn shuffle_bytes(&mut self, a: VReg, b: VReg, mut picks: Vec<u8>) -> VReg {
        let bytes = self.vector_bytes as u8;
        let from_first = picks.iter().filter(|&&pick| pick < bytes).count();
        if a == b || from_first % picks.len() == 0 {
            let only = if from_first == 0 { b } else { a };
            picks.iter_mut().for_each(|pick| *pick %= bytes);
            return self
                .one_instruction(only, only, &picks)
                .unwrap_or_else(|| self.pick_bytes(only, |byte| picks[byte]));
        }
        let swapped: Vec<u8> = picks.iter().map(|pick| pick ^ bytes).collect();
        if let Some(shuffled) =
            self.one_instruction(a, b, &picks).or_else(|| self.one_instruction(b, a, &swapped))
        {
            return shuffled;
        }
        if (0..).zip(&picks).all(|(byte, pick)| pick % bytes == byte) {
            let takes_first = self.mask(Size::B, |byte| picks[byte] < bytes);
            return self.blend(takes_first, a, b, Size::B);
        }
        let own = |pick: u8| if pick < bytes { pick } else { ZERO_BYTE };
        let first = self.pick_bytes(a, |byte| own(picks[byte]));
        if self.unit.is_sve {
            let second = self.pick_bytes(b, |byte| own(swapped[byte]));
            return self.compute(sve::ORR, Size::B, &[first, second]);
        }
        let of_second = self.vector(Size::B, |byte| own(swapped[byte]).into());
        self.compute(neon::TBX, Size::B, &[first, b, of_second])
    }

    /// If `a` and `b` are the same, the picks are all of the first.
    fn one_instruction(&mut self, a: VReg, b: VReg, picks: &[u8]) -> Option<VReg> {
        Size::ALL.into_iter().rev().find_map(|size| {
            let picks = whole_lanes(picks, size)?;
            let lanes = picks.len();
            let sources = if a == b { lanes } else { 2 * lanes };
            let matches = |wanted: &dyn Fn(usize) -> usize| {
                (0..lanes).all(|lane| picks[lane] == wanted(lane) % sources)
            };
            let mut moved = (0..lanes).filter(|&lane| picks[lane] != lane);
            let Some(first_moved) = moved.next() else { return Some(a) };
            if matches(&|_| picks[0]) {
                return Some(self.splat_lane(a, picks[0] as u8, size));
            } else if !self.fills_registers() {
                return None;
            } else if let Some(&Permutation([neon, sve], _)) =
                PERMUTATIONS.iter().find(|Permutation(_, source)| matches(&|lane| source(lane, lanes)))
            {
                return Some(self.compute(self.pick(neon, sve), size, &[a, b]));
            } else if picks[0] < lanes && matches(&|lane| picks[0] + lane) {
                let start = (picks[0] * size.bytes()) as i64;
                return Some(self.compute_with(self.pick(neon::EXT, sve::EXT), Size::B, &[a, b], start));
            } else if self.unit.is_sve {
                return None;
            } else if size != Size::D && matches(&|lane| lane ^ (8 / size.bytes() - 1)) {
                return Some(self.compute(neon::REV64, size, &[a]));
            }
            let from = picks[first_moved];
            let inputs = [a, if from < lanes { a } else { b }];
            let lanes = [first_moved as i64, (from % lanes) as i64];
            moved.next().is_none().then(|| self.push(neon::INS_LANE, size, &inputs, &lanes)[0])
        })
    }

    pub(super) fn permute(&mut self, a: Value, indices: Value) -> VReg {
        /// The picks of the four bytes of the first lane, and what each further lane adds to those.
        const FIRST_LANE: u64 = 0x0302_0100;
        const EACH_LANE: u64 = 0x0404_0404;
        let last = self.each_lane(Size::S, u64::from(self.ty(a).lanes) - 1);
        let [table, indices] = [a, indices].map(|operand| self.reg(operand));
        let lanes = self.compute(self.pick(neon::AND, sve::AND), Size::S, &[indices, last]);
        if self.unit.is_sve {
            return self.compute(sve::TBL, Size::S, &[table, lanes]);
        }
        let [first, step] = [FIRST_LANE, EACH_LANE].map(|bits| self.each_lane(Size::S, bits));
        let picks = self.compute(neon::MLA, Size::S, &[first, lanes, step]);
        self.compute(neon::TBL, Size::B, &[table, picks])
    }

    pub(super) fn bytes(&mut self, op: ByteOp, a: Value, b: Value) -> VReg {
        if op == ByteOp::LookUp {
            return self.look_up(a, b);
        }
        let [x, y] = [a, b].map(|operand| self.reg(operand));
        match op {
            ByteOp::Greater => {
                let mask = self.compute(self.pick(neon::CMGT, sve::CMPGT), Size::B, &[x, y]);
                self.mask_as_vector(mask, Size::B)
            }
            ByteOp::Narrow => self.saturate(Saturate::Signed, [x, y], Size::B, BLOCK),
            _ => {
                let bytes = self.vector_bytes;
                let start = if op == ByteOp::ZipHigh { BLOCK / 2 } else { 0 };
                let pick = |byte| (byte / BLOCK * BLOCK + start + byte % BLOCK / 2 + byte % 2 * bytes) as u8;
                self.shuffle_bytes(x, y, (0..bytes).map(pick).collect())
            }
        }
    }

    fn look_up(&mut self, a: Value, picks: Value) -> VReg {
        /// The bits of a pick that count: its sign, which puts it beyond any table, and its place in a block.
        const SIGN_AND_PLACE: u8 = 0x8f;
        let block_start = |byte: usize| (byte / BLOCK * BLOCK) as u8;
        let table = self.reg(a);
        if let Some(Op::Lanes(lanes)) = self.values[picks].op {
            let size = self.size_of(picks).bytes();
            let pick = |byte: usize| lanes[byte / size].to_le_bytes()[byte % size] & SIGN_AND_PLACE;
            return self.pick_bytes(table, |byte| pick(byte) | block_start(byte));
        }
        let mut within = self.reg(picks);
        if !self.has_only_low_nibbles(picks) {
            let counted = self.each_lane(Size::B, SIGN_AND_PLACE.into());
            within = self.compute(self.pick(neon::AND, sve::AND), Size::B, &[within, counted]);
        }
        if self.unit.is_sve {
            let starts = self.vector(Size::B, |byte| block_start(byte).into());
            within = self.compute(sve::ORR, Size::B, &[within, starts]);
        }
        self.compute(self.pick(neon::TBL, sve::TBL), Size::B, &[table, within])
    }

    fn has_only_low_nibbles(&self, value: Value) -> bool {
        let Some(&Op::Binary(Binary::And, _, mask)) = self.values[value].op else { return false };
        self.values
            .known(mask)
            .is_some_and(|mask| mask.to_le_bytes().iter().all(|&byte| usize::from(byte) < BLOCK))
    }
}
