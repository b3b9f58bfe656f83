//! The wide back end must choose the instructions that kernels are designed around.

use iced_x86::{Decoder, Instruction, Mnemonic, Register};
use olc_ir::DType;
use olc_ir::kernel::{Access, Binary, Builder, Cond, Elem, Function, Op, TASK_PARAMS, Type, Value};
use olc_targets::{Target, assembly, machine_code};

use crate::program_of;

fn compile(function: Function, target: &Target) -> (Vec<Instruction>, String) {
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

/// The mnemonics between the prologue and the epilogue of a function that maps vectors in memory.
fn mnemonics(cpu: &str, map: impl FnOnce(&mut Builder, [Value; 2]) -> Value) -> Vec<Mnemonic> {
    let target = Target::named(cpu).unwrap();
    let mut b = Builder::new("map", &[Type::PTR, Type::I64], None);
    let places = [0, 64].map(|offset| Access::new(DType::F32, b.param(0), offset));
    let inputs = places.map(|place| b.load(place, target.machine().lanes(4) as u8));
    let result = map(&mut b, inputs);
    b.store(places[0], result);
    let (code, _) = compile(b.finish(), &target);
    code[3..code.len() - 3].iter().map(Instruction::mnemonic).collect()
}

#[test]
fn constants_and_single_loads_fold_into_their_users() {
    use Mnemonic::{Vaddps, Vbroadcastss, Vfmadd213ps, Vfmadd231ps, Vmovups};
    for cpu in ["avx2", "avx512"] {
        let code = mnemonics(cpu, |b, [x, y]| {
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
    let cases: [(&str, &[u8], Mnemonic); 6] = [
        ("avx2", &[0, 8, 1, 9, 4, 12, 5, 13], Vunpcklps),
        ("avx2", &[10, 2, 11, 3, 14, 6, 15, 7], Vunpckhps),
        ("avx2", &[2, 3, 10, 11, 6, 7, 14, 15], Vshufps),
        ("avx2", &[4, 5, 6, 7, 12, 13, 14, 15], Vperm2f128),
        ("avx2", &[0, 9, 2, 3, 12, 5, 6, 15], Vblendps),
        ("avx512", &[0, 1, 2, 3, 8, 9, 10, 11, 16, 17, 18, 19, 24, 25, 26, 27], Vshuff32x4),
    ];
    for (cpu, lanes, expected) in cases {
        let code = mnemonics(cpu, |b, [x, y]| b.shuffle(x, y, lanes.iter().copied()));
        assert_eq!(code, [Vmovups, Vmovups, expected, Vmovups], "{lanes:?}");
    }
}

#[test]
fn a_comparison_feeds_a_selection_through_the_flags() {
    let code = mnemonics("avx512", |b, [x, _]| {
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
