//! The C interface of every compiled model. [`HEADER`] states the contract.

use core::ffi::{c_char, c_void};
use core::ptr;

/// The C declarations that every generated header begins with.
pub const HEADER: &str = include_str!("../include/olc_abi.h");

/// The version of the interface.
pub const VERSION: u32 = 1;
/// The greatest rank of an input or output.
pub const MAX_RANK: usize = 8;
/// The status of a call that succeeded.
pub const OK: i32 = 0;
/// The status of a call that needs larger buffers.
pub const GROW: i32 = 1;
/// Asks a [`SupplyFn`] to enlarge the workspace, before anything is in it.
pub const SUPPLY_WORKSPACE: i64 = -1;
/// Asks a [`SupplyFn`] for one more block, which must last as long as the workspace's contents.
pub const SUPPLY_EXTRA: i64 = -2;

/// For [`Context::cpu_features`]: true of every AArch64 processor. Alone, it states that there is nothing more.
pub const ARM_NEON: u64 = 1;
/// For [`Context::cpu_features`]: NEON's dot products, `FEAT_DotProd`.
pub const ARM_DOTPROD: u64 = 2;
/// For [`Context::cpu_features`]: NEON's products of matrices of bytes, `FEAT_I8MM`.
pub const ARM_I8MM: u64 = 4;
/// For [`Context::cpu_features`]: NEON's products of bf16, `FEAT_BF16`.
pub const ARM_BF16: u64 = 8;
/// For [`Context::cpu_features`]: SVE is there and enabled. The model reads the length of the vectors itself.
pub const ARM_SVE: u64 = 16;
/// For [`Context::cpu_features`]: SVE's form of [`ARM_I8MM`].
pub const ARM_SVE_I8MM: u64 = 32;
/// For [`Context::cpu_features`]: SVE's form of [`ARM_BF16`].
pub const ARM_SVE_BF16: u64 = 64;

/// `NAME_run`.
pub type RunFn = unsafe extern "C" fn(
    inputs: *const Tensor,
    outputs: *mut Tensor,
    workspace: *mut Buffer,
    context: *const Context,
) -> i32;
/// `NAME_message`.
pub type MessageFn = unsafe extern "C" fn(status: i32) -> *const c_char;
/// `NAME_describe`.
pub type DescribeFn = unsafe extern "C" fn() -> *const c_char;
/// One task of a parallel call.
pub type TaskFn = unsafe extern "C" fn(closure: *mut c_void, index: usize, worker: usize);
/// Gives `buffer` its `needed` bytes in mid-run. `which` is an output's position, [`SUPPLY_WORKSPACE`] or
/// [`SUPPLY_EXTRA`].
pub type SupplyFn = unsafe extern "C" fn(closure: *mut c_void, which: i64, buffer: *mut Buffer);

/// `olc_buffer`: memory that the caller owns.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Buffer {
    /// Aligned for the elements that it holds.
    pub data: *mut c_void,
    /// The bytes at `data`.
    pub capacity: usize,
    /// The bytes that the model asks for. After [`OK`], an output's exact size.
    pub needed: usize,
}

impl Default for Buffer {
    fn default() -> Self {
        Self { data: ptr::null_mut(), capacity: 0, needed: 0 }
    }
}

/// `olc_tensor`: dense and row-major.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Tensor {
    /// The elements.
    pub buffer: Buffer,
    /// ONNX's `TensorProto.DataType`.
    pub dtype: i32,
    /// How many entries of `shape` count.
    pub rank: i32,
    /// The size of each axis.
    pub shape: [i64; MAX_RANK],
}

/// `olc_executor`: something that runs tasks in parallel.
#[derive(Debug)]
#[repr(C)]
pub struct Executor {
    /// Each task is told a worker below this, and tasks with the same worker never overlap.
    pub workers: usize,
    /// Runs `task` for each index below `tasks`, and returns when all are done.
    pub run: unsafe extern "C" fn(this: *const Executor, tasks: usize, task: TaskFn, closure: *mut c_void),
}

/// `olc_context`: how to run. Start from [`Context::default`], since fields may be added.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[allow(clippy::manual_non_exhaustive, reason = "the attribute makes users' extern blocks warn")]
pub struct Context {
    /// The size of this structure.
    pub size: usize,
    /// Null for the calling thread.
    pub executor: *const Executor,
    /// The mapped file, for a model compiled with `--weights`.
    pub weights: *const c_void,
    /// The bytes at `weights`.
    pub weights_size: usize,
    /// Decides what random operators give.
    pub seed: u64,
    /// Called for a buffer that is too small. Only if that stays so does the model return [`GROW`].
    pub supply: Option<SupplyFn>,
    /// The first argument of `supply`.
    pub supply_closure: *mut c_void,
    /// All the features that AArch64 code may use, such as [`ARM_DOTPROD`], or 0 to ask the system. It is trusted.
    pub cpu_features: u64,
    pub(crate) _growing: (),
}

impl Default for Context {
    fn default() -> Self {
        Self {
            size: size_of::<Self>(),
            executor: ptr::null(),
            weights: ptr::null(),
            weights_size: 0,
            seed: 0,
            supply: None,
            supply_closure: ptr::null_mut(),
            cpu_features: 0,
            _growing: (),
        }
    }
}

/// `olc_pool_options`. Zero in a field means the default.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[allow(clippy::manual_non_exhaustive, reason = "the attribute makes users' extern blocks warn")]
pub struct PoolOptions {
    /// The size of this structure.
    pub size: usize,
    /// How many threads run tasks, counting the caller.
    pub workers: usize,
    /// How long an idle thread polls before it sleeps. Negative means not at all.
    pub spin_microseconds: i32,
    /// Whether each started thread is bound to a CPU.
    pub pin: i32,
    pub(crate) _growing: (),
}

impl Default for PoolOptions {
    fn default() -> Self {
        Self { size: size_of::<Self>(), workers: 0, spin_microseconds: 0, pin: 0, _growing: () }
    }
}
