//! Tests of the verifier's messages, the printer and the interpreter's control flow.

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
