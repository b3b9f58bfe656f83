//! Compares programs before and after legalisation, in the interpreter.

use olc_ir::kernel::{
    self, Access, Binary, Builder, CacheLevel, Cond, Dot, Elem, Op, Program, Stmt, Type, Unary, Value,
};
use olc_ir::{DType, Machine};

use super::legalise;

const FORMATS: [DType; 13] = {
    use DType::*;
    [Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64]
};

fn machines() -> [Machine; 3] {
    let middle = Machine {
        vector_bits: 256,
        fma: true,
        masked_memory: true,
        gather: true,
        permute: true,
        prefetch: true,
        f16: true,
        ..Machine::BASELINE
    };
    let full = Machine {
        vector_bits: 512,
        mask_registers: true,
        scale: true,
        dots: &[Dot::I16_I16, Dot::U8_I8, Dot::BF16_BF16],
        ..middle
    };
    [Machine::BASELINE, middle, full]
}

/// A function of three addresses that loops over `steps` blocks of 64 bytes in each.
struct Case<'a> {
    b: &'a mut Builder,
    bits: u16,
    inputs: [Value; 2],
    output: Value,
}

impl Case<'_> {
    fn lanes(&self, format: DType) -> u8 {
        (self.bits / 8 / format.bytes().max(4) as u16) as u8
    }

    fn input(&mut self, position: usize, format: DType) -> Value {
        let lanes = self.lanes(format);
        self.b.load(Access::new(format, self.inputs[position], 0), lanes)
    }

    fn vector(&self, elem: Elem) -> Type {
        Type { elem, lanes: (u32::from(self.bits) / elem.dtype().bits()) as u8 }
    }

    /// A whole vector of an input, which may have narrow lanes.
    fn whole(&mut self, position: usize, elem: Elem) -> Value {
        self.b.op(Op::Load(Access::new(elem.dtype(), self.inputs[position], 0)), self.vector(elem))
    }

    /// Stores `value` whole, with every NaN made the same.
    fn output(&mut self, mut value: Value) {
        let ty = self.b.ty(value);
        if ty.elem.is_float() {
            let is_number = self.b.compare(Cond::Eq, value, value);
            let nan = self.b.float(ty, f64::NAN);
            value = self.b.select(is_number, value, nan);
        }
        self.b.store(Access::new(ty.elem.dtype(), self.output, 0), value);
    }

    /// No mask, constant ones, and ones that depend on the second input.
    fn mask(&mut self, kind: usize, lanes: u8) -> Option<Value> {
        let ty = Type::BOOL.with_lanes(lanes);
        let byte = self.b.load(Access::new(DType::U8, self.inputs[1], 0), 1);
        let byte = self.b.convert(byte, Elem::I64);
        let count = self.b.binary_imm(Binary::Rem, byte, i64::from(lanes) + 1);
        let tail = self.b.op(Op::FirstLanes(count), ty);
        let odd = self.b.lanes(ty, (0..lanes).map(|lane| u64::from(lane % 2)));
        let late = self.b.lanes(ty, (0..lanes).map(|lane| u64::from(lane > 1)));
        let masks = [
            self.b.int(ty, 0),
            self.b.int(ty, 1),
            odd,
            self.b.binary(Binary::Or, odd, late),
            self.b.lanes(ty, (0..lanes).map(|lane| u64::from(lane < lanes - 1))),
            tail,
            self.b.binary(Binary::Xor, tail, odd),
        ];
        masks.get(kind).copied()
    }
}

const MASK_KINDS: usize = 8;

