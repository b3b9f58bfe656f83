//! A graph with inputs, and the check of its compiled code against the interpreter.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;
use std::time::Duration;

use olc_ir::graph::{Builder, Graph, Interpreter, Port, Value, verify};
use olc_ir::{DType, Expr, Machine, Tensor};
use olc_onnx::{ImportOptions, ModelSource};
use olc_passes::{Knob, Lowered, Options};
use olc_runtime::{Pool, PoolOptions};
use olc_targets::{Platform, Target};

use super::native::{Engine, Guard, Native, Room};
use crate::Onnx;

/// Each `--cpu` that this processor can run, narrowest first.
pub fn targets() -> &'static [Target] {
    static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
        let (runnable, others): (_, Vec<_>) = Target::host_levels().into_iter().partition(Target::runs_here);
        let skip = |target: &Target| eprintln!("skipping {}: this processor cannot run it", target.name());
        others.iter().for_each(skip);
        runnable
    });
    &TARGETS
}

/// A target for each [`Machine`], whether or not this processor can run it.
pub fn every_target() -> Vec<Target> {
    let x86 = Target::x86_levels().into_iter();
    let arm = Platform::named("aarch64-unknown-linux-gnu").unwrap();
    x86.chain(Target::levels(arm)).collect()
}

/// WebAssembly's plainest level, whose plans only the interpreter can run in this process.
pub fn wasm_target() -> Target {
    Target::on(Platform::named("wasm32-unknown-unknown").unwrap(), "simd128").unwrap()
}

/// A [`Builder`] that also makes ports.
#[derive(Default)]
pub struct Sketch(Builder);

impl Deref for Sketch {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.0
    }
}

impl DerefMut for Sketch {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.0
    }
}

impl Sketch {
    fn port(&self, name: String, value: Value) -> Port {
        // Compiled code only compares the code with its caller's, so any will do.
        Port {
            name,
            code: 1,
            shape: self.shape(value),
            value,
            packed_bits: None,
            labels: None,
            absent: Vec::new(),
        }
    }

    pub fn input(&mut self, dtype: DType, shape: &[impl Clone + Into<Expr>]) -> Value {
        let value = self.placeholder(dtype, shape.iter().cloned().map(Into::into).collect()).unwrap();
        let port = self.port(format!("x{}", self.graph.inputs.len()), value);
        self.graph.inputs.push(port);
        value
    }

    /// The graph with `outputs`, to be run with each of `runs`, and compared exactly.
    pub fn case(mut self, outputs: &[Value], runs: Vec<Vec<Tensor>>) -> Case {
        self.graph.outputs = outputs.iter().zip(0..).map(|(&y, n)| self.port(format!("y{n}"), y)).collect();
        Case {
            graph: self.0.finish(),
            runs,
            tolerance: 0.0,
            cache_divisor: 1,
            task_divisor: 1,
            fits_bfloat: false,
            schedules: BTreeMap::new(),
        }
    }
}

pub struct Case {
    pub graph: Graph,
    /// The inputs of each run.
    pub runs: Vec<Vec<Tensor>>,
    /// How far a float may be off, relative to the largest of its tensor or to 1.
    pub tolerance: f64,
    /// Shrinks the machine's caches, so that small tensors are tiled as large ones would be.
    pub cache_divisor: usize,
    /// Shortens the machine's tasks, so that small nests and short sums are shared between threads as large ones would be.
    pub task_divisor: u16,
    /// Whether rounding the operands of products to bf16 leaves them as they are.
    pub fits_bfloat: bool,
    /// As a tuning file would give them.
    pub schedules: BTreeMap<String, String>,
}

impl Case {
    /// `model`, whose output is `y`, with a seeded run for each shape of its one input.
    pub fn of_model(model: Onnx, shapes: &[&[usize]]) -> Self {
        let run = |shape: &&[usize]| {
            let mut rng = fastrand::Rng::with_seed(1);
            vec![Tensor::from_floats(DType::F32, shape, (0..shape.iter().product()).map(|_| rng.f64() - 0.5))]
        };
        Self::of_onnx(&model.output("y"), shapes.iter().map(run).collect())
    }

