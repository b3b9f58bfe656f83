//! Measures what the processor can do, with code from the back ends that compile models.

use std::time::{Duration, Instant};

use memmap2::MmapMut;
use olc_ir::Machine;
use olc_ir::kernel::{Function, Program};
use olc_runtime::{Executor, Pool};
use olc_targets::{Jit, Target};

use super::probes;
use crate::guard::guarded;
use crate::{CompileOptions, Error, Result};

/// Each figure is the best of this many samples of about this length, since noise only slows.
const SAMPLES: usize = 7;
const SAMPLE: Duration = Duration::from_millis(5);
const PAGE: usize = 4096;

/// The measured limits of the processor that runs this program.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Processor {
    /// The instruction set that was used, as in `avx2`.
    pub cpu: String,
    /// How many threads the throughputs and bandwidths add up.
    pub threads: usize,
    /// Billions of `f32` operations a second, with a multiply-add as two.
    pub gflops: f64,
    /// Billions of operations a second in exact products of bytes, with a multiply-add as two.
    pub int8_gops: f64,
    /// Each cache from the smallest, then RAM.
    pub memory: Vec<MemoryLevel>,
}

/// A cache, or RAM.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct MemoryLevel {
    /// `L1`, `L2`, `L3` or `RAM`.
    pub name: &'static str,
    /// What it holds for all the threads together, and `None` for RAM.
    pub bytes: Option<usize>,
    /// Billions of bytes read a second.
    pub gigabytes_per_second: f64,
    /// The time of one load whose address cannot be foreseen.
    pub latency_ns: f64,
}

impl Processor {
    /// Times small kernels for a second or two. `cpu` is as for [`CompileOptions::cpu`], and
    /// `threads` as for [`SessionOptions::threads`](crate::SessionOptions::threads).
    pub fn measure(cpu: &str, threads: usize) -> Result<Self> {
        let target = CompileOptions::new().cpu(cpu).resolve()?;
        guarded(|| Self::measure_on(&target, Pool::new(threads).executor(), true))
    }

    /// Without `latencies`, which take the longest, each is NaN.
    pub(crate) fn measure_on(target: &Target, executor: Executor, latencies: bool) -> Result<Self> {
        if !target.runs_here() {
            return Err(Error::Unsupported(format!("this processor cannot run {} code", target.name())));
        }
        let machine = target.machine();
        let threads = executor.workers();
        let per_round = (probes::CHAINS * machine.lanes(4) * threads) as f64 / 1e9;
        let products = |function| {
            let mut zeros = vec![0; threads * PAGE / 8];
            Ok(per_round / Probe::new(function, target)?.round_time(executor, &mut zeros, 1))
        };
        let floats = products(probes::multiply_floats(machine))?;
        let bytes = products(probes::multiply_bytes(machine))? * probes::byte_steps(machine);

        let read = Probe::new(probes::read(machine), target)?;
        let chase = Probe::new(probes::chase(), target)?;
        let &Machine { l1, l2, .. } = Target::named("native").map_err(Error::from_target)?.machine();
        let l3 = Target::host_cache_bytes(3).unwrap_or(16 << 20);
        let l1 = l1 * threads;
        let l2 = l2 * threads;
        // Each size lies well beyond the level before it, and well inside its own.
        let levels = [
            ("L1", Some(l1), l1 / 2),
            ("L2", Some(l2), l2 / 2),
            ("L3", Some(l3), (l3 / 16).max(2 * l2)),
            ("RAM", None, (4 * (l2 + l3)).clamp(128 << 20, 2 << 30)),
        ];
        let mut arena = Arena::new(levels.iter().map(|level| level.2).max().unwrap_or(0) + threads * PAGE)?;
        let all = arena.words();
        let memory = levels.map(|(name, bytes, used)| {
            let each = (used / threads).next_multiple_of(PAGE);
            let words = &mut all[..each * threads / 8];
            words.fill(1);
            let gigabytes_per_second = (each * threads) as f64 / 1e9 / read.round_time(executor, words, 1);
            let mut latency_ns = f64::NAN;
            if latencies {
                let words = if name.ends_with(['1', '2']) { &mut words[..each / 8] } else { words };
                link_lines(words);
                // A cache holds only what has been visited, so its samples are whole laps.
                let lap = if bytes.is_some() { size_of_val(words) / Machine::CACHE_LINE } else { 1 };
                latency_ns = 1e9 * chase.round_time(Pool::new(1).executor(), words, lap);
            }
            MemoryLevel { name, bytes, gigabytes_per_second, latency_ns }
        });
        Ok(Self {
            cpu: target.name().into(),
            threads,
            gflops: 2.0 * floats,
            int8_gops: 8.0 * bytes,
            memory: memory.into(),
        })
    }

