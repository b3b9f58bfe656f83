//! Tests of the verifier's messages, the printer and the interpreter's control flow.

use super::*;

fn program_of(functions: impl IntoIterator<Item = Builder>) -> Program {
    Program { functions: functions.into_iter().map(Builder::finish).collect(), ..Default::default() }
}

/// The complaint about a function of one `i64`.
fn complaint(body: impl FnOnce(&mut Builder, Value)) -> String {
    let mut b = Builder::new("f", &[Type::I64], None);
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
    assert_eq!(mixed, "in f, at `v1: i64 = add v0, 1`: expected i64, found i32");

    let escaped = complaint(|b, x| {
        let (index, open) = b.begin_for(x, x, 1, &[]);
        b.end_for(open, Vec::new());
        b.store(Access::new(DType::I64, x, -8), index);
    });
    let expected = "in f, at `store.i64 [v0 - 8] <- v1`: a value is used outside the block that defines it";
    assert_eq!(escaped, expected);
}

#[test]
fn the_verifier_enforces_each_kind_of_rule() {
    fn vector(b: &mut Builder, x: Value, format: DType, lanes: u8) -> Value {
        b.load(Access::new(format, x, 0), lanes)
    }
    type Body = fn(&mut Builder, Value);
    let cases: [(&str, Body); 8] = [
        ("f32x4 is not a vector of 256 bits", |b, x| _ = [4, 8].map(|lanes| vector(b, x, DType::F32, lanes))),
        ("not defined on i64x2", |b, x| {
            let pair = vector(b, x, DType::I64, 2);
            b.add(pair, pair);
        }),
        ("a wide function cannot refer to anything outside itself", |b, x| {
            vector(b, x, DType::F32, 8);
            b.op(Op::WeightsAddress, Type::I64);
        }),
        ("only vectors are masked", |b, x| {
            let mask = b.compare(Cond::Eq, x, x);
            b.load(Access::new(DType::F32, x, 0).masked(Some(mask)), 1);
        }),
        ("the count must be less than the lane's width", |b, x| _ = b.binary_imm(Binary::Shl, x, 64)),
        ("a return must end its block", |b, _| (0..2).for_each(|_| b.push(Stmt::Return(None)))),
        ("in a yield, expected 1 values, found 0", |b, x| _ = b.for_each(x, x, &[x], |_, _, _| Vec::new())),
        ("a task takes three i64 and returns nothing", |b, x| {
            b.push(Stmt::Parallel { executor: x, tasks: x, task: FuncId(0), closure: x });
        }),
    ];
    for (expected, body) in cases {
        let found = complaint(body);
        assert!(found.ends_with(expected), "{found}");
    }
}

#[test]
fn tasks_calls_and_loops_run() {
    // Writes the Fibonacci number of its index, with carried values that change places.
    let mut task = Builder::new("task", &[Type::I64; 3], None);
    let (zero, one, index) = (task.index(0), task.index(1), task.param(1));
    let pair = task.for_each(zero, index, &[one, zero], |b, _, pair| vec![b.add(pair[0], pair[1]), pair[0]]);
    let (address, number) = (task.add(task.param(0), index), task.convert(pair[1], Elem::I32));
    task.store(Access::new(DType::U8, address, 0), number);

    // Returns the first signed byte that is negative.
    let mut find = Builder::new("find", &[Type::I64], Some(Type::I32));
    let open = find.begin_repeat(&[find.param(0)]);
    let byte = find.load(Access::new(DType::I8, open.params[0], 0), 1);
    let is_negative = find.compare_imm(Cond::Lt, byte, 0);
    find.when(is_negative, |b| b.push(Stmt::Return(Some(byte))));
    let (next, always) = (find.binary_imm(Binary::Add, open.params[0], 1), find.int(Type::BOOL, 1));
    find.end_repeat(open, vec![next], always);
    let none = find.int(Type::I32, 0);
    find.push(Stmt::Return(Some(none)));

    let mut main = Builder::new("main", &[Type::I64], Some(Type::I32));
    let (closure, tasks, found) = (main.stack(16), main.index(16), main.fresh(Type::I32));
    main.push(Stmt::Parallel { executor: main.param(0), tasks, task: FuncId(0), closure });
    main.push(Stmt::Call { callee: FuncId(1), args: vec![closure], result: Some(found) });
    main.push(Stmt::Return(Some(found)));

    let program = program_of([task, find, main]);
    assert_eq!(verify(&program), Ok(()));
    let main_text = "\
fn main(v0: i64) -> i32 {
  stack0 = [16 bytes]
  v1: i64 = address stack0
  parallel task(v1) times 16 on v0
  v2: i32 = call find(v1)
  return v2
}
";
    assert!(program.to_string().ends_with(main_text), "{program}");
    // SAFETY: the program touches only its stack slot, in which the search ends at 144.
    assert_eq!(unsafe { interpret(&program, std::ptr::null(), FuncId(2), &[1]) }, Some(144 - 256));
}
