//! The wide back end must choose the instructions that kernels are designed around.

use iced_x86::{Decoder, Instruction, Mnemonic, Register};
use olc_ir::DType;
use olc_ir::kernel::{
    Access, Binary, Builder, ByteOp, Cond, Elem, Function, Op, Saturate, TASK_PARAMS, Type, Value,
};
use olc_targets::{Platform, Target, assembly, machine_code};

use crate::program_of;
use crate::random::Generator;

fn compile(function: Function, target: &Target) -> (Vec<Instruction>, String) {
    // Other systems have other prologues.
    let target = &Target::on(Platform::named("x86_64-unknown-linux-gnu").unwrap(), target.name()).unwrap();
    let program = program_of(function, target.machine());
    let code = machine_code(program.functions.values().next().unwrap(), target).unwrap();
    (
        Decoder::new(64, &code, 0).into_iter().collect(),
        assembly(&program, std::slice::from_ref(target)).unwrap(),
    )
}

/// The loops that hold no other jump.
fn innermost_loops(code: &[Instruction]) -> Vec<&[Instruction]> {
    let stretches = code.split_inclusive(|instruction| instruction.near_branch_target() != 0);
    let loops = stretches.filter_map(|stretch| {
        let header = stretch.last()?.near_branch_target();
        Some(&stretch[stretch.iter().position(|instruction| header != 0 && instruction.ip() == header)?..])
    });
    loops.collect()
}

#[derive(Clone, Copy, Debug)]
struct Tile {
    rows: usize,
    vectors: usize,
    lanes: u8,
    /// How many loops and conditions the accumulators pass through around the innermost loop.
    nesting: usize,
    /// How many vectors the epilogue keeps at once, beside the accumulators.
    epilogue: usize,
}

impl Tile {
    /// A task with a product of `rows` by `vectors`, in two passes, and an epilogue.
    fn kernel(self) -> Function {
        let mut b = Builder::new("tile", &TASK_PARAMS, None);
        let field = |field| match field {
            3..=6 => b.load(Access::new(DType::I64, b.param(0), 8 * field), 1),
            _ => b.load_pointer(b.param(0), 8 * field),
        };
        let fields: Vec<_> = (0..8).map(field).collect();
        let zero = b.index(0);
        let width = 4 * i32::from(self.lanes);
        b.for_each(zero, fields[3], &[], |b, block, _| {
            let offset = b.mul(block, fields[4]);
            let [left, output] = [fields[0], fields[2]].map(|base| b.offset(base, offset));
            let mut sums = vec![b.float(Type::F32.with_lanes(self.lanes), 0.0); self.rows * self.vectors];
            for depth in [fields[5], fields[6]] {
                sums = self.accumulate(b, [left, fields[1]], depth, &sums, self.nesting);
            }
            let load = |i| b.load(Access::new(DType::F32, fields[7], i as i32 * width), self.lanes);
            let terms: Vec<_> = (0..self.epilogue).map(load).collect();
            for (position, sum) in (0..).zip(sums) {
                let result = terms.iter().fold(sum, |result, &term| b.fma(result, sum, term));
                b.store(Access::new(DType::F32, output, position * width), result);
            }
            Vec::new()
        });
        b.finish()
    }

    fn accumulate(
        self,
        b: &mut Builder,
        from: [Value; 2],
        depth: Value,
        sums: &[Value],
        nesting: usize,
    ) -> Vec<Value> {
        let zero = b.index(0);
        let width = 4 * i32::from(self.lanes);
        b.for_each(zero, depth, sums, |b, k, sums| {
            let steps =
                [4, i64::from(width) * self.vectors as i64].map(|step| b.binary_imm(Binary::Mul, k, step));
            let [left, right] = [0, 1].map(|side| b.offset(from[side], steps[side]));
            if nesting > 0 {
                let inside = b.compare(Cond::Ne, left, right);
                let inner = |b: &mut Builder| self.accumulate(b, [left, right], depth, sums, nesting - 1);
                return b.if_else(inside, inner, |_| sums.to_vec());
            }
            let load = |i| b.load(Access::new(DType::F32, right, i as i32 * width), self.lanes);
            let columns: Vec<_> = (0..self.vectors).map(load).collect();
            let mut next = Vec::new();
            for (row, sums) in (0..).zip(sums.chunks(self.vectors)) {
                let element = Op::LoadSplat(Access::new(DType::F32, left, 1024 * row));
                let element = b.op(element, Type::F32.with_lanes(self.lanes));
                next.extend(sums.iter().zip(&columns).map(|(&sum, &column)| b.fma(element, column, sum)));
            }
            next
        })
    }
}

