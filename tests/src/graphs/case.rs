//! A graph with inputs, and the check of its compiled code against the interpreter.

use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;
use std::time::Duration;

use olc_ir::graph::{Builder, Graph, Interpreter, Port, Value, verify};
use olc_ir::{DType, Expr, Machine, Tensor};
use olc_passes::Options;
use olc_runtime::{Pool, PoolOptions};
use olc_targets::Target;

use super::native::{Guard, Native};

/// Each `--cpu` that this processor can run, narrowest first.
pub fn targets() -> &'static [Target] {
    static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
        let fixed = Target::NAMES.iter().filter(|&&name| name != "native");
        let (runnable, others): (_, Vec<_>) =
            fixed.map(|name| Target::named(name).unwrap()).partition(Target::runs_here);
        let skip = |target: &Target| eprintln!("skipping {}: this processor cannot run it", target.name());
        others.iter().for_each(skip);
        runnable
    });
    &TARGETS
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
        Port { name, code: 1, shape: self.shape(value), value, labels: None }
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
        Case { graph: self.0.finish(), runs, tolerance: 0.0, cache_divisor: 1 }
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
}

impl Case {
    /// Panics unless the code for each of [`targets`] [agrees](Self::compare).
    #[track_caller]
    pub fn check(&self) {
        if let Err(problem) = self.compare(targets(), |got, expected| self.difference(got, expected)) {
            panic!("{problem}\n{}", self.graph);
        }
    }

    /// Finds whether compiled code fails when the interpreter does, and otherwise gives outputs with
    /// no `difference` from the interpreter's, and the same bits with one, two and three workers.
    pub fn compare<'a>(
        &self,
        targets: impl IntoIterator<Item = &'a Target>,
        difference: impl Fn(&Tensor, &Tensor) -> Option<usize>,
    ) -> Result<(), String> {
        verify(&self.graph)?;
        let interpret =
            |inputs: &Vec<Tensor>| Interpreter::run(&self.graph, inputs, 0).map(|run| run.outputs());
        let expected: Vec<_> = self.runs.iter().map(interpret).collect();
        let pools = [2, 3].map(|workers| {
            let mut options = PoolOptions::default();
            (options.workers, options.spin) = (workers, Duration::ZERO);
            Pool::with(options)
        });
        for target in targets {
            let lowered = olc_passes::lower(self.graph.clone(), &self.options(target)).map_err(|e| e.0)?;
            let native = Native::new(&lowered, target);
            for (inputs, expected) in self.runs.iter().zip(&expected) {
                let got = native.run(inputs, None, Guard::After, false);
                let mut problem = match (&got, expected) {
                    (Ok(got), Ok(expected)) => mismatch(got, expected, &difference),
                    (Err(got), Ok(_)) => Some(format!("it fails: {got}")),
                    (Ok(_), Err(expected)) => Some(format!("it does not fail: {expected}")),
                    (Err(_), Err(_)) => None,
                };
                for (pool, guard) in pools.iter().zip([Guard::Before, Guard::After]) {
                    if problem.is_none()
                        && native.run(inputs, Some(pool), guard, true).ok() != got.clone().ok()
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

    fn options(&self, target: &Target) -> Options {
        let machine = target.machine().clone();
        let [l1, l2, l3] = [machine.l1, machine.l2, machine.l3].map(|size| size / self.cache_divisor);
        Options {
            name: "model".into(),
            machine: Machine { l1, l2, l3, ..machine },
            features: target.features().iter().map(|&feature| feature.into()).collect(),
            description: String::new(),
            winograd: true,
            bfloat: false,
            profile: false,
            schedules: Default::default(),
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
