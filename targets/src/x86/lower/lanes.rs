//! Lowers what moves data between lanes. Shuffles are matched on 32-bit words, whatever they hold.

use iced_x86::Mnemonic::*;
use olc_ir::kernel::{Elem, Op, Value};

use super::Lowering;
use super::float::Widths;
use crate::x86::inst::{Arg, Reg, Shape};

/// The words in a 128-bit block, across which the cheap shuffles cannot move anything.
const BLOCK: usize = 4;

/// Where a word of a shuffle's result comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Pick {
    from: Reg,
    word: usize,
}

impl Lowering<'_> {
    pub(super) fn splat(&mut self, a: Value) -> Reg {
        let ty = self.ty(a);
        let mnemonic = Widths(Vbroadcastss, Vbroadcastsd).of(ty);
        match self.source(mnemonic, a) {
            Arg::Anywhere(reg) if ty.elem.is_int() => self.broadcast_general(reg),
            source => self.compute(mnemonic, self.vector, &[source]),
        }
    }

    pub(super) fn broadcast_general(&mut self, a: Reg) -> Reg {
        let (transfer, broadcast) = if a.bytes == 4 { (Vmovd, Vpbroadcastd) } else { (Vmovq, Vpbroadcastq) };
        let a = if self.avx512 { a } else { self.compute(transfer, Shape::XMM, &[a.into()]) };
        self.compute(broadcast, self.vector, &[a.into()])
    }

    pub(super) fn extract(&mut self, a: Value, lane: u8) -> Reg {
        let ty = self.ty(a);
        let a = self.reg(a);
        let per_block = 16 / self.lane_bytes(ty);
        let block = self.block_of(a, lane / per_block);
        let lane = lane % per_block;
        let shape = self.shape(ty.with_lanes(1));
        let mnemonic = match (ty.elem.is_float(), lane) {
            (true, 0) => return block,
            (false, 0) => return self.compute(Widths(Vmovd, Vmovq).of(ty), shape, &[block.into()]),
            (true, _) => Widths(Vpermilps, Vpermilpd),
            (false, _) => Widths(Vpextrd, Vpextrq),
        };
        self.compute(mnemonic.of(ty), shape, &[block.into(), Arg::Imm(lane.into())])
    }

    pub(super) fn block_of(&mut self, a: Reg, block: u8) -> Reg {
        if block == 0 {
            return a.xmm();
        }
        let mnemonic = if self.avx512 { Vextractf32x4 } else { Vextractf128 };
        self.compute(mnemonic, Shape::XMM, &[a.into(), Arg::Imm(block.into())])
    }

    pub(super) fn insert(&mut self, vector: Value, scalar: Value, lane: u8) -> Reg {
        let words_per_lane = self.lane_bytes(self.ty(vector)) / 4;
        let takes: Vec<_> = (0..self.words().lanes).map(|word| word / words_per_lane == lane).collect();
        let vector = self.reg(vector);
        let repeated = self.splat(scalar);
        self.blend_words(vector, repeated, &takes)
    }

    pub(super) fn shuffle(&mut self, a: Value, b: Value, lanes: &[u8]) -> Reg {
        if let Some(repeated) = self.repeat_loaded_block(a, lanes) {
            return repeated;
        }
        let ty = self.ty(a);
        let words_per_lane = usize::from(self.lane_bytes(ty) / 4);
        let is_bits = self.shape(ty) == Shape::K;
        let (expand, compress) =
            if words_per_lane == 1 { (Vpmovm2d, Vpmovd2m) } else { (Vpmovm2q, Vpmovq2m) };
        let sources = [a, b].map(|value| {
            let reg = self.reg(value);
            if is_bits { self.compute(expand, self.vector, &[reg.into()]) } else { reg }
        });
        let picks = lanes.iter().flat_map(|&lane| {
            let from = sources[usize::from(lane / ty.lanes)];
            let first = usize::from(lane % ty.lanes) * words_per_lane;
            (first..first + words_per_lane).map(move |word| Pick { from, word })
        });
        let result = self.shuffle_words(&picks.collect::<Vec<_>>());
        if is_bits { self.compute(compress, Shape::K, &[result.into()]) } else { result }
    }

    /// Matches the first block of a load in every block, which a load alone can give.
    fn repeat_loaded_block(&mut self, a: Value, lanes: &[u8]) -> Option<Reg> {
        let Some(&Op::Load(access)) = self.values[a].op else { return None };
        let repeats = lanes.iter().enumerate().all(|(position, &lane)| usize::from(lane) == position % BLOCK);
        if !repeats || access.format.bytes() != 4 || !self.is_in_memory(a) {
            return None;
        }
        let memory = self.memory(access, 4 * BLOCK as u8);
        let mnemonic = if self.avx512 { Vbroadcastf32x4 } else { Vbroadcastf128 };
        Some(self.compute(mnemonic, self.vector, &[memory.into()]))
    }

    fn shuffle_words(&mut self, picks: &[Pick]) -> Reg {
        let first = picks[0].from;
        let second = picks.iter().map(|pick| pick.from).find(|&from| from != first);
        let from_second: Vec<_> = picks.iter().map(|pick| pick.from != first).collect();
        if picks.iter().enumerate().all(|(position, pick)| pick.word == position) {
            return second.map_or(first, |second| self.blend_words(first, second, &from_second));
        }
        if let Some(result) = self.within_blocks(picks).or_else(|| self.whole_blocks(picks)) {
            return result;
        }
        if second.is_none() && picks.iter().all(|pick| pick.word == 0) {
            return self.compute(Vbroadcastss, self.vector, &[first.xmm().into()]);
        }

        // `vpermps` ignores the bit of an index that tells the sources apart.
        let number = |pick: &Pick| (pick.word + if pick.from == first { 0 } else { picks.len() }) as u64;
        let indices = self.constant_lanes(self.words(), &picks.iter().map(number).collect::<Vec<_>>());
        match second {
            None => self.combine(Vpermps, indices, first),
            Some(second) if self.avx512 => self.update(Vpermi2ps, indices, &[first.into(), second.into()]),
            Some(second) => {
                let [first, second] = [first, second].map(|from| self.combine(Vpermps, indices, from));
                self.blend_words(first, second, &from_second)
            }
        }
    }

    /// Matches a pattern that repeats in each block, and stays inside it.
    fn within_blocks(&mut self, picks: &[Pick]) -> Option<Reg> {
        let repeats = picks.iter().enumerate().all(|(position, &pick)| {
            let model = picks[position % BLOCK];
            model.word < BLOCK && pick == Pick { word: model.word + position / BLOCK * BLOCK, ..model }
        });
        let &[p, q, r, s] = picks.first_chunk().filter(|_| repeats)?;
        let words = [p.word, q.word, r.word, s.word];
        if p.from == q.from && r.from == s.from {
            return Some(self.compute(
                Vshufps,
                self.vector,
                &[p.from.into(), r.from.into(), fields(&words, 2)],
            ));
        }
        let mnemonic = match words {
            [0, 0, 1, 1] => Vunpcklps,
            [2, 2, 3, 3] => Vunpckhps,
            _ => return None,
        };
        (p.from == r.from && q.from == s.from).then(|| self.combine(mnemonic, p.from, q.from))
    }

    /// Matches whole blocks, where each half of the result has one source.
    fn whole_blocks(&mut self, picks: &[Pick]) -> Option<Reg> {
        let half = picks.len() / 2;
        let matches = picks.iter().enumerate().all(|(position, &pick)| {
            let block = picks[position / BLOCK * BLOCK].word / BLOCK;
            pick == Pick { from: picks[position / half * half].from, word: block * BLOCK + position % BLOCK }
        });
        let blocks: Vec<_> = picks.iter().step_by(BLOCK).map(|pick| pick.word / BLOCK).collect();
        let (mnemonic, selector) = match self.avx512 {
            true => (Vshuff32x4, fields(&blocks, blocks.len().ilog2())),
            false => (Vperm2f128, fields(&[blocks[0], blocks[1] + 2], 4)),
        };
        matches.then(|| {
            self.compute(mnemonic, self.vector, &[picks[0].from.into(), picks[half].from.into(), selector])
        })
    }

    fn blend_words(&mut self, a: Reg, b: Reg, takes_b: &[bool]) -> Reg {
        if !self.avx512 {
            return self.compute(Vblendps, self.vector, &[a.into(), b.into(), fields(takes_b, 1)]);
        }
        let lanes: Vec<_> = takes_b.iter().map(|&takes| u64::from(takes)).collect();
        let mask = self.constant_lanes(self.words().of(Elem::Bool), &lanes);
        let result = self.combine(Vblendmps, a, b);
        self.guard(mask, false);
        result
    }
}

/// An immediate of bit fields, the first lowest.
fn fields<T: Copy + std::convert::Into<usize>>(values: &[T], bits: u32) -> Arg {
    Arg::Imm(values.iter().rev().fold(0, |packed, &value| packed << bits | value.into() as i64))
}
