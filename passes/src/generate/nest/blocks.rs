//! Emits loads and stores whose lanes lie in a pattern, as moves of 16-byte blocks and shuffles within those.
//!
//! That is how interleaved channels, a flip, a repeated sample and the border of a row of bytes reach their lanes, on
//! any machine that has no instruction for it. No byte is touched that does not lie between two elements which the nest touches.

use std::collections::BTreeMap;
use std::ops::Range;

use olc_ir::kernel::{Access, Binary, Builder, ByteOp, Channel, Elem, Op, Stmt, Type, Value};
use olc_ir::plan::Buffer;
use olc_ir::scalar::Scalar;
use olc_ir::{DType, Expr};

use super::tile::{Point, Tile};
use crate::plan::vectors::channels::BLOCK;
use crate::plan::vectors::neighbours::Reach;

/// The most windows that one block of a vector takes its elements from.
const MOST_WINDOWS: usize = 8;
/// The pick of a byte that is to be zero.
const NO_BYTE: u64 = 0x80;

/// The widest window that fits in so many bytes.
pub fn window_within(bytes: i64) -> Option<i64> {
    [16, 8, 4].into_iter().find(|&width| width <= bytes)
}

/// `access`, so many bytes further on.
pub fn moved(access: Access, bytes: i64) -> Access {
    Access { offset: access.offset + bytes as i32, ..access }
}

fn lane_bytes(ty: Type) -> usize {
    ty.elem.dtype().bytes()
}

/// The type of a vector's bytes.
fn bytes_of(ty: Type) -> Type {
    Type { elem: Elem::I8, lanes: ty.lanes * lane_bytes(ty) as u8 }
}

/// Adds to `sum` the bytes of `source` that `picks` choose within each block.
fn add_picked(b: &mut Builder, sum: Value, source: Value, picks: Vec<u64>) -> Value {
    let bytes = b.reinterpret(source, Elem::I8);
    let picks = b.lanes(b.ty(bytes), picks);
    let picked = b.bytes(ByteOp::LookUp, bytes, picks);
    b.binary(Binary::Or, sum, picked)
}

/// The windows that hold the elements of some lanes, which lie at fixed distances from one address.
struct Windows {
    width: i64,
    /// For each block of the vector, where its windows start.
    starts: Vec<Vec<i64>>,
    /// All that may be loaded.
    bytes: Range<i64>,
}

impl Windows {
    /// `wanted` has the first byte of each lane's element. Reads that share `around` get the same windows.
    fn new(wanted: &[Option<i64>], around: Range<i64>, lanes_per_block: usize) -> Option<Self> {
        let all = || wanted.iter().flatten();
        let bytes = all().min()? + around.start..all().max()? + around.end;
        let width = window_within(bytes.end - bytes.start)?;
        let of_block = |own: &[Option<i64>]| {
            let first = own.iter().flatten().min().map_or(0, |least| least + around.start);
            let start = |byte: &i64| (byte - (byte - first) % width).min(bytes.end - width);
            let mut starts: Vec<i64> = own.iter().flatten().map(start).collect();
            starts.sort_unstable();
            starts.dedup();
            (starts.len() <= MOST_WINDOWS).then_some(starts)
        };
        let starts = wanted.chunks(lanes_per_block).map(of_block).collect::<Option<_>>()?;
        Some(Self { width, starts, bytes })
    }

    fn rounds(&self) -> usize {
        self.starts.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// The round in which a block loads `byte`, and its place in that window.
    fn find(&self, block: usize, byte: i64) -> Option<(usize, i64)> {
        let round =
            self.starts[block].iter().position(|&start| (start..start + self.width).contains(&byte))?;
        Some((round, byte - self.starts[block][round]))
    }
}

impl Tile<'_, '_> {
    /// Whether the machine takes `count` channels of `ty` apart, or puts them together, as it moves them.
    fn moves_channels(&self, buffer: Buffer, count: usize, ty: Type) -> bool {
        let bytes = self.cx.infos[buffer].dtype.bytes() * usize::from(ty.lanes);
        self.cx.machine.channels && Channel::COUNTS.contains(&count) && bytes >= Channel::LEAST_BYTES
    }

    /// Loads `read` with the other channels of its pixels, if the machine can and the nest reads them all.
    pub fn load_channel(
        &mut self,
        point: &Point,
        read: Scalar,
        buffer: Buffer,
        placed: &Expr,
        ty: Type,
    ) -> Option<Value> {
        let (first, step) = self.as_linear(placed)?;
        let count =
            step.as_const().filter(|&count| count > 0 && self.moves_channels(buffer, count as usize, ty))?;
        let reach = self.reach(point, read);
        let index = -reach.first % count;
        if count - 1 - index > reach.last {
            return None;
        }
        let access = self.access(buffer, &(first - index));
        let channel = Channel { index: index as u8, count: count as u8 };
        Some(self.cx.code.b.shared(Op::LoadChannel(access, channel), ty))
    }