    /// The nearest level that holds `bytes`, after those that are nearer still.
    pub(crate) fn levels_up_to(&self, bytes: f64) -> &[MemoryLevel] {
        let fits = |level: &MemoryLevel| level.bytes.is_none_or(|size| bytes <= size as f64);
        &self.memory[..=self.memory.iter().position(fits).expect("RAM holds anything")]
    }
}

/// Memory in huge pages where the system has them, so that a probe times the caches and not the TLB.
struct Arena(MmapMut);

impl Arena {
    const HUGE_PAGE: usize = 2 << 20;

    fn new(bytes: usize) -> Result<Self> {
        let map = MmapMut::map_anon(bytes + 2 * Self::HUGE_PAGE)
            .map_err(Error::at("memory to measure".as_ref()))?;
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self(map))
    }

    fn words(&mut self) -> &mut [usize] {
        let start = self.0.as_ptr().align_offset(Self::HUGE_PAGE);
        // SAFETY: any bits are a `usize`.
        unsafe { self.0[start..].align_to_mut().1 }
    }
}

/// Makes the second word of each cache line point to another's, in one random cycle (Sattolo's
/// algorithm), and the first word of all point into the cycle.
fn link_lines(words: &mut [usize]) {
    let stride = Machine::CACHE_LINE / 8;
    let start = words.as_ptr() as usize;
    let slot = |line| line * stride + 1;
    let mut random = fastrand::Rng::with_seed(0);
    for line in 0..words.len() / stride {
        words[slot(line)] = start + 8 * slot(line);
        if line > 0 {
            words.swap(slot(line), slot(random.usize(..line)));
        }
    }
    words[0] = words[1];
}

/// One of [`probes`], loaded.
struct Probe {
    entry: unsafe extern "C" fn(data: usize, bytes: usize, rounds: usize),
    _code: Jit,
}

impl Probe {
    fn new(function: Function, target: &Target) -> Result<Self> {
        let name = function.name.clone();
        let mut program = Program::default();
        program.functions.push(function);
        olc_passes::legalise(&mut program, target.machine());
        let code = Jit::new(&program, target, &Vec::new()).map_err(Error::from_target)?;
        let address = code.address(&name).expect("a probe is exported");
        // SAFETY: every probe takes three integers.
        let entry =
            unsafe { std::mem::transmute::<*const u8, unsafe extern "C" fn(usize, usize, usize)>(address) };
        Ok(Self { entry, _code: code })
    }

    /// The seconds that a round takes when each worker runs it on its own whole pages of `words`.
    fn round_time(&self, executor: Executor, words: &mut [usize], least_rounds: usize) -> f64 {
        let entry = self.entry;
        let data = words.as_mut_ptr() as usize;
        let each = size_of_val(words) / executor.workers();
        let sample = |rounds| {
            let start = Instant::now();
            // SAFETY: the processor runs the target's code, and a probe stays within the pages that it
            // is given, or follows the pointers that `link_lines` has written there.
            executor
                .for_each(executor.workers(), |part, _| unsafe { entry(data + part * each, each, rounds) });
            start.elapsed()
        };
        let mut rounds = least_rounds;
        while sample(rounds) < SAMPLE / 2 || sample(rounds) < SAMPLE / 2 {
            rounds *= 2;
        }
        (0..SAMPLES).map(|_| sample(rounds)).min().unwrap_or_default().as_secs_f64() / rounds as f64
    }
}