/// Checks on each machine that legalising keeps the output, given `first` and random words as inputs.
fn check_on(first: &[u32], body: impl Fn(&mut Case)) {
    let mut random = fastrand::Rng::with_seed(7);
    let second: Vec<_> = first.iter().map(|_| random.u32(..)).collect();
    for machine in machines() {
        let mut b = Builder::new("case", &[Type::PTR; 3], None);
        let [start, end] = [0, 4 * first.len() as i64 - 63].map(|bound| b.index(bound));
        let (offset, open) = b.begin_for(start, end, i32::from(machine.vector_bits / 8), &[]);
        let [x, y, output] = [0, 1, 2].map(|position| b.offset(b.param(position), offset));
        b.push(Stmt::Prefetch { address: x, offset: 64, level: CacheLevel::L1 });
        body(&mut Case { b: &mut b, bits: machine.vector_bits, inputs: [x, y], output });
        b.end_for(open, Vec::new());
        let mut program = Program::default();
        let id = program.functions.push(b.finish());
        let run = |program: &Program| {
            assert_eq!(kernel::verify(program), Ok(()));
            let mut output = vec![0x5555_5555u32; first.len()];
            let args = [first.as_ptr() as i64, second.as_ptr() as i64, output.as_mut_ptr() as i64];
            // SAFETY: each iteration touches at most 64 bytes of each buffer, and the loop ends in time.
            unsafe { kernel::interpret(program, std::ptr::null(), id, &args) };
            output
        };
        let expected = run(&program);
        legalise(&mut program, &machine);
        assert_eq!(kernel::verify_legal(&program.functions[id], &machine), Ok(()));
        for (position, (found, expected)) in run(&program).into_iter().zip(expected).enumerate() {
            assert_eq!(
                found, expected,
                "from {:#x} and {:#x} in\n{program}",
                first[position], second[position]
            );
        }
    }
}

fn random_words(count: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(3);
    (0..count).map(|_| random.u32(..)).collect()
}

fn check(body: impl Fn(&mut Case)) {
    check_on(&random_words(1024), body);
}

#[test]
fn masked_accesses() {
    let numbers: Vec<_> = random_words(512).iter().map(|word| word & !0x4000_0000).collect();
    for (format, kind) in
        FORMATS.into_iter().flat_map(|format| (0..MASK_KINDS).map(move |kind| (format, kind)))
    {
        check_on(&numbers, |case| {
            let lanes = case.lanes(format);
            let mask = case.mask(kind, lanes);
            let value = case.b.load(Access::new(format, case.inputs[0], 0).masked(mask), lanes);
            case.output(value);
        });
        check_on(&numbers, |case| {
            let value = case.input(0, Elem::holding(format).dtype());
            let mask = case.mask(kind, case.lanes(format));
            case.b.store(Access::new(format, case.output, 0).masked(mask), value);
        });
    }
}

#[test]
fn accesses_of_narrow_lanes() {
    for elem in [Elem::I8, Elem::I16] {
        for format in
            FORMATS.into_iter().filter(|format| !format.is_float() && format.bits() <= elem.dtype().bits())
        {
            for kind in 0..MASK_KINDS {
                check(|case| {
                    let ty = case.vector(elem);
                    let mask = case.mask(kind, ty.lanes);
                    let value = case.b.op(Op::Load(Access::new(format, case.inputs[0], 0).masked(mask)), ty);
                    case.output(value);
                });
                check(|case| {
                    let value = case.whole(0, elem);
                    let mask = case.mask(kind, case.vector(elem).lanes);
                    case.b.store(Access::new(format, case.output, 0).masked(mask), value);
                });
            }
            check(|case| {
                let value =
                    case.b.op(Op::LoadSplat(Access::new(format, case.inputs[0], 3)), case.vector(elem));
                case.output(value);
            });
        }
    }
}

#[test]
fn gathers_and_splats() {
    for format in FORMATS.into_iter().filter(|format| format.bytes() <= 4) {
        let ty = |case: &Case| Type { elem: Elem::holding(format), lanes: case.lanes(format) };
        for kind in 0..MASK_KINDS {
            check(|case| {
                let word = case.input(1, DType::I32);
                let mask = case.mask(kind, case.lanes(format));
                let index = case.b.binary_imm(Binary::Shr, word, 28);
                let access = Access::new(format, case.inputs[0], 32).masked(mask);
                let value = case.b.op(Op::Gather(access, index), ty(case));
                case.output(value);
            });
        }
        check(|case| {
            let value = case.b.op(Op::LoadSplat(Access::new(format, case.inputs[0], 4)), ty(case));
            case.output(value);
        });
    }
}

#[test]
fn permutes() {
    check(|case| {
        let table = case.input(0, DType::F32);
        let index = case.input(1, DType::I32);
        let ty = case.b.ty(table);
        let fixed = case.b.lanes(ty.of(Elem::I32), (0..ty.lanes).map(|lane| u64::from(lane) * 7 + 300));
        let value =
            [index, fixed, index].into_iter().fold(table, |a, index| case.b.op(Op::Permute(a, index), ty));
        case.output(value);
    });
}