    /// Loads the element at each of `addresses`, unless they lie too far apart. A lane that has none gets zero.
    pub fn load_pattern(
        &mut self,
        buffer: Buffer,
        addresses: &[Option<Expr>],
        reach: Reach,
        ty: Type,
    ) -> Option<Value> {
        let dtype = self.cx.infos[buffer].dtype;
        let size = dtype.bytes() as i64;
        let lanes_per_block = BLOCK / lane_bytes(ty);
        let reach = if reach.elements() * size <= 2 * BLOCK as i64 { reach } else { Reach::default() };
        let mut origins = BTreeMap::<Expr, &Expr>::new();
        addresses
            .iter()
            .flatten()
            .for_each(|address| _ = origins.entry(address - address.offset()).or_insert(address));
        let plan = |origin| {
            let byte = |address: &Option<Expr>| {
                let distance = (address.as_ref()? - origin).as_const()?;
                Some(i16::try_from(distance).map(|distance| i64::from(distance) * size))
            };
            let wanted =
                addresses.iter().map(|address| byte(address).transpose().ok()).collect::<Option<Vec<_>>>()?;
            let windows =
                Windows::new(&wanted, reach.first * size..(reach.last + 1) * size, lanes_per_block)?;
            Some((origin, wanted, windows))
        };
        let plans: Vec<(&Expr, _, _)> = origins.into_values().map(plan).collect::<Option<_>>()?;
        // A signed element goes to the top of its lane, and is shifted down.
        let spare = if dtype.is_signed() { lane_bytes(ty) - dtype.bytes() } else { 0 };
        let mut sum = self.cx.code.b.int(bytes_of(ty), 0);
        for (origin, wanted, windows) in plans {
            let access = self.access(buffer, origin);
            let b = &mut self.cx.code.b;
            for round in 0..windows.rounds() {
                let place = |own: &Vec<i64>| moved(access, *own.get(round).unwrap_or(&windows.bytes.start));
                let places: Vec<Access> = windows.starts.iter().map(place).collect();
                let loaded = b.load_blocks(&places, windows.width as u8, bytes_of(ty));
                let mut picks = vec![NO_BYTE; bytes_of(ty).lanes.into()];
                for (lane, byte) in wanted.iter().enumerate() {
                    let found = byte.and_then(|byte| windows.find(lane / lanes_per_block, byte));
                    let Some((_, first)) = found.filter(|(own, _)| *own == round) else { continue };
                    let element = &mut picks[lane * lane_bytes(ty) + spare..][..dtype.bytes()];
                    element.iter_mut().zip(first as u64..).for_each(|(pick, byte)| *pick = byte);
                }
                sum = add_picked(b, sum, loaded, picks);
            }
        }
        let b = &mut self.cx.code.b;
        let value = b.reinterpret(sum, ty.elem);
        Some(if spare > 0 { b.binary_imm(Binary::Shr, value, 8 * spare as i64) } else { value })
    }

    /// Stores the lanes of some `channels` in turn, from `first` on.
    pub fn store_interleaved(&mut self, buffer: Buffer, first: &Expr, channels: &[Value]) {
        let dtype: DType = self.cx.infos[buffer].dtype;
        let access = self.access(buffer, first);
        let ty = self.cx.code.b.ty(channels[0]);
        if self.moves_channels(buffer, channels.len(), ty) {
            return self.cx.code.b.push(Stmt::StoreChannels(access, channels.to_vec()));
        }
        let b = &mut self.cx.code.b;
        let blocks = usize::from(bytes_of(ty).lanes) / BLOCK;
        let pixel = channels.len() * dtype.bytes();
        // The lanes of one block fill this many bytes, before those of the next.
        let run = BLOCK / lane_bytes(ty) * pixel;
        for start in (0..run).step_by(BLOCK) {
            let end = run.min(start + BLOCK);
            let mut sum = b.int(bytes_of(ty), 0);
            for (channel, &value) in channels.iter().enumerate() {
                let pick = |byte: usize| match byte < end && byte % pixel / dtype.bytes() == channel {
                    true => (byte / pixel * lane_bytes(ty) + byte % dtype.bytes()) as u64,
                    false => NO_BYTE,
                };
                let picks: Vec<u64> = (start..start + BLOCK).map(pick).collect();
                if picks.iter().any(|&pick| pick != NO_BYTE) {
                    sum = add_picked(b, sum, value, picks.repeat(blocks));
                }
            }
            let places: Vec<Access> =
                (0..blocks).map(|block| moved(access, (block * run + start) as i64)).collect();
            b.store_blocks(&places, (end - start) as u8, sum);
        }
    }
}
