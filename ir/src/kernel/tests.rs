//! Tests of the verifier's messages, the builder, the printer and the interpreter.

use super::*;
use crate::{DType, Machine};

fn program_of(functions: impl IntoIterator<Item = Builder>) -> Program {
    Program { functions: functions.into_iter().map(Builder::finish).collect(), ..Default::default() }
}

/// The complaint about a function of an `i64` and a pointer. `body` is given the first.
fn complaint(body: impl FnOnce(&mut Builder, Value)) -> String {
    let mut b = Builder::new("f", &[Type::I64, Type::PTR], None);
    let param = b.param(0);
    body(&mut b, param);
    verify(&program_of([b])).expect_err("the function is invalid")
}

#[test]
fn the_verifier_quotes_the_statement_at_fault() {
    let mixed = complaint(|b, x| {
        let one = b.int(Type::I32, 1);
        b.add(x, one);
    });
    assert_eq!(mixed, "in f, at `v2: i64 = add v0, 1_i32`: expected i64, found i32");

    let escaped = complaint(|b, x| {
        let (index, open) = b.begin_for(x, x, 1, &[]);
        b.end_for(open, Vec::new());
        b.store(Access::new(DType::I64, b.param(1), -8), index);
    });
    let expected = "in f, at `store.i64 [v1 - 8] <- v2`: a value is used outside the block that defines it";
    assert_eq!(escaped, expected);
}

#[test]
fn the_verifier_enforces_each_kind_of_rule() {
    fn vector(b: &mut Builder, format: DType, lanes: u8) -> Value {
        b.load(Access::new(format, b.param(1), 0), lanes)
    }
    type Body = fn(&mut Builder, Value);
    let cases: [(&str, Body); 7] = [
        ("f32x4 is not a vector of 256 bits", |b, _| _ = [4, 8].map(|lanes| vector(b, DType::F32, lanes))),
        ("not defined on i64x2", |b, _| {
            let pair = vector(b, DType::I64, 2);
            b.add(pair, pair);
        }),
        ("only vectors are masked", |b, x| {
            let mask = b.compare(Cond::Eq, x, x);
            b.load(Access::new(DType::F32, b.param(1), 0).masked(Some(mask)), 1);
        }),
        ("the count must be less than the lane's width", |b, x| _ = b.binary_imm(Binary::Shl, x, 64)),
        ("a return must end its block", |b, _| (0..2).for_each(|_| b.push(Stmt::Return(None)))),
        ("in a yield, expected 1 values, found 0", |b, x| _ = b.for_each(x, x, &[x], |_, _, _| Vec::new())),
        ("a task takes a ptr and two i64, and returns nothing", |b, x| {
            b.push(Stmt::Parallel { executor: x, tasks: x, task: FuncId(0), closure: x });
        }),
    ];
    for (expected, body) in cases {
        let found = complaint(body);
        assert!(found.ends_with(expected), "{found}");
    }
}

#[test]
fn the_verifier_keeps_pointers_and_integers_apart() {
    type Body = fn(&mut Builder, Value, Value);
    const WANTS_POINTER: &str = "expected ptr, found i64";
    const WANTS_INTEGER: &str = "expected i64, found ptr";
    let cases: [(&str, Body); 14] = [
        (WANTS_POINTER, |b, x, _| _ = b.load(Access::new(DType::F32, x, 0), 1)),
        (WANTS_POINTER, |b, x, _| b.push(Stmt::Prefetch { address: x, offset: 0, level: CacheLevel::L1 })),
        (WANTS_POINTER, |b, x, _| _ = b.offset(x, x)),
        (WANTS_POINTER, |b, x, p| b.store_pointer(p, 0, x)),
        (WANTS_POINTER, |b, x, p| b.push(Stmt::Callback { address: p, args: [x, x, p] })),
        (WANTS_POINTER, |b, x, _| _ = b.pointer_to_int(x)),
        (WANTS_INTEGER, |b, _, p| _ = b.int_to_pointer(p)),
        (WANTS_INTEGER, |b, _, p| _ = b.offset(p, p)),
        (WANTS_INTEGER, |b, _, p| b.store(Access::new(DType::U64, p, 0), p)),
        ("not defined on ptr", |b, _, p| _ = b.add(p, p)),
        ("cannot give i64 from these operands", |b, _, p| _ = b.convert(p, Elem::I64)),
        ("cannot give bool from these operands", |b, _, p| _ = b.compare(Cond::ULt, p, p)),
        ("cannot give ptr from these operands", |b, _, _| _ = b.op(Op::Const(4096), Type::PTR)),
        ("there are no vectors of pointers", |b, _, p| _ = b.splat(p, 2)),
    ];
    for (expected, body) in cases {
        let found = complaint(|b, x| body(b, x, b.param(1)));
        assert!(found.ends_with(expected), "{found}");
    }
}