    /// The graph of `model`, to be run with each of `runs`, and compared exactly.
    pub fn of_onnx(model: &Onnx, runs: Vec<Vec<Tensor>>) -> Self {
        let source = ModelSource::Bytes { bytes: model.bytes().into(), folder: None };
        Self {
            graph: olc_onnx::import(&source, &ImportOptions::default()).unwrap(),
            runs,
            tolerance: 0.0,
            cache_divisor: 1,
            task_divisor: 1,
            fits_bfloat: false,
            schedules: BTreeMap::new(),
        }
    }

    /// Writes the longest group at the first place that has one, with tiles as in `rows 2; columns 8; slide`.
    pub fn write_longest_group(&mut self, target: &Target, shared: usize, tiles: &str) {
        self.schedules.clear();
        let longest = |site: Knob| {
            let description = site.describe();
            let mut ways = description.split_once(": ").unwrap().1.rsplit(", ");
            let members = ways.find_map(|way| way.strip_suffix(&format!(" sharing {shared}")))?.to_owned();
            Some((site, members))
        };
        let first = self.groups(target).into_iter().find_map(longest);
        let (site, members) = first.unwrap_or_else(|| panic!("no group shares {shared} axes"));
        self.schedules.insert(site.key, format!("group {members}; shared {shared}; {tiles}"));
    }

    /// Panics unless the code for each of [`targets`] [agrees](Self::compare).
    #[track_caller]
    pub fn check(&self) {
        if let Err(problem) =
            self.compare(Engine::Jit, targets(), |got, expected| self.difference(got, expected))
        {
            panic!("{problem}\n{}", self.graph);
        }
    }

