//! Writes random functions `f(input, output)` whose every result is defined to the bit.

use fastrand::Rng;
use olc_ir::kernel::{
    Access, Binary, Blocks, Builder, ByteOp, CacheLevel, Channel, Cond, Dot, Elem, Function, Op, Saturate,
    Stmt, Type, Unary, Value,
};
use olc_ir::{DType, Machine};

/// The input holds a region of edge-prone numbers for each of these, in order.
const LANES: [Elem; 6] = [Elem::I32, Elem::I64, Elem::F32, Elem::F64, Elem::I8, Elem::I16];
/// Those that scalars have too.
const NUMBERS: &[Elem] = LANES.split_at(4).0;
const REGION: usize = 2048;
/// Each stored result has this much of the output to itself.
pub const CELL: usize = 64;

fn number(rng: &mut Rng, elem: Elem) -> u64 {
    const FLOATS: [f64; 12] =
        [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 65520.0, 6e-8, 1e-40, 3e38, f64::INFINITY, f64::NAN];
    let bits = elem.dtype().bits();
    let float = if rng.u8(..4) == 0 { FLOATS[rng.usize(..FLOATS.len())] } else { rng.f64() * 200.0 - 100.0 };
    let integer = match rng.u8(..4) {
        0 => rng.u64(..),
        1 => (1u64 << rng.u32(..bits)).wrapping_sub(rng.u64(..2)),
        2 => (1u64 << rng.u32(..bits)).wrapping_neg(),
        _ => rng.i64(-3..12) as u64,
    };
    match elem {
        Elem::Bool => rng.u64(..2),
        Elem::I8 | Elem::I16 | Elem::I32 | Elem::I64 => elem.truncate(integer),
        Elem::Ptr => 0,
        Elem::F32 => (float as f32).to_bits().into(),
        Elem::F64 => float.to_bits(),
    }
}

pub fn input(rng: &mut Rng) -> Vec<u8> {
    let mut input = Vec::new();
    for elem in LANES {
        let bytes = elem.dtype().bytes();
        (0..REGION / bytes).for_each(|_| input.extend(&number(rng, elem).to_le_bytes()[..bytes]));
    }
    input
}

pub struct Generator {
    rng: Rng,
    b: Builder,
    bits: u16,
    /// It may be given what only some machines may.
    machine: Machine,
    /// What its vectors may hold. A function without narrow lanes has narrower masks.
    lanes: &'static [Elem],
    /// The values in scope.
    values: Vec<Value>,
    /// How often, in a hundred, an operand is one of them and not a new load or constant.
    reuse: u8,
    cells: usize,
}

impl Generator {
    pub fn new(seed: u64, machine: &Machine, bits: u16, reuse: u8) -> Self {
        let b = Builder::new("f", &[Type::PTR; 2], None);
        let mut rng = Rng::with_seed(seed);
        let lanes = if rng.u8(..3) == 0 { NUMBERS } else { &LANES };
        let machine = machine.for_vectors(bits).clone();
        let mut generator = Self { rng, b, bits, machine, lanes, values: Vec::new(), reuse, cells: 0 };
        // A vector that is stored, so that the function has its width whatever follows.
        let vector = generator.load(generator.vector(Elem::F32));
        generator.observe(vector);
        generator
    }

    /// The function, and the size of its output.
    pub fn finish(mut self) -> (Function, usize) {
        std::mem::take(&mut self.values).into_iter().for_each(|value| self.observe(value));
        (self.b.finish(), self.cells * CELL)
    }

