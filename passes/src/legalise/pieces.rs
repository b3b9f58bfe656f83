//! Expands masked accesses of bytes and 16-bit numbers, which have too many lanes for a branch each.
//!
//! The lanes that are on move in pieces, each a power of two in size and at a multiple of that size in the vector.
//! So a piece that is repeated across a vector is in its place, and a load is a few blends, which wait for no store.
//! A store copies its pieces from the stack. A mask of no known form takes a loop over its lanes.

use olc_ir::kernel::{Access, Binary, Blocks, Builder, ByteOp, Cond, Elem, Op, Type, Value};

use super::Legaliser;

/// Up to so many lanes of 32 bits are as quick one by one.
const FEW_LANES: usize = 4;
const WIDEST_SCALAR: usize = 8;

/// What is known of the lanes that are on.
pub(super) enum Form {
    Fixed(Vec<Piece>),
    /// They come first, and this `I64` counts them.
    First(Value),
    Any,
}

/// In bytes.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    start: usize,
    size: usize,
}

/// The fewest pieces that cover the lanes that are on, each of which has `bytes`.
fn pieces(mask: &[u64], bytes: usize) -> Vec<Piece> {
    fn cover(mask: &[u64], start: usize, bytes: usize) -> Vec<Piece> {
        if !mask.contains(&0) {
            return vec![Piece { start, size: mask.len() * bytes }];
        } else if !mask.contains(&1) {
            return Vec::new();
        }
        let (low, high) = mask.split_at(mask.len() / 2);
        [cover(low, start, bytes), cover(high, start + low.len() * bytes, bytes)].concat()
    }
    cover(mask, 0, bytes)
}

fn advanced(access: Access, bytes: usize) -> Access {
    Access { offset: access.offset + bytes as i32, ..access }
}

fn copy(b: &mut Builder, from: Access, to: Access, size: usize) {
    let format = Elem::int_of(size.min(WIDEST_SCALAR)).dtype();
    for done in (0..size).step_by(WIDEST_SCALAR) {
        let scalar = b.load(Access { format, ..advanced(from, done) }, 1);
        b.store(Access { format, ..advanced(to, done) }, scalar);
    }
}

/// The vector of `bytes`, with the `size` bytes at `from` in place of each that it `takes`.
fn merge(b: &mut Builder, bytes: Value, from: Access, size: usize, takes: impl Fn(usize) -> bool) -> Value {
    let ty = b.ty(bytes);
    let repeated = if size <= WIDEST_SCALAR {
        let elem = Elem::int_of(size);
        let splat = b.op(Op::LoadSplat(Access { format: elem.dtype(), ..from }), ty.reinterpreted(elem));
        b.reinterpret(splat, Elem::I8)
    } else {
        let starts = (0..ty.bytes()).step_by(ByteOp::BLOCK);
        let places: Vec<_> = starts.map(|start| advanced(from, start % size)).collect();
        b.op(Op::LoadBlocks(Blocks::new(&places, ByteOp::BLOCK as u8)), ty)
    };
    if (0..ty.bytes()).all(&takes) {
        return repeated;
    }
    b.shuffle(
        bytes,
        repeated,
        (0..ty.lanes).map(|byte| if takes(byte.into()) { ty.lanes + byte } else { byte }),
    )
}

/// The lanes of `ty` for the elements of an access, which lie at the start of a vector of `bytes`.
fn unpack(b: &mut Builder, bytes: Value, access: Access, ty: Type) -> Value {
    let mut vector = b.reinterpret(bytes, Elem::int_of(access.format.bytes()));
    while b.ty(vector) != ty {
        vector = b.widen(vector, false, access.format.is_signed());
    }
    vector
}