#[test]
fn the_verifier_limits_narrow_lanes_and_blocks() {
    const BYTES: Type = Type { elem: Elem::I8, lanes: 64 };
    type Body = fn(&mut Builder, Value, Access);
    let cases: [(&str, Body); 10] = [
        ("there are no scalars of i8", |b, _, _| _ = b.int(BYTES.with_lanes(1), 0)),
        ("the lanes of i8x64 cannot hold u16", |b, x, at| b.store(Access { format: DType::U16, ..at }, x)),
        ("not defined on i8x64", |b, x, _| _ = b.binary(Binary::MulHigh, x, x)),
        ("not defined on i32x16", |b, x, _| {
            let words = b.reinterpret(x, Elem::I32);
            b.binary(Binary::AddSat, words, words);
        }),
        ("cannot give i8x64 from these operands", |b, x, _| {
            _ = b.op(Op::Narrow(Saturate::Signed, x, x), BYTES)
        }),
        ("cannot give i8x64 from these operands", |b, _, _| _ = b.op(Op::Const(256), BYTES)),
        ("cannot give i32 from these operands", |b, x, _| {
            let mask = b.compare(Cond::Eq, x, x);
            b.op(Op::MaskBits(mask), Type::I32);
        }),
        ("each block of i8x64 needs one place", |b, x, at| b.store_blocks(&[at; 2], 16, x)),
        ("must be one of [4, 8, 16]", |b, _, at| _ = b.load_blocks(&[at; 4], 12, BYTES)),
        ("boolx64 has no blocks", |b, _, at| _ = b.load_blocks(&[at; 4], 16, BYTES.of(Elem::Bool))),
    ];
    for (expected, body) in cases {
        let found = complaint(|b, _| {
            let at = Access::new(DType::U8, b.param(1), 0);
            let bytes = b.op(Op::Load(at), BYTES);
            body(b, bytes, at);
        });
        assert!(found.ends_with(expected), "{found}");
    }
}

#[test]
fn the_builder_folds_narrow_constants() {
    let mut b = Builder::new("f", &[], None);
    let ty = Type { elem: Elem::I8, lanes: 16 };
    let wide = b.int(Type::I32, 0x1fe);
    let bytes = b.op(Op::Splat(wide), ty);
    let folded = [
        (bytes, -2),
        (b.extract(bytes, 3), 0xfe),
        (b.binary_imm(Binary::Add, bytes, -127), 127),
        (b.binary_imm(Binary::UMax, bytes, 5), -2),
        (b.compare_imm(Cond::ULt, bytes, 5), 0),
        (b.widen(bytes, true, true), -2),
        (b.widen(bytes, true, false), 0xfe),
        (b.reinterpret(bytes, Elem::I16), -0x102),
    ];
    assert_eq!(folded.map(|(value, _)| b.as_int(value)), folded.map(|(_, expected)| Some(expected)));
    let ramp = b.lanes(ty, (-8..8).map(|lane: i64| lane as u64));
    let words = b.reinterpret(ramp, Elem::I32);
    assert_eq!(b.as_lanes(words), Some(vec![0xfbfa_f9f8, 0xfffe_fdfc, 0x0302_0100, 0x0706_0504]));
}

#[test]
fn equal_loads_of_blocks_are_shared_until_loads_are_forgotten() {
    let mut b = Builder::new("f", &[Type::PTR], None);
    let load = |b: &mut Builder, format| {
        b.load_blocks(&[Access::new(format, b.param(0), 4)], 8, Type::F32.with_lanes(4))
    };
    let first = load(&mut b, DType::U8);
    assert_eq!(load(&mut b, DType::F32), first);
    b.forget_loads();
    assert_ne!(load(&mut b, DType::U8), first);
}