#[test]
fn every_half_widens() {
    let halves: Vec<_> = (0..0x1_0010).map(|half| half & 0xffff).collect();
    for format in [DType::F16, DType::BF16] {
        check_on(&halves, |case| {
            let bits = case.input(0, DType::I32);
            let packed = Access::new(DType::U16, case.b.stack(64), 0);
            case.b.store(packed, bits);
            let value = case.b.load(Access { format, ..packed }, case.b.ty(bits).lanes);
            case.output(value);
        });
    }
}

#[test]
fn floats_round_to_halves() {
    // Each exponent with each tie, its neighbours, and both parities of the digit that is kept.
    let mut floats = Vec::new();
    for (high, place) in (0..512).flat_map(|high| (12..23).map(move |place| (high << 23, 1u32 << place))) {
        let fractions = [0, 1, place - 1, place, place + 1, 3 * place, !0 - place, !0 - place + 1];
        floats.extend(fractions.map(|fraction| high | (fraction & 0x7f_ffff)));
    }
    for (format, round) in [(DType::F16, Unary::RoundF16), (DType::BF16, Unary::RoundBF16)] {
        check_on(&floats, |case| {
            let x = case.input(0, DType::F32);
            let rounded = case.b.unary(round, x);
            case.output(rounded);
        });
        check_on(&floats, |case| {
            let x = case.input(0, DType::F32);
            let stored = Access::new(format, case.b.stack(64), 0);
            case.b.store(stored, x);
            let rounded = case.b.load(stored, case.b.ty(x).lanes);
            case.output(rounded);
        });
    }
}

#[test]
fn scaling_rounds_once() {
    check_on(&random_words(1 << 15), |case| {
        let x = case.input(0, DType::F32);
        let word = case.input(1, DType::I32);
        let exponent = case.b.binary_imm(Binary::Rem, word, 253);
        let exponent = case.b.convert(exponent, Elem::F32);
        let scaled = case.b.binary(Binary::Scale, x, exponent);
        case.output(scaled);
    });
}

const INTEGERS: [Elem; 3] = [Elem::I8, Elem::I16, Elem::I32];
const DIVISIONS: [Binary; 4] = [Binary::Div, Binary::Rem, Binary::UDiv, Binary::URem];

/// Words that are extreme in lanes of each width, and random ones.
fn edgy_words() -> Vec<u32> {
    let edges = [0, 1, !0, !1, 1 << 31, !0 >> 1, 0x8000_0001, 0x8000_7fff, 0x7fff_8000, 0x807f_7f80];
    [edges.repeat(8), random_words(256)].concat()
}

#[test]
fn integer_vectors_divide() {
    for (elem, op) in INTEGERS.into_iter().flat_map(|elem| DIVISIONS.map(|op| (elem, op))) {
        for dropped in [0, elem.dtype().bits() - 4] {
            check_on(&edgy_words(), |case| {
                let [x, y] = [0, 1].map(|position| case.whole(position, elem));
                let divisor = case.b.binary_imm(Binary::Shr, y, dropped.into());
                let next = case.b.binary_imm(Binary::Add, divisor, 1);
                let is_unsafe = case.b.compare_imm(Cond::ULe, next, 1);
                let one = case.b.int(case.vector(elem), 1);
                let divisor = case.b.select(is_unsafe, one, divisor);
                let value = case.b.binary(op, x, divisor);
                case.output(value);
            });
        }
    }
}

#[test]
fn integer_vectors_divide_by_constants() {
    for (elem, op) in INTEGERS.into_iter().flat_map(|elem| DIVISIONS.map(|op| (elem, op))) {
        let bits = elem.dtype().bits();
        let near_powers =
            [7, bits - 2, bits - 1].into_iter().flat_map(|log| [-1, 0, 1].map(|step| (1i64 << log) + step));
        for divisor in [1, 2, 3, 7, 10, 14, 49, 255, 1000, -2, -3, -7].into_iter().chain(near_powers) {
            if elem.signed(divisor as u64) == -1 && matches!(op, Binary::Div | Binary::Rem) {
                continue;
            }
            // A reciprocal that is too coarse fails first next to the greatest multiples.
            let [unsigned, signed] = [bits, bits - 1].map(|bits| (1 << bits) / divisor.abs() * divisor.abs());
            let near =
                [unsigned, signed, -signed].into_iter().flat_map(|multiple| multiple - 2..multiple + 2);
            let words: Vec<_> =
                near.map(|dividend| dividend as u32).chain(edgy_words().drain(..128)).collect();
            check_on(&words, |case| {
                let x = case.whole(0, elem);
                let value = case.b.binary_imm(op, x, divisor);
                case.output(value);
            });
        }
    }
}