#[test]
fn register_tiles_have_clean_inner_loops() {
    let shapes = [("avx2", 6, 2, 8), ("avx2", 4, 3, 8), ("avx512", 6, 4, 16), ("avx512", 14, 2, 16)];
    let shapes = shapes.into_iter().chain([("avx512", 9, 3, 16), ("avx512", 28, 1, 16), ("avx512", 6, 4, 8)]);
    let mut faults = Vec::new();
    for (cpu, rows, vectors, lanes) in shapes {
        for (nesting, epilogue) in [(0, 0), (0, 2), (0, 12), (2, 0), (2, 2), (2, 12)] {
            let tile = Tile { rows, vectors, lanes, nesting, epilogue };
            let (code, listing) = compile(tile.kernel(), &Target::named(cpu).unwrap());
            let loops = innermost_loops(&code);
            // A load for each vector and row, then the step of `right`, and the count, test and jump.
            let broadcasts = if vectors == 1 { 0 } else { rows };
            let budget = rows * vectors + vectors + broadcasts + 5;
            let is_clean = |body: &&[Instruction]| {
                let wastes =
                    |i: &Instruction| i.mnemonic() == Mnemonic::Vmovaps || i.memory_base() == Register::RSP;
                body[0].ip().is_multiple_of(32) && body.len() <= budget && !body.iter().any(wastes)
            };
            if loops.len() != 2 || !loops.iter().all(is_clean) {
                faults.push(format!("FAULT {cpu} {tile:?}\n{listing}"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// The mnemonics between the prologue and the epilogue of a function of a pointer and a number. `body` is given
/// the widest vector of `elem`.
fn mnemonics_of(cpu: &str, elem: Elem, body: impl FnOnce(&mut Builder, Type)) -> Vec<Mnemonic> {
    let target = Target::named(cpu).unwrap();
    let mut b = Builder::new("f", &[Type::PTR, Type::I64], None);
    body(&mut b, Type { elem, lanes: target.machine().lanes(elem.dtype().bytes()) as u8 });
    let (code, _) = compile(b.finish(), &target);
    code[3..code.len() - 3].iter().map(Instruction::mnemonic).collect()
}

/// Those of a function that maps two vectors of `elem` in memory.
fn mapping(cpu: &str, elem: Elem, map: impl FnOnce(&mut Builder, [Value; 2]) -> Value) -> Vec<Mnemonic> {
    mnemonics_of(cpu, elem, |b, ty| {
        let inputs = [0, 64].map(|offset| b.op(Op::Load(Access::new(elem.dtype(), b.param(0), offset)), ty));
        let result = map(b, inputs);
        b.store(Access::new(b.ty(result).elem.dtype(), b.param(0), 0), result);
    })
}

#[test]
fn constants_and_single_loads_fold_into_their_users() {
    use Mnemonic::{Vaddps, Vbroadcastss, Vfmadd213ps, Vfmadd231ps, Vmovups};
    for cpu in ["avx2", "avx512"] {
        let code = mapping(cpu, Elem::F32, |b, [x, y]| {
            let [c0, c1, c2] = [2.0, 3.0, 4.0].map(|coefficient| b.float(b.ty(x), coefficient));
            let linear = b.fma(c0, x, c1);
            let quadratic = b.fma(linear, x, c2);
            b.add(y, quadratic)
        });
        assert_eq!(code, [Vmovups, Vbroadcastss, Vfmadd231ps, Vfmadd213ps, Vaddps, Vmovups], "{cpu}");
    }
}

#[test]
fn a_loop_keeps_as_many_constants_in_registers_as_fit() {
    for (cpu, terms, fit) in
        [("avx2", 8, true), ("avx2", 24, false), ("avx512", 24, true), ("avx512", 40, false)]
    {
        let target = Target::named(cpu).unwrap();
        let mut b = Builder::new("polynomial", &[Type::I64; 2], None);
        let (at, open) = b.begin_for(b.param(0), b.param(1), 64, &[]);
        let place = Access::new(DType::F32, b.int_to_pointer(at), 0);
        let x = b.load(place, target.machine().lanes(4) as u8);
        let y = (1..=terms).fold(x, |sum, term| {
            let coefficient = b.float(b.ty(x), f64::from(term as u8));
            b.fma(sum, x, coefficient)
        });
        b.store(place, y);
        b.end_for(open, Vec::new());
        let (code, listing) = compile(b.finish(), &target);
        let based_on = |base| innermost_loops(&code)[0].iter().filter(|i| i.memory_base() == base).count();
        let registers = usize::from(target.machine().vector_registers);
        let in_memory = if fit { 0..=0 } else { terms - registers..=terms - registers + 3 };
        assert!(in_memory.contains(&based_on(Register::RIP)), "{listing}");
        assert_eq!(based_on(Register::RSP), 0, "{listing}");
    }
}

#[test]
fn the_shuffles_of_a_transpose_take_one_instruction() {
    use Mnemonic::{Vblendps, Vmovups, Vperm2f128, Vshuff32x4, Vshufps, Vunpckhps, Vunpcklps};
    let cases: [(&str, &[u8], Mnemonic); 9] = [
        ("avx2", &[0, 8, 1, 9, 4, 12, 5, 13], Vunpcklps),
        ("avx2", &[10, 2, 11, 3, 14, 6, 15, 7], Vunpckhps),
        ("avx2", &[2, 3, 10, 11, 6, 7, 14, 15], Vshufps),
        ("avx2", &[0, 1, 8, 9, 4, 5, 12, 13], Vshufps),
        ("avx2", &[9, 11, 0, 2, 13, 15, 4, 6], Vshufps),
        ("avx512", &[2, 3, 18, 19, 6, 7, 22, 23, 10, 11, 26, 27, 14, 15, 30, 31], Vshufps),
        ("avx2", &[4, 5, 6, 7, 12, 13, 14, 15], Vperm2f128),
        ("avx2", &[0, 9, 2, 3, 12, 5, 6, 15], Vblendps),
        ("avx512", &[0, 1, 2, 3, 8, 9, 10, 11, 16, 17, 18, 19, 24, 25, 26, 27], Vshuff32x4),
    ];
    for (cpu, lanes, expected) in cases {
        let code = mapping(cpu, Elem::F32, |b, [x, y]| b.shuffle(x, y, lanes.iter().copied()));
        assert_eq!(code, [Vmovups, Vmovups, expected, Vmovups], "{lanes:?}");
    }
}

#[test]
fn a_comparison_feeds_a_selection_through_the_flags() {
    let code = mapping("avx512", Elem::F32, |b, [x, _]| {
        let first = b.param(1);
        let second = b.binary_imm(Binary::Div, b.param(1), 7);
        let cond = b.compare_imm(Cond::Lt, second, 100);
        let chosen = b.select(cond, first, second);
        let chosen = b.convert(chosen, Elem::F32);
        b.splat(chosen, b.ty(x).lanes)
    });
    assert!(code.windows(2).any(|pair| pair == [Mnemonic::Cmp, Mnemonic::Cmovl]), "{code:?}");
    assert!(!code.contains(&Mnemonic::Setl) && !code.contains(&Mnemonic::Idiv), "{code:?}");
}

#[test]
fn narrow_arithmetic_takes_one_instruction_that_reads_memory() {
    use Mnemonic::{Vmovups, Vpaddusb, Vpavgb, Vpmaxub, Vpminsw, Vpmulhrsw, Vpmulhuw, Vpmullw, Vpsubsw};
    let cases = [
        (Elem::I8, Binary::UAddSat, Vpaddusb),
        (Elem::I8, Binary::UAverage, Vpavgb),
        (Elem::I8, Binary::UMax, Vpmaxub),
        (Elem::I16, Binary::Min, Vpminsw),
        (Elem::I16, Binary::SubSat, Vpsubsw),
        (Elem::I16, Binary::Mul, Vpmullw),
        (Elem::I16, Binary::UMulHigh, Vpmulhuw),
        (Elem::I16, Binary::MulHighRound, Vpmulhrsw),
    ];
    for cpu in ["avx2", "avx512"] {
        for (elem, op, expected) in cases {
            assert_eq!(mapping(cpu, elem, |b, [x, y]| b.binary(op, x, y)), [Vmovups, expected, Vmovups]);
            assert_eq!(mapping(cpu, elem, |b, [x, _]| b.binary_imm(op, x, 3)), [Vmovups, expected, Vmovups]);
        }
    }
}

#[test]
fn lanes_change_width_in_few_instructions() {
    use Mnemonic::{Vmovups, Vpackuswb, Vpermq, Vpmovsxwd, Vpmovzxbw};
    let narrowed = mapping("avx2", Elem::I16, |b, [x, y]| b.narrow(Saturate::Unsigned, x, y));
    assert_eq!(narrowed, [Vmovups, Vpackuswb, Vpermq, Vmovups]);
    for cpu in ["avx2", "avx512"] {
        assert_eq!(mapping(cpu, Elem::I8, |b, [x, _]| b.widen(x, true, false)), [Vpmovzxbw, Vmovups]);
        assert_eq!(mapping(cpu, Elem::I16, |b, [x, _]| b.widen(x, false, true)), [Vpmovsxwd, Vmovups]);
    }
}

#[test]
fn a_vector_is_divided_by_a_constant_with_a_multiplication() {
    use Mnemonic::{Vmovups, Vpmuldq, Vpmulhuw, Vpsrlw};
    let code = mapping("avx2", Elem::I16, |b, [x, _]| b.binary_imm(Binary::UDiv, x, 255));
    assert_eq!(code, [Vmovups, Vpmulhuw, Vpsrlw, Vmovups]);
    let code = mapping("avx2", Elem::I32, |b, [x, _]| b.binary_imm(Binary::Div, x, 255));
    assert!(code.contains(&Vpmuldq) && code.len() <= 12, "{code:?}");
}

#[test]
fn shuffles_of_narrow_lanes_within_blocks_take_one_instruction() {
    use Mnemonic::{Vmovups, Vpalignr, Vpblendw, Vpshufb, Vpunpckhwd, Vpunpcklbw};
    type Pick = fn(u8) -> u8;
    let cases: [(Elem, Pick, Mnemonic); 5] = [
        (Elem::I8, |lane| lane / 16 * 16 + lane % 16 / 2 + lane % 2 * 32, Vpunpcklbw),
        (Elem::I16, |lane| lane / 8 * 8 + 4 + lane % 8 / 2 + lane % 2 * 16, Vpunpckhwd),
        (Elem::I8, |lane| if lane % 16 < 13 { lane + 3 } else { lane + 19 }, Vpalignr),
        (Elem::I16, |lane| lane + lane % 2 * 16, Vpblendw),
        (Elem::I8, |lane| lane / 16 * 16 + lane * 3 % 16, Vpshufb),
    ];
    for (elem, pick, expected) in cases {
        let mut code = mapping("avx2", elem, |b, [x, y]| b.shuffle(x, y, (0..b.ty(x).lanes).map(pick)));
        code.retain(|&mnemonic| mnemonic != Vmovups);
        assert_eq!(code, [expected]);
    }
}

#[test]
fn blocks_go_straight_between_memory_and_their_places() {
    use Mnemonic::{
        Vbroadcasti128, Vextractf128, Vextracti32x4, Vextracti128, Vextractps, Vinserti32x4, Vinserti128,
        Vmovlps, Vmovq, Vmovups, Vpshufb,
    };
    // The bytes of each block and the distance to the next, for a load and a store.
    let copy = |cpu, [from, to]: [(u8, i32); 2]| {
        mnemonics_of(cpu, Elem::I8, |b, ty| {
            let [sources, targets] = [from.1, to.1].map(|step| {
                let place = |block| Access::new(DType::U8, b.param(0), block * step);
                (0..i32::from(ty.lanes) / 16).map(place).collect::<Vec<_>>()
            });
            let loaded = b.load_blocks(&sources, from.0, ty);
            let picks = b.lanes(ty, (0..ty.lanes).map(|lane| u64::from(lane) * 3 % 16));
            let found = b.bytes(ByteOp::LookUp, loaded, picks);
            b.store_blocks(&targets, to.0, found);
        })
    };
    const WHOLE: (u8, i32) = (16, 16);
    assert_eq!(copy("avx2", [WHOLE; 2]), [Vmovups, Vpshufb, Vmovups]);
    assert_eq!(copy("avx2", [(16, 0), WHOLE]), [Vbroadcasti128, Vpshufb, Vmovups]);
    assert_eq!(copy("avx2", [(16, 48); 2]), [Vmovups, Vinserti128, Vpshufb, Vmovups, Vextracti128]);
    let partial =
        [Vmovq, Vmovq, Vinserti128, Vpshufb, Vmovlps, Vextractps, Vextractf128, Vmovlps, Vextractps];
    assert_eq!(copy("avx2", [(8, 8), (12, 12)]), partial);
    let apart = [&[Vmovups][..], &[Vinserti32x4; 3], &[Vpshufb, Vmovups], &[Vextracti32x4; 3]].concat();
    assert_eq!(copy("avx512", [(16, 48); 2]), apart);
}

#[test]
fn the_tail_of_a_row_of_bytes_is_short() {
    use Mnemonic::{Bzhi, Kmovq, Mov, Vmovdqu8};
    let copy = |cpu| {
        mnemonics_of(cpu, Elem::I8, |b, ty| {
            let mask = b.op(Op::FirstLanes(b.param(1)), ty.of(Elem::Bool));
            let [from, to] =
                [0, 64].map(|offset| Access::new(DType::U8, b.param(0), offset).masked(Some(mask)));
            let bytes = b.op(Op::Load(from), ty);
            b.store(to, bytes);
        })
    };
    assert_eq!(copy("avx512"), [Mov, Bzhi, Kmovq, Vmovdqu8, Vmovdqu8]);
    // A test and a move for each bit of the count, on the way in and on the way out.
    let code = copy("avx2");
    assert!(code.len() <= 2 * 5 * 11, "{code:?}");
}

#[test]
fn a_spill_keeps_every_lane_of_the_widest_mask() {
    for (bits, expected) in [(256, Mnemonic::Kmovd), (512, Mnemonic::Kmovq)] {
        let target = Target::named("avx512").unwrap();
        let mut generator = Generator::new(0, target.machine(), bits, 0);
        generator.crowd_of_masks();
        let (code, listing) = compile(generator.finish().0, &target);
        let moves_mask = |i: &&Instruction| i.op0_register().is_k() || i.op1_register().is_k();
        let spills: Vec<_> =
            code.iter().filter(|i| i.memory_base() == Register::RSP).filter(moves_mask).collect();
        assert!(!spills.is_empty() && spills.iter().all(|spill| spill.mnemonic() == expected), "{listing}");
    }
}
