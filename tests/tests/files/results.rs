//! Checks that the passes of a file test keep the result of its graph.

use olc_ir::graph::{Graph, Interpreter, Port};
use olc_ir::{DType, Tensor};
use olc_passes::Ir;
use olc_targets::Target;
use olc_tests::graphs::{Case, Engine};

/// A run on seeded inputs.
pub struct Trial<'a> {
    pub target: &'a Target,
    /// The value of every open size.
    pub open_size: i64,
    pub tolerance: f64,
    pub cache_divisor: usize,
    pub bfloat: bool,
}

impl Trial<'_> {
    /// Two graphs are both interpreted. If the output is no graph, the input is compiled to the end and run.
    pub fn check(&self, input: &Ir, output: &Ir) -> Result<(), String> {
        let Ir::Graph(before) = input else { return Ok(()) };
        let mut random = fastrand::Rng::with_seed(0);
        let inputs: Vec<Tensor> =
            before.inputs.iter().map(|port| self.draw(before, port, &mut random)).collect();
        let interpret = |graph: &Graph| {
            Interpreter::run(graph, &inputs, 0)
                .map(|run| run.outputs())
                .map_err(|error| format!("the run fails: {error}"))
        };
        let expected = interpret(before)?;
        let case = Case {
            schedules: Default::default(),
            graph: (**before).clone(),
            runs: vec![inputs.clone()],
            tolerance: self.tolerance,
            cache_divisor: self.cache_divisor,
            task_divisor: 1,
            fits_bfloat: self.bfloat,
        };
        let Ir::Graph(after) = output else {
            return case
                .compare(Engine::Interpreter, [self.target], |got, expected| case.difference(got, expected));
        };
        let got = interpret(after)?;
        let agree = |(got, expected): (&Tensor, &Tensor)| {
            (got.dtype, &got.shape) == (expected.dtype, &expected.shape)
                && case.difference(got, expected).is_none()
        };
        match got.len() == expected.len() && got.iter().zip(&expected).all(agree) {
            true => Ok(()),
            false => Err(format!("the passes change the result, in\n{after}")),
        }
    }

    /// Wide integers may be indices or counts, so they are small.
    fn draw(&self, graph: &Graph, port: &Port, random: &mut fastrand::Rng) -> Tensor {
        let dtype = graph.values[port.value].dtype;
        let shape: Vec<usize> =
            port.shape.iter().map(|size| size.evaluate(&mut |_| self.open_size) as usize).collect();
        match dtype {
            _ if dtype.is_float() => {
                Tensor::from_floats(dtype, &shape, std::iter::repeat_with(|| 2.0 * random.f64() - 1.0))
            }
            DType::I8 | DType::U8 => {
                Tensor::from_ints(dtype, &shape, std::iter::repeat_with(|| random.i64(0..256)))
            }
            _ => Tensor::from_ints(dtype, &shape, std::iter::repeat_with(|| random.i64(0..3))),
        }
    }
}