#[test]
fn integer_vectors_shift_and_multiply() {
    for elem in INTEGERS {
        let last = i64::from(elem.dtype().bits()) - 1;
        for op in [Binary::Shl, Binary::Shr, Binary::UShr, Binary::Mul] {
            for constant in [None, Some(1), Some(3), Some(last)] {
                check_on(&edgy_words(), |case| {
                    let [x, y] = [0, 1].map(|position| case.whole(position, elem));
                    let operand = match constant {
                        Some(constant) => case.b.int(case.vector(elem), constant),
                        None if op == Binary::Mul => y,
                        None => case.b.binary_imm(Binary::And, y, last),
                    };
                    let value = case.b.binary(op, x, operand);
                    case.output(value);
                });
            }
        }
    }
}

#[test]
fn dots_are_exact() {
    let extremes = [0xffff_ffff, 0x8080_8080, 0x7f7f_7f7f, 0x00ff_807f].repeat(16);
    let words = [extremes, random_words(1024)].concat();
    for left in [DType::U8, DType::I8] {
        for right in [DType::U8, DType::I8] {
            let dot = Dot { left, right, sum: DType::I32 };
            check_on(&words, |case| {
                let x = case.input(0, DType::I32);
                let y = case.input(1, DType::I32);
                let ty = case.b.ty(x);
                let sum = [(x, y), (y, x), (x, x)]
                    .into_iter()
                    .fold(y, |sum, (a, b)| case.b.op(Op::Dot(dot, sum, a, b), ty));
                case.output(sum);
            });
        }
    }
    check(|case| {
        // Moderate exponents keep each product exact, with or without FMA.
        let [x, y] = [0, 1].map(|position| {
            let word = case.input(position, DType::I32);
            let word = case.b.binary_imm(Binary::And, word, 0x81ff_81ff);
            case.b.binary_imm(Binary::Or, word, 0x3e00_3e00)
        });
        let sum = case.b.bitcast(x, Elem::F32);
        let sum = case.b.op(Op::Dot(Dot::BF16_BF16, sum, x, y), case.b.ty(sum));
        case.output(sum);
    });
}

fn legalised_text(b: Builder) -> String {
    let mut program = Program::default();
    program.functions.push(b.finish());
    legalise(&mut program, &Machine::BASELINE);
    assert_eq!(kernel::verify(&program), Ok(()));
    program.to_string()
}

#[test]
fn a_constant_mask_leaves_no_branch() {
    let mut b = Builder::new("tail", &[Type::PTR], None);
    let count = b.index(2);
    let mask = b.op(Op::FirstLanes(count), Type::BOOL.with_lanes(4));
    let ones = b.float(Type::F32.with_lanes(4), 1.0);
    b.store(Access::new(DType::F32, b.param(0), 0).masked(Some(mask)), ones);
    let text = legalised_text(b);
    assert_eq!((text.matches("store").count(), text.matches("if").count()), (2, 0), "{text}");
}

#[test]
fn dead_code_goes() {
    let mut b = Builder::new("sum", &[Type::I64], Some(Type::I64));
    let zero = b.index(0);
    let count = b.param(0);
    let unused = b.stack(64);
    b.for_each(zero, count, &[], |b, _, _| {
        b.load(Access::new(DType::F32, unused, 0), 1);
        Vec::new()
    });
    let sums = b.for_each(zero, count, &[count, zero], |b, index, sums| {
        let is_early = b.compare_imm(Cond::Lt, index, 5);
        b.if_else(is_early, |b| vec![b.mul(sums[0], index), b.add(sums[1], index)], |_| sums.to_vec())
    });
    b.push(Stmt::Return(Some(sums[1])));
    let expected = "\
fn sum(v0: i64) -> i64 {
  v1: i64 = for v2 in 0..v0 carry(v3: i64 = 0) {
    v4: bool = lt v2, 5
    v5: i64 = add v3, v2
    v6: i64 = if v4 {
      yield v5
    } else {
      yield v3
    }
    yield v6
  }
  return v1
}
";
    assert_eq!(legalised_text(b), expected);
}
