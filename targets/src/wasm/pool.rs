//! The thread pool of a linked module, whose threads are the host's workers over one shared memory.
//!
//! The calling thread takes tasks too, and waits only for those that others have taken. So a run ends even if no
//! worker is ever scheduled. It waits by spinning, as a page's main thread may not sleep.

use wasm_encoder::Instruction::*;
use wasm_encoder::{BlockType, FuncType, MemArg, ValType};

use super::body::{Body, Indirect, Item, Reference, place};

/// The offsets of the pool's fields, which start as zero. Its `olc_executor` comes first. The loader knows these
/// from [`EPOCH`] on too, and each group has a cache line.
const WORKERS: u64 = 0;
/// The number of tasks in its high half, and the first that is not taken in the low half.
const CLAIM: u64 = 64;
const TASK: u64 = 72;
const CLOSURE: u64 = 76;
/// How many of the tasks are finished.
const DONE: u64 = 128;
/// It changes with each job, and workers sleep on it.
const EPOCH: u64 = 192;
const SLEEPERS: u64 = 196;
/// Workers return once this is set, and the epoch has changed.
const STOP: u64 = 200;

/// A thread takes the remaining tasks over so many times the number of threads, or else one. Neighbours stay together,
/// and a slow core is never left with much.
const SHARES: i32 = 4;
/// How often an idle worker looks for a job before it sleeps, which takes a few tenths of a millisecond.
const SPINS: i32 = 1 << 20;

const fn word(offset: u64) -> MemArg {
    place(offset, 4)
}

const CLAIM_WORD: MemArg = place(CLAIM, 8);
const NOTHING: BlockType = BlockType::Empty;

/// The locals that both functions have.
const POOL: u32 = 0;
const SEEN_CLAIM: u32 = 4;
const INDEX: u32 = 5;
const END: u32 = 6;
const COUNT: u32 = 7;
const SEEN_EPOCH: u32 = 8;

fn body(name: &str, params: usize, parts: Vec<Vec<Item>>) -> Body {
    let mut locals = vec![ValType::I32; SEEN_EPOCH as usize + 1];
    locals[SEEN_CLAIM as usize] = ValType::I64;
    Body {
        name: name.into(),
        exported: true,
        signature: FuncType::new(locals.drain(..params), []),
        locals,
        items: parts.concat(),
        frame_bytes: 0,
    }
}

macro_rules! code {
    ($($item:expr),* $(,)?) => { vec![$(Item::from($item)),*] };
}

/// Runs tasks until none is left to take.
///
/// A claim may have been read in an earlier job. If it is still equal it is as good, since the task and its closure
/// are read only after it has been won, when the job cannot end.
#[rustfmt::skip]
fn take_tasks(worker: wasm_encoder::Instruction<'static>) -> Vec<Item> {
    code![
        Block(NOTHING), Loop(NOTHING),
            LocalGet(POOL), I64AtomicLoad(CLAIM_WORD), LocalTee(SEEN_CLAIM), I64Const(32), I64ShrU, I32WrapI64,
            LocalGet(SEEN_CLAIM), I32WrapI64, LocalTee(INDEX), I32Sub, LocalTee(COUNT), I32Eqz, BrIf(1),

            LocalGet(COUNT), LocalGet(POOL), I32Load(word(WORKERS)), I32Const(SHARES), I32Mul, I32DivU,
            LocalTee(COUNT), LocalGet(COUNT), I32Eqz, I32Add, LocalTee(COUNT),
            LocalGet(INDEX), I32Add, LocalSet(END),

            LocalGet(POOL), LocalGet(SEEN_CLAIM), LocalGet(SEEN_CLAIM), LocalGet(COUNT), I64ExtendI32U, I64Add,
            I64AtomicRmwCmpxchg(CLAIM_WORD), LocalGet(SEEN_CLAIM), I64Ne, BrIf(0),

            Loop(NOTHING),
                LocalGet(POOL), I32Load(word(CLOSURE)), LocalGet(INDEX), worker,
                LocalGet(POOL), I32Load(word(TASK)), Reference::CallIndirect(Indirect::Task),
                LocalGet(INDEX), I32Const(1), I32Add, LocalTee(INDEX), LocalGet(END), I32Ne, BrIf(0),
            End,
            LocalGet(POOL), LocalGet(COUNT), I32AtomicRmwAdd(word(DONE)), Drop,
            Br(0),
        End, End,
    ]
}

/// `olc_pool_run(pool, tasks, task, closure)`.
#[rustfmt::skip]
pub fn run() -> Body {
    let [tasks, task, closure] = [1, 2, 3];
    let announce = code![
        LocalGet(POOL), LocalGet(task), I32Store(word(TASK)),
        LocalGet(POOL), LocalGet(closure), I32Store(word(CLOSURE)),
        LocalGet(POOL), I32Const(0), I32Store(word(DONE)),
        LocalGet(POOL), LocalGet(tasks), I64ExtendI32U, I64Const(32), I64Shl, I64AtomicStore(CLAIM_WORD),
        LocalGet(POOL), I32Const(1), I32AtomicRmwAdd(word(EPOCH)), Drop,
        LocalGet(POOL), I32AtomicLoad(word(SLEEPERS)), If(NOTHING),
            LocalGet(POOL), I32Const(-1), MemoryAtomicNotify(word(EPOCH)), Drop,
        End,
    ];
    let join = code![
        Loop(NOTHING),
            LocalGet(POOL), I32AtomicLoad(word(DONE)), LocalGet(tasks), I32Ne, BrIf(0),
        End,
    ];
    body("olc.pool_run", 4, vec![announce, take_tasks(I32Const(0)), join])
}

/// `olc_pool_serve(pool, worker)`.
#[rustfmt::skip]
pub fn serve() -> Body {
    let worker = 1;
    let start = code![
        Loop(NOTHING),
            LocalGet(POOL), I32AtomicLoad(word(EPOCH)), LocalSet(SEEN_EPOCH),
            LocalGet(POOL), I32AtomicLoad(word(STOP)), BrIf(1),
    ];
    let idle = code![
            I32Const(SPINS), LocalSet(COUNT),
            Loop(NOTHING),
                LocalGet(POOL), I32AtomicLoad(word(EPOCH)), LocalGet(SEEN_EPOCH), I32Ne, BrIf(1),
                LocalGet(COUNT), I32Const(1), I32Sub, LocalTee(COUNT), BrIf(0),
            End,
            LocalGet(POOL), I32Const(1), I32AtomicRmwAdd(word(SLEEPERS)), Drop,
            LocalGet(POOL), LocalGet(SEEN_EPOCH), I64Const(-1), MemoryAtomicWait32(word(EPOCH)), Drop,
            LocalGet(POOL), I32Const(1), I32AtomicRmwSub(word(SLEEPERS)), Drop,
            Br(0),
        End,
    ];
    body("olc.pool_serve", 2, vec![start, take_tasks(LocalGet(worker)), idle])
}