    /// Keeps more masks of each width alive through a loop than any machine has registers for.
    pub fn crowd_of_masks(&mut self) {
        const EACH: usize = 12;
        let types = [Elem::I8, Elem::I16, Elem::I32].map(|elem| self.vector(elem));
        let masks = types.repeat(EACH).into_iter().map(|ty| {
            let [a, b] = [(); 2].map(|()| self.load(ty));
            self.b.compare(Cond::Lt, a, b)
        });
        let masks: Vec<_> = masks.collect();
        let [start, end] = [0, 3].map(|bound| self.b.index(bound));
        let (_, open) = self.b.begin_for(start, end, 1, &masks);
        let mut next = open.params.clone();
        next.rotate_left(types.len());
        for mask in &mut next[..2 * types.len()] {
            let ty = self.b.ty(*mask);
            let constant = self.b.lanes(ty, (0..ty.lanes).map(|_| self.rng.u64(..2)));
            *mask = self.b.binary(Binary::Xor, *mask, constant);
        }
        self.values.extend(self.b.end_for(open, next));
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn vector(&self, elem: Elem) -> Type {
        Type { elem, lanes: (u32::from(self.bits) / elem.dtype().bits()) as u8 }
    }

    fn lane_bits(&self, ty: Type) -> u16 {
        self.bits / u16::from(ty.lanes)
    }

    fn any_type(&mut self) -> Type {
        let elem = self.pick(self.lanes);
        let ty = if elem.is_narrow() || self.rng.bool() { self.vector(elem) } else { Type::scalar(elem) };
        if self.rng.u8(..5) == 0 { ty.of(Elem::Bool) } else { ty }
    }

    /// A type that can be compared to give `ty`.
    fn comparable(&mut self, ty: Type) -> Type {
        ty.of(match (ty.is_vector(), self.lane_bits(ty)) {
            (false, _) => self.pick(NUMBERS),
            (true, 8) => Elem::I8,
            (true, 16) => Elem::I16,
            (true, 32) => self.pick(&[Elem::I32, Elem::F32]),
            (true, _) => Elem::F64,
        })
    }

    fn operand(&mut self, ty: Type) -> Value {
        let known: Vec<_> = self.values.iter().copied().filter(|&value| self.b.ty(value) == ty).collect();
        if !known.is_empty() && self.rng.u8(..100) < self.reuse {
            return self.pick(&known);
        }
        match self.rng.u8(..8) {
            0 => self.b.op(Op::Const(0), ty),
            1 | 2 => self.b.op(Op::Const(number(&mut self.rng, ty.elem)), ty),
            3 if ty.is_vector() => self.b.lanes(ty, (0..ty.lanes).map(|_| number(&mut self.rng, ty.elem))),
            _ if ty.elem == Elem::Bool => self.compare(ty),
            4 if ty.is_vector() => {
                let access = self.source(ty.elem.dtype());
                self.b.op(Op::LoadSplat(access), ty)
            }
            5 if ty.is_vector() && matches!(ty.elem, Elem::I16 | Elem::I32) => {
                let format = self.format(ty);
                let access = self.source(format);
                self.b.op(Op::Load(access), ty)
            }
            _ => self.load(ty),
        }
    }

    /// A place in the input, with room for a vector or a gather after it.
    fn source(&mut self, format: DType) -> Access {
        let elem = if format.is_float() { Elem::holding(format) } else { Elem::int_of(format.bytes()) };
        let region = LANES.iter().position(|&own| own == elem).unwrap();
        let mut address = self.b.param(0);
        if self.rng.u8(..4) == 0 {
            let index = self.operand(Type::I64);
            let index = self.b.binary_imm(Binary::And, index, 6);
            let (op, by) = self.pick(&[(Binary::Mul, 4), (Binary::Shl, 3), (Binary::Mul, 24)]);
            let scaled = self.b.binary_imm(op, index, by);
            let shifted = self.b.binary_imm(Binary::Add, scaled, 8);
            address = self.b.offset(address, shifted);
        }
        Access::new(format, address, (region * REGION + 8 * self.rng.usize(16..128)) as i32)
    }

    fn load(&mut self, ty: Type) -> Value {
        let access = self.source(ty.elem.dtype());
        self.b.op(Op::Load(access), ty)
    }

    fn format(&mut self, ty: Type) -> DType {
        use DType::*;
        match ty.elem {
            Elem::I8 => self.pick(&[I8, U8]),
            Elem::I16 => self.pick(&[I8, U8, I16, U16]),
            Elem::I32 => self.pick(&[I8, U8, I16, U16, I32, U32]),
            Elem::F32 => self.pick(&[F16, BF16, F32]),
            elem => elem.dtype(),
        }
    }

    fn maybe_mask(&mut self, ty: Type) -> Option<Value> {
        let mask = ty.of(Elem::Bool);
        (ty.is_vector() && self.rng.bool()).then(|| match self.rng.u8(..4) {
            0 => self.first_lanes(mask),
            1 => {
                let start = self.rng.u8(..3);
                let run = start..self.rng.u8(..=ty.lanes);
                self.b.lanes(mask, (0..ty.lanes).map(|lane| run.contains(&lane).into()))
            }
            _ => self.operand(mask),
        })
    }

    fn first_lanes(&mut self, ty: Type) -> Value {
        let any = self.operand(Type::I64);
        let count = self.b.binary_imm(Binary::URem, any, i64::from(ty.lanes) + 1);
        self.b.op(Op::FirstLanes(count), ty)
    }

    /// A place for each block of a vector. They may coincide, overlap, follow each other or be unrelated.
    fn block_places(&mut self, first: Access, mut any: impl FnMut(&mut Self) -> Access) -> Vec<Access> {
        let blocks = i32::from(self.bits / 128);
        let step = self.pick(&[None, Some(0), Some(12), Some(16)]);
        let place = |block| {
            step.map_or_else(|| any(self), |step| Access { offset: first.offset + block * step, ..first })
        };
        (0..blocks).map(place).collect()
    }

    fn load_blocks(&mut self, ty: Type) -> Op {
        let format = ty.elem.dtype();
        let first = self.source(format);
        let places = self.block_places(first, |this| this.source(format));
        Op::LoadBlocks(Blocks::new(&places, self.pick(&[4, 8, 16, 16])))
    }

    fn store_blocks(&mut self, ty: Type) {
        let value = self.operand(ty);
        let value = self.canonical(value);
        let cell = self.cell(DType::U8);
        let places =
            self.block_places(cell, |this| Access { offset: cell.offset + this.rng.i32(0..=48), ..cell });
        let bytes = self.pick(&[4, 8, 12, 16, 16]);
        self.b.store_blocks(&places, bytes, value);
    }

    /// Makes a vector from one whose lanes have another width.
    fn resize(&mut self, ty: Type) -> Value {
        let bytes = ty.elem.dtype().bytes();
        match self.rng.u8(..3) {
            0 if ty.elem.is_narrow() => {
                let [a, b] = [(); 2].map(|()| self.operand(self.vector(Elem::int_of(2 * bytes))));
                let saturate = self.pick(&[Saturate::Signed, Saturate::Unsigned]);
                self.b.narrow(saturate, a, b)
            }
            1 if matches!(ty.elem, Elem::I16 | Elem::I32) => {
                let narrow = self.operand(self.vector(Elem::int_of(bytes / 2)));
                self.b.widen(narrow, self.rng.bool(), self.rng.bool())
            }
            _ => {
                let elem = self.pick(self.lanes);
                let other = self.operand(self.vector(elem));
                let other = self.canonical(other);
                self.b.reinterpret(other, ty.elem)
            }
        }
    }

    /// Replaces a NaN, whose bits are open, with a number.
    fn canonical(&mut self, value: Value) -> Value {
        let ty = self.b.ty(value);
        if !ty.elem.is_float() {
            return value;
        }
        let is_nan = self.b.compare(Cond::Ne, value, value);
        let marker = self.b.float(ty, -777.0);
        self.b.select(is_nan, marker, value)
    }

    fn cell(&mut self, format: DType) -> Access {
        self.cells += 1;
        Access::new(format, self.b.param(1), ((self.cells - 1) * CELL) as i32)
    }

    fn observe(&mut self, value: Value) {
        let ty = self.b.ty(value);
        let value = match (ty.elem, ty.is_vector()) {
            (Elem::Bool, true) => self.b.mask_bits(value),
            (Elem::Bool, false) => {
                let [yes, no] = [1, 2].map(|number| self.b.int(Type::I32, number));
                self.b.select(value, yes, no)
            }
            _ => self.canonical(value),
        };
        let cell = self.cell(self.b.ty(value).elem.dtype());
        self.b.store(cell, value);
    }

    fn compare(&mut self, ty: Type) -> Value {
        use Cond::*;
        let ty = self.comparable(ty);
        let cond =
            self.pick(if ty.elem.is_float() { &[Eq, Ne, Lt, Le] } else { &[Eq, Ne, Lt, Le, ULt, ULe] });
        let a = self.operand(ty);
        let b = self.operand(ty);
        self.b.compare(cond, a, b)
    }

    fn clamp(&mut self, value: Value, limit: f64) -> Value {
        let [low, high] = [-limit, limit].map(|bound| self.b.float(self.b.ty(value), bound));
        let above = self.b.binary(Binary::Max, value, low);
        self.b.binary(Binary::Min, above, high)
    }

    fn unary(&mut self, ty: Type) -> Option<Value> {
        use Unary::*;
        let op = self.pick(match ty.elem {
            Elem::Ptr => return None,
            Elem::Bool => &[Not],
            Elem::I64 if ty.is_vector() => return None,
            Elem::I8 | Elem::I16 | Elem::I32 | Elem::I64 => &[Neg, Abs, Not],
            Elem::F32 => &[Neg, Abs, Sqrt, Floor, Ceil, Trunc, RoundEven, RoundF16, RoundBF16],
            Elem::F64 => &[Neg, Abs, Sqrt, Floor, Ceil, Trunc, RoundEven],
        });
        let a = self.operand(ty);
        Some(self.b.unary(op, a))
    }

    fn binary(&mut self, ty: Type) -> Value {
        use Binary::*;
        const INTEGER: [Binary; 17] =
            [UDiv, URem, Add, Sub, Mul, Div, Rem, Min, Max, UMin, UMax, Shl, Shr, UShr, And, Or, Xor];
        const NARROW: [Binary; 5] = [AddSat, SubSat, UAddSat, USubSat, UAverage];
        let takes_high_half = self.rng.u8(..5) == 0;
        let saturates = self.rng.u8(..4) == 0;
        let op = self.pick(match ty.elem {
            Elem::Ptr => unreachable!("no pointer is drawn"),
            Elem::Bool => &[And, Or, Xor],
            Elem::I64 if ty.is_vector() => &[And, Or, Xor],
            Elem::I16 if takes_high_half => &[MulHigh, UMulHigh, MulHighRound],
            Elem::I32 if takes_high_half => &[MulHigh, UMulHigh],
            Elem::I8 | Elem::I16 if saturates => &NARROW,
            Elem::I8 | Elem::I16 | Elem::I32 | Elem::I64 => &INTEGER,
            Elem::F32 => &[Add, Sub, Mul, Div, Min, Max, Scale],
            Elem::F64 => &[Add, Sub, Mul, Div, Min, Max],
        });
        let a = self.operand(ty);
        let mut b = self.operand(ty);
        match op {
            Shl | Shr | UShr => b = self.b.binary_imm(And, b, i64::from(ty.elem.dtype().bits()) - 1),
            Div | Rem | UDiv | URem if ty.elem.is_int() => {
                let next = self.b.binary_imm(Add, b, 1);
                let is_unsafe = self.b.compare_imm(Cond::ULe, next, 1);
                let seven = self.b.int(ty, 7);
                b = self.b.select(is_unsafe, seven, b);
            }
            MulHighRound => b = self.b.binary_imm(Max, b, (-i16::MAX).into()),
            Scale => {
                let bounded = self.clamp(b, 252.0);
                b = self.b.unary(Unary::Floor, bounded);
            }
            _ => {}
        }
        let result = self.b.binary(op, a, b);
        if !ty.elem.is_float() || !matches!(op, Min | Max) {
            return result;
        }
        // The sign of a zero is open.
        let zero = self.b.float(ty, 0.0);
        self.b.add(result, zero)
    }

    fn dot(&mut self, ty: Type) -> Option<Value> {
        let kind = match ty.elem {
            Elem::I32 if ty.is_vector() => {
                let into_halves = self.machine.dots.iter().copied().filter(|dot| dot.sum == DType::I16);
                self.pick(&into_halves.chain([Dot::U8_I8, Dot::I8_I8, Dot::I16_I16]).collect::<Vec<_>>())
            }
            Elem::F32 if ty.is_vector() => Dot::BF16_BF16,
            _ => return None,
        };
        let mut sum = self.operand(ty);
        let mut packed = [(); 2].map(|()| self.operand(ty.of(Elem::I32)));
        if kind == Dot::BF16_BF16 {
            // Small, short numbers, whose sum is exact in any order.
            let bounded = self.clamp(sum, 100.0);
            sum = self.b.unary(Unary::Floor, bounded);
            packed = packed.map(|pair| {
                let short = self.b.binary_imm(Binary::And, pair, 0x80f0_80f0);
                self.b.binary_imm(Binary::Or, short, 0x4000_4000)
            });
        }
        if kind == Dot::I8_I8_INTO_I16 {
            packed[1] = self.b.binary_imm(Binary::Or, packed[1], 0x0001_0001);
        }
        for operand in &mut packed {
            *operand = self.maybe_one_lane(*operand);
        }
        let op = if self.machine.matrices.contains(&kind) && self.rng.bool() { Op::Matrix } else { Op::Dot };
        Some(self.b.op(op(kind, sum, packed[0], packed[1]), ty))
    }

    /// Often one of its lanes in all of them, which some machines multiply by where it lies.
    fn maybe_one_lane(&mut self, value: Value) -> Value {
        let lanes = self.b.ty(value).lanes;
        if lanes == 1 || self.rng.u8(..3) > 0 {
            return value;
        }
        self.b.shuffle(value, value, vec![self.rng.u8(..lanes); lanes.into()])
    }

    /// A format for the channels of `ty`, if the machine has those.
    fn channel_format(&mut self, ty: Type) -> Option<DType> {
        let is_data = ty.is_vector() && ty.elem != Elem::Bool;
        let format = (is_data && self.machine.channels).then(|| self.format(ty))?;
        (format != DType::BF16 && format.bytes() * usize::from(ty.lanes) >= Channel::LEAST_BYTES)
            .then_some(format)
    }

    fn store_channels(&mut self, ty: Type, format: DType) {
        let count = self.rng.usize(Channel::COUNTS);
        let mut values = Vec::new();
        for _ in 0..count {
            let value = self.operand(ty);
            values.push(self.canonical(value));
        }
        let first = self.cell(format);
        self.cells += count - 1;
        self.b.push(Stmt::StoreChannels(first, values));
    }

    /// Two channels of the same pixels, and a number that depends on both.
    fn load_channels(&mut self, ty: Type, format: DType) -> Value {
        let access = self.source(format);
        let count = self.rng.usize(Channel::COUNTS) as u8;
        let [a, b] = [(); 2]
            .map(|()| self.b.op(Op::LoadChannel(access, Channel { index: self.rng.u8(..count), count }), ty));
        self.b.binary(if ty.elem.is_float() { Binary::Add } else { Binary::Or }, a, b)
    }

    fn convert(&mut self, ty: Type) -> Option<Value> {
        let bitcast = self.rng.bool();
        let from = match ty.elem {
            Elem::Bool | Elem::Ptr | Elem::I8 | Elem::I16 => return None,
            _ if !bitcast && !ty.is_vector() => self.pick(NUMBERS),
            Elem::I32 => Elem::F32,
            Elem::F32 => Elem::I32,
            _ if !bitcast => return None,
            Elem::I64 => Elem::F64,
            Elem::F64 => Elem::I64,
        };
        let a = self.operand(ty.of(from));
        if bitcast {
            let a = self.canonical(a);
            return Some(self.b.bitcast(a, ty.elem));
        }
        let a = if from.is_float() && ty.elem.is_int() { self.clamp(a, 2e9) } else { a };
        Some(self.b.convert(a, ty.elem))
    }

    /// Favours the patterns that have instructions of their own.
    fn shuffle(&mut self, ty: Type) -> Value {
        let lanes = ty.lanes;
        let block = (128 / self.lane_bits(ty)) as u8;
        let random: Vec<_> = (0..lanes).map(|_| self.rng.u8(..2 * lanes)).collect();
        let pattern = self.rng.u8(..17);
        let high = self.rng.u8(..2);
        let picks: Vec<_> = (0..lanes)
            .map(|lane| {
                let start = lane / block * block;
                let within = lane % block;
                let any = |i: u8| random[usize::from(i)];
                match pattern {
                    0 => lane + any(lane) / lanes * lanes,
                    1 => start + high * block / 2 + within / 2 + within % 2 * lanes,
                    2 => start + any(within) % block + within / (block / 2) * lanes,
                    3 => start + any(within) % block + any(within) / lanes * lanes,
                    4 => any(start) % lanes / block * block + within + lane / (lanes / 2) * lanes,
                    5 => any(lane) % lanes,
                    6 => high * lanes,
                    7 => {
                        start + (within + any(0) % block) % block + (within + any(0) % block) / block * lanes
                    }
                    8 => lane + any(within) / lanes * lanes,
                    9 => start + any(lane) % block,
                    10 => any(lane / 2 * 2) / 2 * 2 + lane % 2,
                    11 => 2 * lane + high,
                    12 => lane / 2 * 2 + high + lane % 2 * lanes,
                    13 => high * lanes / 2 + lane / 2 + lane % 2 * lanes,
                    14 => lane + any(0) % lanes,
                    15 => lane ^ 1,
                    _ => any(lane),
                }
            })
            .collect();
        let a = self.operand(ty);
        let b = self.operand(ty);
        self.b.shuffle(a, b, picks)
    }

    /// A random operation that gives `ty`, or `None` if the kind drawn has none.
    fn try_op(&mut self, ty: Type) -> Option<Value> {
        let is_bool = ty.elem == Elem::Bool;
        let is_vector = ty.is_vector();
        let has_words = is_vector && matches!(ty.elem, Elem::I32 | Elem::F32);
        let op = match self.rng.u8(..27) {
            0 | 1 => return self.unary(ty),
            2..=6 => return Some(self.binary(ty)),
            7 | 8 if is_bool => return Some(self.compare(ty)),
            7 | 8 if ty.elem.is_float() => {
                let [a, b, c] = [(); 3].map(|()| self.operand(ty));
                Op::Fma(self.maybe_one_lane(a), self.maybe_one_lane(b), c)
            }
            25 if let Some(format) = self.channel_format(ty) => return Some(self.load_channels(ty, format)),
            26 if has_words
                && ty.elem == Elem::I32
                && !self.machine.packs_bytes.is_empty()
                && self.bits == self.machine.vector_bits =>
            {
                Op::PackBytes(
                    Saturate::to(self.pick(self.machine.packs_bytes)),
                    [(); 4].map(|()| self.operand(ty.of(Elem::F32))),
                )
            }
            9 => return self.dot(ty),
            10 => Op::Select(self.operand(ty.of(Elem::Bool)), self.operand(ty), self.operand(ty)),
            11 => return self.convert(ty),
            12 if is_vector => Op::Splat(self.operand(ty.lane_scalar())),
            12 => {
                let any = self.pick(self.lanes);
                let from = match ty.elem {
                    Elem::Bool => self.vector(any).of(Elem::Bool),
                    Elem::I32 if any.is_narrow() => self.vector(any),
                    elem => self.vector(elem),
                };
                Op::Extract(self.operand(from), self.rng.u8(..from.lanes))
            }
            13 if is_vector && is_bool => return Some(self.first_lanes(ty)),
            13 if is_vector => {
                Op::Insert(self.operand(ty), self.operand(ty.lane_scalar()), self.rng.u8(..ty.lanes))
            }
            14 | 15 if is_vector => return Some(self.shuffle(ty)),
            16 if has_words => Op::Permute(self.operand(ty), self.operand(ty.of(Elem::I32))),
            20 | 21 if is_vector && matches!(ty.elem, Elem::I8 | Elem::I32) => {
                use ByteOp::*;
                let op = self.pick(&[Greater, LookUp, ZipLow, ZipHigh, Narrow]);
                Op::Bytes(op, self.operand(ty), self.operand(ty))
            }
            22 | 23 if is_vector && !is_bool => return Some(self.resize(ty)),
            24 if is_vector && !is_bool => self.load_blocks(ty),
            17..=19 if !is_bool => {
                let format = self.format(ty);
                let access = self.source(format);
                let mask = self.maybe_mask(ty);
                match self.rng.u8(..4) {
                    0 if is_vector => Op::LoadSplat(access),
                    1 if has_words => {
                        let indices = self.operand(ty.of(Elem::I32));
                        Op::Gather(access.masked(mask), self.b.binary_imm(Binary::Shr, indices, 27))
                    }
                    _ => Op::Load(access.masked(mask)),
                }
            }
            _ => return None,
        };
        Some(self.b.op(op, ty))
    }

    fn op(&mut self, ty: Type) -> Value {
        std::iter::repeat_with(|| self.try_op(ty)).flatten().next().unwrap()
    }

    /// Stores a value in some format, and reads the same place before and after.
    fn round_trip(&mut self, ty: Type) {
        let value = self.operand(ty);
        let format = self.format(ty);
        let value = self.canonical(value);
        let cell = self.cell(format);
        let mask = self.maybe_mask(ty);
        let before = self.b.op(Op::Load(cell), ty);
        self.b.store(cell.masked(mask), value);
        let after = self.b.op(Op::Load(cell), ty);
        let op = if ty.elem.is_int() { Binary::Xor } else { Binary::Sub };
        self.values.push(self.b.binary(op, after, before));
    }

    fn through_stack(&mut self, ty: Type) {
        let bytes = self.pick(&[128, 200, 9000]);
        let slot = self.b.stack(bytes);
        let value = self.operand(ty);
        let address = self.b.offset_imm(slot, i64::from(bytes) - 72);
        self.b.store(Access::new(ty.elem.dtype(), address, 8), value);
        self.b.push(Stmt::Prefetch { address, offset: 1 << 20, level: CacheLevel::L2 });
        let start = self.b.pointer_to_int(slot);
        let misalignment = self.b.binary_imm(Binary::And, start, 63);
        let copy = self.b.op(Op::Load(Access::new(ty.elem.dtype(), slot, bytes as i32 - 64)), ty);
        self.values.extend([copy, misalignment]);
    }

    /// Chooses between two places in the input, and reads from a copy of the pointer.
    fn through_pointer(&mut self, ty: Type) {
        let access = self.source(ty.elem.dtype());
        let other = self.b.offset_imm(access.address, 16);
        let cond = self.operand(Type::BOOL);
        let chosen = self.b.select(cond, access.address, other);
        let address = if self.rng.bool() {
            let slot = self.b.stack(16);
            self.b.store_pointer(slot, 8, chosen);
            self.b.load_pointer(slot, 8)
        } else {
            let number = self.b.pointer_to_int(chosen);
            self.b.int_to_pointer(number)
        };
        let is_other = self.b.compare(Cond::Eq, address, other);
        let is_null = self.b.is_null(address);
        let value = self.b.op(Op::Load(Access { address, ..access }), ty);
        self.values.extend([is_other, is_null, value]);
    }

    /// Adds `count` statements, with loops and branches up to `depth` deep.
    pub fn statements(&mut self, count: usize, depth: u8) {
        for _ in 0..count {
            let ty = self.any_type();
            match self.rng.u8(..24) {
                0 if depth > 0 => self.for_loop(depth - 1),
                1 if depth > 0 => self.repeat(depth - 1),
                2 | 3 if depth > 0 => self.branch(depth - 1),
                4 | 5 if ty.elem != Elem::Bool => self.round_trip(ty),
                6 if ty.elem != Elem::Bool => self.through_stack(ty),
                7 if ty.elem != Elem::Bool => self.through_pointer(ty),
                8 if ty.elem != Elem::Bool && ty.is_vector() => self.store_blocks(ty),
                9 if let Some(format) = self.channel_format(ty) => self.store_channels(ty, format),
                _ => {
                    let value = self.op(ty);
                    if self.rng.u8(..100) < self.reuse {
                        self.values.push(value)
                    } else {
                        self.observe(value)
                    }
                }
            }
        }
    }

    fn some_values(&mut self) -> Vec<Value> {
        let types: Vec<_> = (0..self.pick(&[0, 1, 3, 8, 40])).map(|_| self.any_type()).collect();
        types.into_iter().map(|ty| self.operand(ty)).collect()
    }

    /// Writes the statements of a block, and returns values with the types of `like` to yield.
    fn body(&mut self, params: &[Value], like: &[Value], depth: u8) -> Vec<Value> {
        let outer = self.values.len();
        self.values.extend(params);
        let count = self.pick(&[0, 2, 6, 12]);
        self.statements(count, depth);
        let mut yields = Vec::new();
        for &value in like {
            let ty = self.b.ty(value);
            yields.push(if self.rng.bool() { self.operand(ty) } else { self.op(ty) });
        }
        self.values.truncate(outer);
        yields
    }

    fn small(&mut self) -> Value {
        let value = self.operand(Type::I64);
        self.b.binary_imm(Binary::And, value, 3)
    }

    fn for_loop(&mut self, depth: u8) {
        let start = self.small();
        let end = self.small();
        let inits = self.some_values();
        let start = self.b.binary_imm(Binary::Add, start, -2);
        let (index, open) = self.b.begin_for(start, end, self.rng.i32(1..3), &inits);
        let next = self.body(&[&open.params[..], &[index]].concat(), &inits, depth);
        self.values.extend(self.b.end_for(open, next));
    }

    fn repeat(&mut self, depth: u8) {
        let count = self.small();
        let inits = self.some_values();
        let open = self.b.begin_repeat(&[&[count], &inits[..]].concat());
        let next = self.body(&open.params, &inits, depth);
        let left = self.b.binary_imm(Binary::Add, open.params[0], -1);
        let zero = self.b.index(0);
        let again = self.b.compare(Cond::Lt, zero, left);
        self.values.extend(self.b.end_repeat(open, [&[left], &next[..]].concat(), again));
    }

    fn branch(&mut self, depth: u8) {
        let cond = self.op(Type::BOOL);
        let like = self.some_values();
        let returning = self.rng.usize(..40);
        let [then, otherwise] = [0, 1].map(|arm| {
            self.b.begin_block();
            let mut yields = self.body(&[], &like, depth);
            if arm == returning {
                self.b.push(Stmt::Return(None));
                yields.clear();
            }
            self.b.end_block(yields)
        });
        self.values.extend(self.b.join(cond, then, otherwise));
    }
}