impl Legaliser<'_> {
    /// The form of a mask, if an access of `ty` under it is best done in pieces.
    pub(super) fn form_for_pieces(&self, access: Access, mask: Value, ty: Type) -> Option<Form> {
        let bytes = access.format.bytes();
        if bytes >= 4 || access.format.is_float() {
            return None;
        }
        let (form, lanes_saved) = match (self.b.as_lanes(mask), self.counts.get(&mask)) {
            (Some(lanes), _) => (Form::Fixed(pieces(&lanes, bytes)), lanes.iter().sum::<u64>() as usize),
            (_, Some(&count)) => (Form::First(count), ty.lanes.into()),
            _ => (Form::Any, 0),
        };
        (ty.elem.is_narrow() || lanes_saved > FEW_LANES).then_some(form)
    }

    /// Loads the lanes that `mask` has on, which are not all. `access` has no mask of its own.
    pub(super) fn load_pieces(&mut self, access: Access, mask: Value, form: &Form, ty: Type) -> Value {
        let zero = self.b.int(ty, 0);
        let no_bytes = self.b.reinterpret(zero, Elem::I8);
        match *form {
            Form::Fixed(ref pieces) => {
                let bytes = pieces.iter().fold(no_bytes, |bytes, &Piece { start, size }| {
                    let takes = |byte| (start..start + size).contains(&byte);
                    merge(&mut self.b, bytes, advanced(access, start), size, takes)
                });
                unpack(&mut self.b, bytes, access, ty)
            }
            Form::First(count) => {
                // The smaller pieces lie just after a larger one, or in its place if there is none.
                let bytes = self.each_piece(count, ty, [access], vec![no_bytes], |b, [from], size, bytes| {
                    let takes = |byte| size == access.format.bytes() || byte & size == 0;
                    vec![merge(b, bytes[0], from, size, takes)]
                });
                let repeating = unpack(&mut self.b, bytes[0], access, ty);
                self.b.select(mask, repeating, zero)
            }
            Form::Any => {
                let scratch = self.scratch(access.format);
                self.b.store(scratch, zero);
                self.copy_lanes(mask, access, scratch);
                self.b.op(Op::Load(scratch), ty)
            }
        }
    }

    /// The counterpart of [`Self::load_pieces`].
    pub(super) fn store_pieces(&mut self, access: Access, mask: Value, form: &Form, value: Value) {
        if matches!(form, Form::Fixed(pieces) if pieces.is_empty()) {
            return;
        }
        let scratch = self.scratch(access.format);
        self.b.store(scratch, value);
        match *form {
            Form::Fixed(ref pieces) => {
                for &Piece { start, size } in pieces {
                    copy(&mut self.b, advanced(scratch, start), advanced(access, start), size);
                }
            }
            Form::First(count) => {
                self.each_piece(
                    count,
                    self.b.ty(value),
                    [scratch, access],
                    Vec::new(),
                    |b, [from, to], size, _| {
                        copy(b, from, to, size);
                        Vec::new()
                    },
                );
            }
            Form::Any => self.copy_lanes(mask, scratch, access),
        }
    }

    /// Passes `values` through `step` for each piece of the first `count` lanes of `ty`, which are not all. There is
    /// one for each bit of the count, the smallest first. `step` is given its size, and its start in each access.
    fn each_piece<const N: usize>(
        &mut self,
        count: Value,
        ty: Type,
        accesses: [Access; N],
        values: Vec<Value>,
        step: impl Fn(&mut Builder, [Access; N], usize, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let bytes = accesses[0].format.bytes();
        let zero = self.b.index(0);
        (0..ty.lanes.ilog2()).map(|place| 1 << place).fold(values, |values, lanes: i64| {
            let bit = self.pinned_imm(Binary::And, count, lanes);
            let is_there = self.pinned(Op::Compare(Cond::Ne, bit, zero), Type::BOOL);
            let take = |this: &mut Self| {
                let starts = match 2 * lanes == ty.lanes.into() {
                    true => accesses,
                    false => {
                        let before = this.pinned_imm(Binary::And, count, -2 * lanes);
                        this.at_element(accesses, before)
                    }
                };
                step(&mut this.b, starts, lanes as usize * bytes, &values)
            };
            self.branch(is_there, take, |_| values.clone())
        })
    }

    /// Copies each element whose lane is on.
    fn copy_lanes(&mut self, mask: Value, from: Access, to: Access) {
        let bits = self.b.mask_bits(mask);
        let [start, end] = [0, self.b.ty(mask).lanes.into()].map(|bound| self.b.index(bound));
        let (lane, open) = self.b.begin_for(start, end, 1, &[bits]);
        let bit = self.b.binary_imm(Binary::And, open.params[0], 1);
        let is_on = self.b.compare_imm(Cond::Ne, bit, 0);
        self.b.begin_block();
        let [from, to] = self.at_element([from, to], lane);
        copy(&mut self.b, from, to, from.format.bytes());
        self.b.end_when(is_on);
        let later = self.b.binary_imm(Binary::UShr, open.params[0], 1);
        self.b.end_for(open, vec![later]);
    }

    /// Accesses of one format, each moved on by `index` elements.
    fn at_element<const N: usize>(&mut self, accesses: [Access; N], index: Value) -> [Access; N] {
        let distance = match accesses[0].format.bytes() {
            1 => index,
            bytes => self.pinned_imm(Binary::Mul, index, bytes as i64),
        };
        accesses.map(|access| Access {
            address: self.pinned(Op::Offset(access.address, distance), Type::PTR),
            ..access
        })
    }

    /// Hoisted, each step towards a piece would take a register for the whole of a loop.
    fn pinned_imm(&mut self, op: Binary, index: Value, constant: i64) -> Value {
        let constant = self.b.index(constant);
        self.pinned(Op::Binary(op, index, constant), Type::I64)
    }
}
