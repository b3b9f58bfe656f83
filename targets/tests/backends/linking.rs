//! A whole program must give one answer in the JIT, an object, an archive and a shared library.

use std::io;
use std::path::Path;
use std::process::Command;

use olc_ir::DType;
use olc_ir::kernel::{Access, Binary, Builder, Cond, Elem, Function, Libm, Op, Program, Stmt, Type, verify};
use olc_targets::{Error, Image, Jit, Platform, Target, Weights, assembly, clif};

use crate::{object, runnable_targets};

/// Floats that count from 0, padded with zeros to `size` bytes, of which `shortfall` never come.
struct Counting {
    size: usize,
    shortfall: usize,
}

const WEIGHTS: Counting = Counting { size: 70_001, shortfall: 0 };

impl Weights for Counting {
    fn size(&self) -> usize {
        self.size
    }

    fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        (0..64u8).try_for_each(|number| out.write_all(&f32::from(number).to_le_bytes()))?;
        out.write_all(&vec![0; self.size - self.shortfall - 256])
    }
}

/// `run(executor)` sums 2 * weight 19, 3 to the power 4 from libm, 5 from a table, 7 from a
/// function's eighth argument, and the misalignments of the weights and the table.
fn program(target: &Target) -> Program {
    let mut program = Program::default();
    let lanes = target.machine().lanes(4) as u8;
    program.data.push(vec![1]);
    let table = program.data.push(vec![0, 5]);

    let mut b = Builder::new("model_task", &olc_ir::kernel::TASK_PARAMS, None);
    let weights = b.load_pointer(b.param(0), 0);
    let offset = b.binary_imm(Binary::Mul, b.param(1), 64);
    let from = b.offset(weights, offset);
    let to = b.offset(b.param(0), offset);
    let vector = b.load(Access::new(DType::F32, from, 0), lanes);
    let doubled = b.add(vector, vector);
    b.store(Access::new(DType::F32, to, 64), doubled);
    let task = program.functions.push(b.finish());

    let mut b = Builder::new("model_eighth", &[Type::I32; 8], Some(Type::I32));
    let repeated = b.splat(b.param(7), lanes);
    let eighth = b.extract(repeated, lanes - 1);
    b.push(Stmt::Return(Some(eighth)));
    let callee = program.functions.push(b.finish());

    let mut b = Builder::new("model_run", &[Type::PTR], Some(Type::I32));
    if !target.features().is_empty() {
        let missing = b.op(Op::MissingFeature(0), Type::I32);
        let is_missing = b.compare_imm(Cond::Ne, missing, 0);
        b.when(is_missing, |b| b.push(Stmt::Return(Some(missing))));
    }
    let closure = b.stack(192);
    let weights = b.op(Op::WeightsAddress, Type::PTR);
    let tasks = b.index(2);
    b.store_pointer(closure, 0, weights);
    b.push(Stmt::Parallel { executor: b.param(0), tasks, task, closure });
    let doubled = b.load(Access::new(DType::F32, closure, 64 + 4 * 19), 1);
    let power = Op::Libm(Libm::Pow, [3.0, 4.0].map(|x| b.float(Type::F64, x)).into());
    let power = b.op(power, Type::F64);
    let table = b.op(Op::DataAddress(table), Type::PTR);
    let entry = b.load(Access::new(DType::U8, table, 1), 1);
    let args = (0..8).map(|number| b.int(Type::I32, number)).collect();
    let eighth = b.fresh(Type::I32);
    b.push(Stmt::Call { callee, args, result: Some(eighth) });
    let misalignments = [weights, table].map(|pointer| {
        let address = b.pointer_to_int(pointer);
        b.binary_imm(Binary::And, address, 63)
    });
    let sum = [doubled, power, entry].into_iter().chain(misalignments).fold(eighth, |sum, term| {
        let term = b.convert(term, Elem::I32);
        b.add(sum, term)
    });
    b.push(Stmt::Return(Some(sum)));
    program.functions.push(Function { exported: true, ..b.finish() });

    verify(&program).unwrap();
    olc_passes::legalise(&mut program, target.machine());
    program
}

fn image(target: &Target) -> Image {
    Image::new(&program(target), std::slice::from_ref(target), &|_| ()).unwrap()
}

const ANSWER: i32 = 38 + 81 + 5 + 7;

#[test]
fn the_jit_runs_a_program() {
    type Task = extern "C" fn(*mut u8, usize, usize);
    #[repr(C)]
    struct Executor(usize, extern "C" fn(&Executor, usize, Task, *mut u8));
    extern "C" fn in_order(_: &Executor, tasks: usize, task: Task, closure: *mut u8) {
        (0..tasks).for_each(|index| task(closure, index, 0));
    }
    for target in runnable_targets() {
        let jit = Jit::new(&program(&target), &target, &WEIGHTS).unwrap();
        assert_eq!(jit.address("model_task"), None);
        // SAFETY: the function has this signature, and `jit` outlives the call.
        let run: extern "C" fn(&Executor) -> i32 =
            unsafe { std::mem::transmute(jit.address("model_run").unwrap()) };
        assert_eq!(run(&Executor(1, in_order)), ANSWER, "{}", target.name());
    }
}

