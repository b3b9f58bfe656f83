//! Lowers the shuffles that split 32-bit words. A byte leaves its block only as part of a larger move.

use iced_x86::Mnemonic::{self, *};
use olc_ir::kernel::{ByteOp, Elem};

use super::Lowering;
use super::shuffle::{Pick, WORD_BYTES, fields};
use crate::x86::inst::{Arg, Reg};

const BLOCK: usize = ByteOp::BLOCK;
/// A byte that makes `vpshufb` give zero.
const NOTHING: u8 = 0x80;

/// An instruction that takes parts of `size` bytes from two blocks in turn, from their byte `start` on.
struct Zip {
    mnemonic: Mnemonic,
    size: usize,
    start: usize,
}

const ZIPS: [Zip; 4] = [
    Zip { mnemonic: Vpunpcklbw, size: 1, start: 0 },
    Zip { mnemonic: Vpunpckhbw, size: 1, start: BLOCK / 2 },
    Zip { mnemonic: Vpunpcklwd, size: 2, start: 0 },
    Zip { mnemonic: Vpunpckhwd, size: 2, start: BLOCK / 2 },
];

impl Lowering<'_> {
    pub(super) fn shuffle_bytes(&mut self, picks: &[Pick]) -> Reg {
        let first = picks[0].from;
        let second = Pick::second_source(picks);
        if let Some(second) = second
            && picks.iter().enumerate().all(|(position, pick)| pick.part == position)
        {
            let from_second: Vec<_> = picks.iter().map(|pick| pick.from == second).collect();
            return self.blend_bytes(first, second, &from_second);
        }
        if let Some(result) = Pick::of_each_block(picks, BLOCK).and_then(|block| self.zip_or_slide(block)) {
            return result;
        }
        let stays = |(position, pick): (usize, &Pick)| pick.part / BLOCK == position / BLOCK;
        let is_one_look_up = second.is_none() && picks.iter().enumerate().all(stays);
        if let Some(pairs) = Pick::merged(picks, 2).filter(|_| self.avx512 && !is_one_look_up) {
            let indices = self.constant_lanes(self.words().reinterpreted(Elem::I16), &Pick::numbers(&pairs));
            return match second {
                None => self.combine(Vpermw, indices, first),
                Some(second) => self.update(Vpermi2w, indices, &[first.into(), second.into()]),
            };
        }
        let found: Vec<Reg> =
            [first].into_iter().chain(second).flat_map(|from| self.look_ups(from, picks)).collect();
        let or = if self.avx512 { Vpord } else { Vpor };
        found[1..].iter().fold(found[0], |result, &more| self.combine(or, result, more))
    }

    /// Matches the patterns of one `block` that need no table.
    fn zip_or_slide(&mut self, block: &[Pick]) -> Option<Reg> {
        let is = |pattern: &dyn Fn(usize) -> Pick| (0..BLOCK).map(pattern).eq(block.iter().copied());
        for Zip { mnemonic, size, start } in ZIPS {
            let sources = [block[0].from, block[size].from];
            if is(&|i| Pick { from: sources[i / size % 2], part: start + i / (2 * size) * size + i % size }) {
                return Some(self.combine(mnemonic, sources[0], sources[1]));
            }
        }
        let [low, high] = [block[0].from, block[BLOCK - 1].from];
        let start = block[0].part;
        is(&|i| Pick { from: if start + i < BLOCK { low } else { high }, part: (start + i) % BLOCK })
            .then(|| self.compute(Vpalignr, self.vector, &[high.into(), low.into(), Arg::Imm(start as i64)]))
    }

    /// Vectors that between them have the picks of one source, and are zero elsewhere. Each brings one block of the
    /// source to each block of the result.
    fn look_ups(&mut self, from: Reg, picks: &[Pick]) -> Vec<Reg> {
        let blocks = picks.len() / BLOCK;
        let wanted_by = |(own, picks): (usize, &[Pick])| {
            let is_wanted =
                |block: &usize| picks.iter().any(|pick| pick.from == from && pick.part / BLOCK == *block);
            (own..own + blocks).map(|block| block % blocks).filter(is_wanted).collect()
        };
        let wanted: Vec<Vec<usize>> = picks.chunks(BLOCK).enumerate().map(wanted_by).collect();
        let rounds = wanted.iter().map(Vec::len).max().unwrap_or(0);
        let look_up = |round: usize| {
            let brought = |own: usize| wanted[own].get(round).copied();
            let words = (0..blocks)
                .flat_map(|own| Pick { from, part: brought(own).unwrap_or(own) }.split(BLOCK / WORD_BYTES));
            let arranged = self.shuffle_words(&words.collect::<Vec<_>>());
            let entry = |(position, pick): (usize, &Pick)| {
                let is_here = pick.from == from && brought(position / BLOCK) == Some(pick.part / BLOCK);
                if is_here { (pick.part % BLOCK) as u8 } else { NOTHING }
            };
            let table = self.pool(picks.iter().enumerate().map(entry).collect());
            self.combine(Vpshufb, arranged, table)
        };
        (0..rounds).map(look_up).collect()
    }

    pub(super) fn blend_bytes(&mut self, a: Reg, b: Reg, takes_b: &[bool]) -> Reg {
        let whole = |size: usize| -> Option<Vec<bool>> {
            takes_b.chunks(size).map(|part| (!part.contains(&!part[0])).then_some(part[0])).collect()
        };
        if let Some(words) = whole(WORD_BYTES) {
            return self.blend_words(a, b, &words);
        }
        if let Some(pairs) = whole(2).filter(|_| !self.avx512)
            && let (low, high) = pairs.split_at(BLOCK / 2)
            && low == high
        {
            return self.compute(Vpblendw, self.vector, &[a.into(), b.into(), fields(low, 1)]);
        }
        let lanes: Vec<_> = takes_b.iter().map(|&takes| u64::from(takes)).collect();
        let mask = self.constant_lanes(self.words().reinterpreted(Elem::I8).of(Elem::Bool), &lanes);
        if !self.avx512 {
            return self.compute(Vpblendvb, self.vector, &[a.into(), b.into(), mask.into()]);
        }
        let result = self.combine(Vpblendmb, a, b);
        self.guard(mask, false);
        result
    }
}
