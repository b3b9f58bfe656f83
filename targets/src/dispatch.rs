//! Hands each function of a program to the back end that takes it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use cranelift_entity::EntityRef;
use olc_ir::kernel::{self, FuncId, Function, Program};

use crate::backend::NativeBackend;
use crate::code::Code;
use crate::cranelift::Cranelift;
use crate::error::{Error, Result};
use crate::target::Target;

/// A thread is started only if it has about this much to do.
const FUNCTIONS_PER_THREAD: usize = 4;

/// The back ends for all variants of a program.
pub struct Backends {
    /// For each variant, that of its level.
    specific: Vec<Option<Box<NativeBackend>>>,
    common: Cranelift,
}

impl Backends {
    /// Takes a target for each variant. They have the same platform.
    pub fn new(targets: &[Target]) -> Result<Self> {
        let platform = targets[0].platform();
        let specific = targets.iter().map(|target| target.level().backend(platform)).collect();
        Ok(Self { specific, common: Cranelift::new(platform, targets[0].isa())? })
    }

    pub fn choose(&self, function: &Function) -> Result<&NativeBackend> {
        let specific = self.specific[usize::from(function.variant)].as_deref();
        let backend = specific.into_iter().chain([&self.common as _]).find(|backend| backend.takes(function));
        let backend = backend.ok_or_else(|| {
            Error::Internal(format!("no back end takes vectors of {} bits", function.vector_bits))
        })?;
        if cfg!(debug_assertions) {
            kernel::verify_legal(function, backend.machine().for_vectors(function.vector_bits))
                .map_err(Error::Internal)?;
        }
        Ok(backend)
    }

    /// The code of each function, in order. Tells `compiled` how many are done, after each.
    pub fn compile(&self, program: &Program, compiled: &(dyn Fn(usize) + Sync)) -> Result<Vec<Code>> {
        let finished = AtomicUsize::new(0);
        self.map(program, |backend, function| {
            let code = backend.compile(program, function);
            compiled(finished.fetch_add(1, Ordering::Relaxed) + 1);
            code
        })
    }

    /// What `job` makes of each function, in order. Threads share the work, which does not affect the result.
    pub fn map<T: Send>(
        &self,
        program: &Program,
        job: impl Fn(&NativeBackend, &Function) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut done = Vec::new();
            loop {
                let id = FuncId::new(next.fetch_add(1, Ordering::Relaxed));
                let Some(function) = program.functions.get(id) else { return done };
                let result = self.choose(function).and_then(|backend| job(backend, function));
                done.push((id, result.map_err(|error| error.within(&function.name))));
            }
        };
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads = cores.min(program.functions.len() / FUNCTIONS_PER_THREAD);
        let mut done = thread::scope(|scope| {
            // If a thread cannot be started, the others take its share.
            let helpers: Vec<_> =
                (1..threads).filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
            let mut done = work();
            for helper in helpers {
                done.extend(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
            }
            done
        });
        done.sort_by_key(|&(id, _)| id);
        done.into_iter().map(|(_, result)| result).collect()
    }
}
