//! Emits the look-ups of elements that lie together, as the taps and the channels of a resize do.
//!
//! Each lane loads a window of its *record*, and a transposition within blocks of four lanes makes a vector of each
//! word. All the reads of the record share those, where each would otherwise be a gather.

use olc_ir::kernel::{self, Access, Binary, Builder, Elem, Type, Value};
use olc_ir::plan::{Buffer, Op};
use olc_ir::scalar::{self, Scalar};
use olc_ir::{DType, Expr};

use super::blocks::{moved, window_within};
use super::tile::{Point, Tile};
use crate::generate::index::Code;
use crate::lanes::WORD;
use crate::plan::vectors::channels;
use crate::plan::vectors::neighbours::Reach;

/// The lanes of words in a block.
const BLOCK_LANES: u8 = 4;
/// The most scalars of an index that each lane works out for itself, rather than take it from a vector.
const SHORT_INDEX: usize = 3;

impl Tile<'_, '_> {
    /// Loads `read` in every lane of a vector of words, if its record has more than one element.
    pub fn load_from_record(
        &mut self,
        point: &mut Point,
        read: Scalar,
        reach: Reach,
        ty: Type,
    ) -> Option<Value> {
        let Op::Read(buffer, address) = self.body.op(read) else { return None };
        let dtype = self.cx.infos[*buffer].dtype;
        let size = dtype.bytes() as i64;
        let length = reach.elements() * size;
        if reach.elements() == 1 {
            return None;
        }
        let byte = -reach.first * size;
        let records = self.lane_accesses(point, read, *buffer, address);
        let b = &mut self.cx.code.b;
        let words = ty.of(Elem::I32);
        let Some(width) = window_within(length) else {
            let starts = records.into_iter().map(|access| moved(access, -byte));
            let word = short_records(b, starts, length, words);
            return Some(field(b, word, byte as usize, dtype));
        };
        let start = (byte - byte % width).min(length - width);
        let rows = std::array::from_fn(|row| {
            let lanes = records[row..].iter().step_by(BLOCK_LANES.into());
            let places: Vec<Access> = lanes.map(|&access| moved(access, start - byte)).collect();
            b.load_blocks(&places, width as u8, words)
        });
        let within = (byte - start) as usize;
        let word = column(b, rows, (within / WORD) as u8);
        let element = field(b, word, within % WORD, dtype);
        Some(b.bitcast(element, ty.elem))
    }

    /// Works out what `roots` need one scalar at a time for all `points`, if those share records. Each word of a
    /// record is then used up before the next is loaded.
    pub fn work_abreast(&mut self, points: &mut [Point], roots: impl IntoIterator<Item = Scalar>) {
        let body = self.body;
        let is_looked_up =
            |read: Scalar| body.op(read).operands().into_iter().any(|index| self.varies(index));
        let shares = |(read, _, address): (Scalar, _, _)| {
            is_looked_up(read)
                && channels::axis_of(body, address)
                    .is_some_and(|own| self.nest.schedule.jam.is_some_and(|jam| jam.axis == own))
        };
        if !body.reads().any(shares) {
            return;
        }
        let needed = self.unconditional(roots);
        let is_sum = |scalar: Scalar| matches!(body.op(scalar), Op::Binary(scalar::Binary::Add, ..));
        let sums: Vec<Scalar> =
            body.scalars.keys().filter(|&own| needed[own] && is_sum(own) && self.varies(own)).collect();
        for sum in sums {
            points.iter_mut().for_each(|point| _ = self.value(point, sum, true));
        }
    }

    /// Where `read` is in each lane.
    fn lane_accesses(
        &mut self,
        point: &mut Point,
        read: Scalar,
        buffer: Buffer,
        address: &Expr,
    ) -> Vec<Access> {
        let looked_up = self.body.cone(self.body.op(read).operands());
        let varying: Vec<Scalar> =
            self.body.scalars.keys().filter(|&own| looked_up[own] && self.varies(own)).collect();
        let is_plain =
            |&own: &Scalar| !matches!(self.body.op(own), Op::Fold(_) | Op::State(_) | Op::Checked { .. });
        let is_packed =
            |&own: &Scalar| matches!(self.body.op(own), Op::Read(buffer, _) if self.nest.is_padded(*buffer));
        let lanes = self.lanes;
        let along = self.nest.schedule.vector.expect("the read takes a vector").axis;
        if varying.len() > SHORT_INDEX || !varying.iter().all(is_plain) || varying.iter().any(is_packed) {
            let placed = self.place(point, address);
            let access = |lane| {
                let position = self.in_lane(&placed, lane);
                self.access(buffer, &position)
            };
            return (0..lanes).map(access).collect();
        }
        self.lanes = 1;
        let access = |lane: u8| {
            let mut own = point.clone();
            own.at[along] = point.at[along].at(Code::lane(), &i64::from(lane).into());
            varying.iter().for_each(|&scalar| own.values[scalar] = [None, None]);
            let position = self.place(&mut own, address);
            self.access(buffer, &position)
        };
        let accesses = (0..lanes).map(access).collect();
        self.lanes = lanes;
        accesses
    }
}

/// A word for each lane, which starts with the two or three bytes of its record.
fn short_records(b: &mut Builder, starts: impl Iterator<Item = Access>, length: i64, words: Type) -> Value {
    let zero = b.int(words, 0);
    (0..).zip(starts).fold(zero, |vector, (lane, start)| {
        let mut word = b.shared(kernel::Op::Load(Access { format: DType::U16, ..start }), Type::I32);
        if length > 2 {
            let third =
                b.shared(kernel::Op::Load(moved(Access { format: DType::U8, ..start }, 2)), Type::I32);
            let raised = b.binary_imm(Binary::Shl, third, u16::BITS.into());
            word = b.binary(Binary::Or, word, raised);
        }
        b.shared(kernel::Op::Insert(vector, word, lane), words)
    })
}

/// In each block, word `number` of each of the four `rows`.
fn column(b: &mut Builder, rows: [Value; BLOCK_LANES as usize], number: u8) -> Value {
    let lanes = b.ty(rows[0]).lanes;
    let block = |lane: u8| lane - lane % BLOCK_LANES;
    let [first, second] = [[rows[0], rows[1]], [rows[2], rows[3]]].map(|[x, y]| {
        let zipped = |lane: u8| block(lane) + number / 2 * 2 + lane % BLOCK_LANES / 2 + lanes * (lane % 2);
        b.shuffle(x, y, (0..lanes).map(zipped))
    });
    let paired = |lane: u8| block(lane) + number % 2 * 2 + lane % 2 + lanes * (lane % BLOCK_LANES / 2);
    b.shuffle(first, second, (0..lanes).map(paired))
}

/// The element of `dtype` that starts at `byte` of each word, extended to fill it.
fn field(b: &mut Builder, word: Value, byte: usize, dtype: DType) -> Value {
    let below = 8 * byte as i64;
    let above = 8 * (WORD - byte - dtype.bytes()) as i64;
    if dtype.is_signed() {
        let raised = b.binary_imm(Binary::Shl, word, above);
        return b.binary_imm(Binary::Shr, raised, above + below);
    }
    let lowered = b.binary_imm(Binary::UShr, word, below);
    if above == 0 { lowered } else { b.binary_imm(Binary::And, lowered, (1 << dtype.bits()) - 1) }
}
