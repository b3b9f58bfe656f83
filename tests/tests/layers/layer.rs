//! Checks one operator, both with its sizes fixed and with them open.

use olc::{ElementType, LoadOptions, Tensor};
use olc_tests::{Attribute, Onnx, assert_close, run_everywhere};

pub fn floats(shape: &[usize], values: impl IntoIterator<Item: Into<f64>>) -> Tensor {
    Tensor::new(shape, &values.into_iter().map(|x| x.into() as f32).collect::<Vec<_>>()).unwrap()
}

pub fn longs(shape: &[usize], values: &[i64]) -> Tensor {
    Tensor::new(shape, values).unwrap()
}

pub fn ints(shape: &[usize], values: &[i32]) -> Tensor {
    Tensor::new(shape, values).unwrap()
}

#[derive(Clone)]
pub struct Layer {
    node: Onnx,
    inputs: Vec<Tensor>,
}

impl Layer {
    /// `slots` has an `x` for each of `inputs`, and a `-` for each input that is left out.
    pub fn new(operator: &str, slots: &str, inputs: &[Tensor]) -> Self {
        let mut numbers = 0..;
        let name = |slot| if slot == 'x' { format!("x{} ", numbers.next().unwrap()) } else { "- ".into() };
        let node = Onnx::new(25).node(operator, &slots.chars().map(name).collect::<String>(), "y0 y1 y2 y3");
        Self { node, inputs: inputs.to_vec() }
    }

    pub fn with(self, name: &str, value: impl Into<Attribute>) -> Self {
        Self { node: self.node.attribute(name, value), ..self }
    }

    pub fn opset(self, version: i64) -> Self {
        Self { node: self.node.opset("", version), ..self }
    }

    /// With `open`, every size of every float input but a vector is a dimension of its own.
    pub fn model(&self, outputs: usize, open: bool) -> Onnx {
        let mut model = (0..outputs).fold(self.node.clone(), |model, n| model.output(&format!("y{n}")));
        for (n, input) in self.inputs.iter().enumerate() {
            let open = open && input.dtype() == ElementType::F32 && input.shape().len() > 1;
            let size = |(axis, size)| if open { format!("x{n}_{axis} ") } else { format!("{size} ") };
            let shape: String = input.shape().iter().enumerate().map(size).collect();
            model = model.input(&format!("x{n}"), input.dtype(), &shape);
        }
        model
    }

    #[track_caller]
    pub fn gives(&self, expected: &[Tensor]) {
        for open in [false, true] {
            let outputs = run_everywhere(&self.model(expected.len(), open).load(), &self.inputs, 1e-5);
            for (n, (got, expected)) in outputs.iter().zip(expected).enumerate() {
                assert_close(got, expected, 1e-5, &format!("output {n}, with open sizes: {open}"));
            }
        }
    }

    /// The model is refused, or else its run is, with a message that holds `words`. It never runs with open sizes either.
    #[track_caller]
    pub fn fails(&self, words: &str) {
        let [fixed, open] = [false, true].map(|open| {
            self.model(1, open)
                .try_load(&LoadOptions::new())
                .and_then(|model| model.interpret(&self.inputs, 0))
        });
        let message = fixed.unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
        assert!(open.is_err());
    }
}