#[test]
#[cfg(not(target_env = "musl"))]
fn a_backtrace_passes_through_loaded_code() {
    #[repr(C)]
    struct Executor(usize, extern "C" fn(&mut Executor), String);
    extern "C" fn trace(executor: &mut Executor) {
        executor.2 = std::backtrace::Backtrace::force_capture().to_string();
    }
    #[inline(never)]
    fn calls_the_model(jit: &Jit) -> String {
        // SAFETY: the function has this signature, and `jit` outlives the call.
        let run: extern "C" fn(&mut Executor) -> i32 =
            unsafe { std::mem::transmute(jit.address("model_run").unwrap()) };
        let mut executor = Executor(1, trace, String::new());
        run(&mut executor);
        executor.2
    }
    let target = runnable_targets().next().unwrap();
    let backtrace = calls_the_model(&Jit::new(&program(&target), &target, &WEIGHTS).unwrap());
    assert!(backtrace.contains("calls_the_model"), "{backtrace}");
}

#[test]
#[cfg(target_os = "linux")]
fn dropping_loaded_code_unmaps_it() {
    // Far more than other tests can have loaded meanwhile.
    const LOADS: usize = 300;
    let executable_mappings =
        || std::fs::read_to_string("/proc/self/maps").unwrap().matches(" r-xp ").count();
    let target = runnable_targets().next().unwrap();
    let program = program(&target);
    let loaded: Vec<_> = (0..LOADS).map(|_| Jit::new(&program, &target, &Vec::new()).unwrap()).collect();
    assert!(executable_mappings() >= LOADS);
    drop(loaded);
    assert!(executable_mappings() < LOADS);
}

const MAIN: &str = r#"
#include <stddef.h>
typedef struct executor executor;
struct executor { size_t workers; void (*run)(executor *, size_t, void (*)(void *, size_t, size_t), void *); };
static void in_order(executor *self, size_t tasks, void (*task)(void *, size_t, size_t), void *closure) {
  for (size_t index = 0; index < tasks; index++) task(closure, index, 0);
}
int model_run(executor *);
int model_task(void) { return 0; } /* The model's function of this name is private. */
int main(void) {
  executor pool = {1, in_order};
  return model_run(&pool) == model_run(&pool) ? model_run(&pool) : 255;
}
"#;

fn cc(folder: &Path, args: &str) {
    let strict = "-Wl,--fatal-warnings,-z,text";
    let output =
        Command::new("cc").current_dir(folder).args(args.split(' ')).args(["-lm", strict]).output().unwrap();
    assert!(output.status.success(), "cc {args}: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[cfg_attr(not(all(target_arch = "x86_64", target_os = "linux")), ignore = "needs x86-64 Linux")]
fn objects_link_and_check_the_processor() {
    if Command::new("cc").arg("--version").output().is_err() {
        return println!("skipping: there is no cc");
    }
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let file = |name| std::fs::File::create(folder.join(name)).unwrap();
    std::fs::write(folder.join("main.c"), MAIN).unwrap();
    for name in ["sse4.2", "avx2-vnni", "avx512-bf16"] {
        let target = Target::named(name).unwrap();
        object(image(&target), &WEIGHTS).write(&mut file("model.o")).unwrap();
        object(image(&target), &WEIGHTS).write_archive(&mut file("model.a")).unwrap();
        cc(folder, "-shared model.o -o model.so");
        for inputs in ["-no-pie model.o", "-fPIE -pie model.o", "model.a", "./model.so"] {
            cc(folder, &format!("main.c -o main {inputs}"));
            let status =
                Command::new(folder.join("main")).current_dir(folder).status().unwrap().code().unwrap();
            let expected =
                if target.runs_here() { ANSWER..=ANSWER } else { 1..=target.features().len() as i32 };
            assert!(expected.contains(&status), "{name} {inputs}: {status}");
        }
    }
}

#[test]
fn objects_are_reproducible() {
    let target = Target::named("avx512").unwrap();
    let [first, second] = [(); 2].map(|()| {
        let mut bytes = Vec::new();
        object(image(&target), &WEIGHTS).write(&mut bytes).unwrap();
        bytes
    });
    assert!(first == second);
}

#[test]
fn weights_of_the_wrong_length_are_an_error() {
    let target = Target::named("sse4.2").unwrap();
    let short = Counting { shortfall: 1, ..WEIGHTS };
    let error = object(image(&target), &short).write(&mut io::sink()).unwrap_err();
    assert_eq!(error.to_string(), "the weights gave 70000 bytes instead of 70001");
}

#[test]
fn an_unknown_cpu_is_told_the_choices() {
    let error = Target::on(Platform::host(), "pentium").unwrap_err();
    let choices = if cfg!(target_arch = "x86_64") { "native, sse4.2, avx2" } else { "native, neon" };
    assert!(matches!(error, Error::UnknownCpu(_)) && error.to_string().contains(choices));
}

#[test]
fn listings_name_what_the_code_refers_to() {
    let targets = [Target::named("avx2").unwrap()];
    let program = program(&targets[0]);
    let assembly = assembly(&program, &targets).unwrap();
    let clif = clif(&program, &targets).unwrap();
    for expected in ["model_task:\n", "vaddps ymm", "; pow\n", "; model_eighth\n", "; data1\n", "\n.L"] {
        assert!(assembly.contains(expected), "no {expected:?} in\n{assembly}");
    }
    assert!(clif.contains("call_indirect"), "{clif}");
}