    /// Finds whether compiled code fails when the interpreter does, and otherwise gives outputs with
    /// no `difference` from the interpreter's, and the same bits with one, two and three workers.
    pub fn compare<'a>(
        &self,
        engine: Engine,
        targets: impl IntoIterator<Item = &'a Target>,
        difference: impl Fn(&Tensor, &Tensor) -> Option<usize>,
    ) -> Result<(), String> {
        verify(&self.graph)?;
        let interpret =
            |inputs: &Vec<Tensor>| Interpreter::run(&self.graph, inputs, 0).map(|run| run.outputs());
        let expected: Vec<_> = self.runs.iter().map(interpret).collect();
        let pool = |&workers: &usize| {
            let mut options = PoolOptions::default();
            options.workers = workers;
            options.spin = Duration::ZERO;
            Pool::with(options)
        };
        // The kernel interpreter runs tasks one after another, so a second pool would show it nothing new.
        let workers: &[usize] = if engine == Engine::Jit { &[2, 3] } else { &[3] };
        let pools: Vec<Pool> = workers.iter().map(pool).collect();
        for target in targets {
            let lowered = self.lower(target)?;
            let native = Native::new(&lowered, target, engine);
            for (inputs, expected) in self.runs.iter().zip(&expected) {
                let got = native.run(inputs, None, Guard::After, false, Room::AsAsked);
                let mut problem = match (&got, expected) {
                    (Ok(got), Ok(expected)) => mismatch(got, expected, &difference),
                    (Err(got), Ok(_)) => Some(format!("it fails: {got}")),
                    (Ok(_), Err(expected)) => Some(format!("it does not fail: {expected}")),
                    (Err(_), Err(_)) => None,
                };
                let ways = [(Guard::Before, Room::Ceilings), (Guard::After, Room::AsAsked)];
                for (pool, (guard, room)) in pools.iter().zip(ways) {
                    if problem.is_none()
                        && native.run(inputs, Some(pool), guard, true, room).ok() != got.clone().ok()
                    {
                        problem = Some("a pool and shared state buffers give other bits".into());
                    }
                }
                if let Some(problem) = problem {
                    let shapes: Vec<_> = inputs.iter().map(|input| &input.shape).collect();
                    return Err(format!("on {} with {shapes:?}, {problem}\n{}", target.name(), lowered.plan));
                }
            }
        }
        Ok(())
    }

    /// Finds whether the plan for `target` fails when the graph does, and otherwise gives the same outputs.
    pub fn compare_plan(&self, target: &Target) -> Result<(), String> {
        let plan = self.lower(target)?.planned.plan;
        for inputs in &self.runs {
            let expected = Interpreter::run(&self.graph, inputs, 0).map(|run| run.outputs());
            let problem = match (olc_ir::plan::interpret(&plan, inputs, 0), expected) {
                (Ok(got), Ok(expected)) => {
                    mismatch(&got, &expected, |got, expected| self.difference(got, expected))
                }
                (Err(got), Ok(_)) => Some(format!("it fails: {got}")),
                (Ok(_), Err(expected)) => Some(format!("it does not fail: {expected}")),
                (Err(_), Err(_)) => None,
            };
            if let Some(problem) = problem {
                return Err(format!("on {}, {problem}\n{plan}", target.name()));
            }
        }
        Ok(())
    }

    /// What the kernel interpreter makes of each run: with the guard pages after the buffers, and then of the
    /// first again, with them before and with shared states.
    pub fn interpret(&self, lowered: &Lowered, target: &Target) -> Vec<Result<Vec<Tensor>, String>> {
        let native = Native::new(lowered, target, Engine::Interpreter);
        let first =
            self.runs.first().map(|inputs| native.run(inputs, None, Guard::Before, true, Room::AsAsked));
        self.runs
            .iter()
            .map(|inputs| native.run(inputs, None, Guard::After, false, Room::AsAsked))
            .chain(first)
            .collect()
    }

    pub fn lower(&self, target: &Target) -> Result<Lowered, String> {
        olc_passes::lower(self.graph.clone(), &self.options(target)).map_err(|error| error.to_string())
    }

    /// Each place where a group could start.
    pub fn groups(&self, target: &Target) -> Vec<Knob> {
        let options = Options { lists_groups: true, ..self.options(target) };
        olc_passes::lower(self.graph.clone(), &options)
            .unwrap()
            .groups
            .into_iter()
            .map(|(knob, _)| knob)
            .collect()
    }

    pub fn options(&self, target: &Target) -> Options {
        let machine = target.machine().clone();
        let [l1, l2] = [machine.l1, machine.l2].map(|size| size / self.cache_divisor);
        let mut costs = machine.costs;
        for cycles in [&mut costs.waking, &mut costs.least_task, &mut costs.open_task] {
            *cycles = cycles.div_ceil(self.task_divisor);
        }
        costs.task_start = u16::from(costs.task_start).div_euclid(self.task_divisor) as u8;
        Options {
            name: "model".into(),
            // The code is run with this process's addresses.
            machine: Machine { l1, l2, costs, pointer_bytes: size_of::<usize>() as u8, ..machine },
            features: target.features().iter().map(|&feature| feature.into()).collect(),
            description: String::new(),
            winograd: true,
            bfloat: self.fits_bfloat && machine.has_dot(olc_ir::Dot::BF16_BF16),
            profile: false,
            lists_groups: false,
            schedules: self.schedules.clone(),
        }
    }

    /// The first position at which two tensors differ by more than the tolerance.
    pub fn difference(&self, got: &Tensor, expected: &Tensor) -> Option<usize> {
        if !expected.dtype.is_float() {
            return got
                .bytes
                .iter()
                .zip(&expected.bytes)
                .position(|(a, b)| a != b)
                .map(|n| n / got.dtype.bytes());
        }
        let largest = expected.floats().filter(|x| x.is_finite()).map(f64::abs).fold(1.0, f64::max);
        let close = |a: f64, b: f64| a == b || (a - b).abs() <= self.tolerance * largest;
        got.floats().zip(expected.floats()).position(|(a, b)| !(close(a, b) || (a.is_nan() && b.is_nan())))
    }
}

fn mismatch(
    got: &[Tensor],
    expected: &[Tensor],
    difference: impl Fn(&Tensor, &Tensor) -> Option<usize>,
) -> Option<String> {
    got.iter().zip(expected).enumerate().find_map(|(output, (got, expected))| {
        if (&got.shape, got.len()) != (&expected.shape, expected.len()) {
            return Some(format!("output {output} has shape {:?}, not {:?}", got.shape, expected.shape));
        }
        let position = difference(got, expected)?;
        let [a, b] = [got, expected].map(|tensor| match tensor.dtype.is_float() {
            true => format!("{:?}", tensor.get(position).float()),
            false => tensor.get(position).int().to_string(),
        });
        Some(format!("element {position} of output {output} is {a}, not {b}"))
    })
}
