//! Lowers shuffles. They are matched on 32-bit words, whatever those hold, unless they split one.

use iced_x86::Mnemonic::*;
use olc_ir::kernel::{Elem, Op, Value};

use super::Lowering;
use crate::regalloc::Class;
use crate::x86::inst::{Arg, Reg};

/// The words in a 128-bit block, across which the cheap shuffles cannot move anything.
const BLOCK: usize = 4;
pub(super) const WORD_BYTES: usize = 4;

/// Where a part of a shuffle's result comes from. The parts of one list have one size, such as a byte or a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Pick {
    pub from: Reg,
    pub part: usize,
}

impl Pick {
    /// The same as so many smaller parts.
    pub fn split(self, parts: usize) -> impl Iterator<Item = Self> {
        (self.part * parts..(self.part + 1) * parts).map(move |part| Self { part, ..self })
    }

    /// The same picks in parts that are so many times larger, if they keep those whole.
    pub fn merged(picks: &[Self], parts: usize) -> Option<Vec<Self>> {
        let merge = |group: &[Self]| {
            let whole = Self { part: group[0].part / parts, ..group[0] };
            whole.split(parts).eq(group.iter().copied()).then_some(whole)
        };
        picks.chunks(parts).map(merge).collect()
    }

    /// The source that is not that of the first pick.
    pub fn second_source(picks: &[Self]) -> Option<Reg> {
        picks.iter().map(|pick| pick.from).find(|&from| from != picks[0].from)
    }

    /// The number of each part, with those of the second source after those of the first.
    pub fn numbers(picks: &[Self]) -> Vec<u64> {
        let number = |pick: &Self| pick.part + if pick.from == picks[0].from { 0 } else { picks.len() };
        picks.iter().map(|pick| number(pick) as u64).collect()
    }

    /// The picks of the first block of so many `parts`, if every block has the same within itself.
    pub fn of_each_block(picks: &[Self], parts: usize) -> Option<&[Self]> {
        let repeats = picks.iter().enumerate().all(|(position, &pick)| {
            let model = picks[position % parts];
            model.part < parts && pick == Self { part: model.part + position / parts * parts, ..model }
        });
        repeats.then(|| &picks[..parts])
    }
}

impl Lowering<'_> {
    pub(super) fn shuffle(&mut self, a: Value, b: Value, lanes: &[u8]) -> Reg {
        if let Some(repeated) = self.repeat_loaded_block(a, lanes) {
            return repeated;
        }
        let ty = self.ty(a);
        let shape = self.shape(ty);
        let is_bits = shape.class == Class::Mask;
        let expand = self.lane_form(ty, [Vpmovm2b, Vpmovm2w, Vpmovm2d, Vpmovm2q]);
        let compress = self.lane_form(ty, [Vpmovb2m, Vpmovw2m, Vpmovd2m, Vpmovq2m]);
        let sources = [a, b].map(|value| {
            let reg = self.reg(value);
            if is_bits { self.compute(expand, self.vector, &[reg.into()]) } else { reg }
        });
        let pick =
            |&lane: &u8| Pick { from: sources[usize::from(lane / ty.lanes)], part: (lane % ty.lanes).into() };
        let bytes: Vec<_> =
            lanes.iter().flat_map(|lane| pick(lane).split(self.lane_bytes(ty).into())).collect();
        let result = match Pick::merged(&bytes, WORD_BYTES) {
            Some(words) => self.shuffle_words(&words),
            None => self.shuffle_bytes(&bytes),
        };
        if is_bits { self.compute(compress, shape, &[result.into()]) } else { result }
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

    pub(super) fn shuffle_words(&mut self, picks: &[Pick]) -> Reg {
        let first = picks[0].from;
        let second = Pick::second_source(picks);
        let from_second: Vec<_> = picks.iter().map(|pick| pick.from != first).collect();
        if picks.iter().enumerate().all(|(position, pick)| pick.part == position) {
            return second.map_or(first, |second| self.blend_words(first, second, &from_second));
        }
        if let Some(result) = self.within_blocks(picks).or_else(|| self.whole_blocks(picks)) {
            return result;
        }
        if second.is_none() && picks.iter().all(|pick| pick.part == 0) {
            return self.compute(Vbroadcastss, self.vector, &[first.xmm().into()]);
        }

        // `vpermps` ignores the bit of an index that tells the sources apart.
        let indices = self.constant_lanes(self.words(), &Pick::numbers(picks));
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
        let &[p, q, r, s] = Pick::of_each_block(picks, BLOCK)?.as_array()?;
        let words = [p.part, q.part, r.part, s.part];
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
            let block = picks[position / BLOCK * BLOCK].part / BLOCK;
            pick == Pick { from: picks[position / half * half].from, part: block * BLOCK + position % BLOCK }
        });
        let blocks: Vec<_> = picks.iter().step_by(BLOCK).map(|pick| pick.part / BLOCK).collect();
        let (mnemonic, selector) = match self.avx512 {
            true => (Vshuff32x4, fields(&blocks, blocks.len().ilog2())),
            false => (Vperm2f128, fields(&[blocks[0], blocks[1] + 2], 4)),
        };
        matches.then(|| {
            self.compute(mnemonic, self.vector, &[picks[0].from.into(), picks[half].from.into(), selector])
        })
    }

    pub(super) fn blend_words(&mut self, a: Reg, b: Reg, takes_b: &[bool]) -> Reg {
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
pub(super) fn fields<T: Copy + std::convert::Into<usize>>(values: &[T], bits: u32) -> Arg {
    Arg::Imm(values.iter().rev().fold(0, |packed, &value| packed << bits | value.into() as i64))
}