#[test]
fn narrow_arithmetic_gives_these_numbers() {
    const X: [i16; 8] = [i16::MAX, i16::MIN, -1, 300, -300, 0x4000, 3, 0];
    const Y: [i16; 8] = [1, -1, -1, -400, 200, 0x4001, 0x4000, 1];
    let cases = [
        ("add_sat", [i16::MAX, i16::MIN, -2, -100, -100, i16::MAX, 0x4003, 1]),
        ("sub_sat", [32766, -32767, 0, 700, -500, -1, -16381, -1]),
        ("uadd_sat", [i16::MIN, -1, -1, -100, -100, -32767, 0x4003, 1]),
        ("usub_sat", [32766, 0, 0, 0, -500, 0, 0, 0]),
        ("uaverage", [0x4000, -0x4000, -1, 32718, 32718, 0x4001, 0x2002, 1]),
        ("umin", [1, i16::MIN, -1, 300, 200, 0x4000, 3, 0]),
        ("mul_high", [0, 0, 0, -2, -1, 0x1000, 0, 0]),
        ("umul_high", [0, i16::MAX, -2, 298, 199, 0x1000, 0, 0]),
        ("mul_high_round", [1, 1, 0, -4, -2, 0x2001, 2, 0]),
    ];
    let run = |ty: &str, name: &str| {
        let text = format!(
            "fn f(v0: ptr) vectors 128 {{\n v1: i16x8 = {X:?}\n v2: i16x8 = {Y:?}\n v3: {ty} = {name} v1, v2\n \
             store_blocks [v0] bytes 16 <- v3\n}}\n"
        );
        let program = Program::parse(&text).unwrap();
        assert_eq!(verify(&program), Ok(()));
        let mut output = [0u8; 16];
        // SAFETY: the function writes 16 bytes at its argument.
        unsafe { interpret(&program, std::ptr::null(), FuncId(0), &[output.as_mut_ptr() as i64]) };
        output
    };
    for (name, expected) in cases {
        assert_eq!(run("i16x8", name), expected.map(i16::to_le_bytes).as_flattened(), "{name}");
    }
    assert_eq!(run("i8x16", "narrow.unsigned"), [255, 0, 0, 255, 0, 255, 3, 0, 1, 0, 0, 0, 200, 255, 255, 1]);
    let signed = [127, -128, -1, 127, -128, 127, 3, 0, 1, -1, -1, -128, 127, 127, 127, 1];
    assert_eq!(run("i8x16", "narrow.signed").map(u8::cast_signed), signed);
}

#[test]
fn what_a_machine_lacks_is_not_legal() {
    let mut b = Builder::new("f", &[], None);
    let weights = b.op(Op::WeightsAddress, Type::PTR);
    let x = b.load(Access::new(DType::F32, weights, 0), 8);
    b.fma(x, x, x);
    let function = b.finish();
    let able = Machine { vector_bits: 256, fma: true, ..Machine::BASELINE };
    assert_eq!(verify_legal(&function, &able), Ok(()));
    for (machine, expected) in [
        (Machine::BASELINE, "no vectors of 256 bits"),
        (Machine { calls: false, ..able.clone() }, "address weights` is not legal"),
        (Machine { fma: false, ..able }, "fma v1, v1, v1` is not legal"),
    ] {
        let found = verify_legal(&function, &machine).unwrap_err();
        assert!(found.contains(expected), "{found}");
    }
}

#[test]
fn tasks_calls_and_loops_run() {
    // Writes the Fibonacci number of its index, with carried values that change places.
    let mut task = Builder::new("task", &TASK_PARAMS, None);
    let zero = task.index(0);
    let one = task.index(1);
    let index = task.param(1);
    let pair = task.for_each(zero, index, &[one, zero], |b, _, pair| vec![b.add(pair[0], pair[1]), pair[0]]);
    let address = task.offset(task.param(0), index);
    let number = task.convert(pair[1], Elem::I32);
    task.store(Access::new(DType::U8, address, 0), number);

    // Returns the first signed byte that is negative.
    let mut find = Builder::new("find", &[Type::PTR], Some(Type::I32));
    let open = find.begin_repeat(&[find.param(0)]);
    let byte = find.load(Access::new(DType::I8, open.params[0], 0), 1);
    let is_negative = find.compare_imm(Cond::Lt, byte, 0);
    find.when(is_negative, |b| b.push(Stmt::Return(Some(byte))));
    let next = find.offset_imm(open.params[0], 1);
    let always = find.int(Type::BOOL, 1);
    find.end_repeat(open, vec![next], always);
    let none = find.int(Type::I32, 0);
    find.push(Stmt::Return(Some(none)));

    let mut main = Builder::new("main", &[Type::PTR], Some(Type::I32));
    let closure = main.stack(16);
    let tasks = main.index(16);
    let found = main.fresh(Type::I32);
    main.push(Stmt::Parallel { executor: main.param(0), tasks, task: FuncId(0), closure });
    main.push(Stmt::Call { callee: FuncId(1), args: vec![closure], result: Some(found) });
    main.push(Stmt::Return(Some(found)));

    let program = program_of([task, find, main]);
    assert_eq!(verify(&program), Ok(()));
    let main_text = "\
fn main(v0: ptr) -> i32 {
  stack0 = [16 bytes]
  v1: ptr = address stack0
  parallel task(v1) times 16 on v0
  v2: i32 = call find(v1)
  return v2
}
";
    assert!(program.to_string().ends_with(main_text), "{program}");
    // SAFETY: the program touches only its stack slot, in which the search ends at 144.
    assert_eq!(unsafe { interpret(&program, std::ptr::null(), FuncId(2), &[1]) }, Some(144 - 256));
}
