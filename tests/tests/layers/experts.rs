//! MoE and QMoE against their definition.

use olc::{ElementType, Tensor};
use olc_tests::{Onnx, assert_close, random, run_everywhere};

use crate::layer::floats;

const EXPERTS: usize = 5;
const CHOSEN: usize = 2;
const WIDTH: usize = 32;
const INNER: usize = 48;
const BLOCK: usize = 16;

fn values(shape: &[usize], seed: u64) -> Vec<f32> {
    random(shape, seed).as_slice::<f32>().unwrap().to_vec()
}

/// One projection of every expert, in 4 bits.
struct Projection {
    columns: usize,
    depth: usize,
    levels: Vec<u8>,
    scales: Vec<f32>,
    bias: Vec<f32>,
}

impl Projection {
    fn new(columns: usize, depth: usize) -> Self {
        let count = EXPERTS * columns * depth;
        let levels = values(&[count], 1).iter().map(|x| (x * 8.0 + 8.0) as u8).collect();
        let scales = values(&[count / BLOCK], 2).iter().map(|x| x / 16.0).collect();
        Self { columns, depth, levels, scales, bias: values(&[EXPERTS, columns], 3) }
    }

    fn weight(&self, position: usize) -> f32 {
        (f32::from(self.levels[position]) - 8.0) * self.scales[position / BLOCK]
    }

    fn apply(&self, expert: usize, x: &[f32]) -> Vec<f32> {
        let product = |column: usize| {
            x.iter().zip(column * self.depth..).map(|(x, at)| x * self.weight(at)).sum::<f32>()
        };
        (expert * self.columns..)
            .take(self.columns)
            .map(|column| product(column) + self.bias[column])
            .collect()
    }

    fn define(&self, model: Onnx, name: &str) -> Onnx {
        let shape = |last: usize| [EXPERTS, self.columns, last];
        let bytes: Vec<u8> = self.levels.chunks(2).map(|pair| pair[0] | pair[1] << 4).collect();
        model
            .constant(
                &format!("{name}_real"),
                &floats(&shape(self.depth), (0..self.levels.len()).map(|at| self.weight(at))),
            )
            .constant(&format!("{name}_bytes"), &Tensor::new(&shape(self.depth / 2), &bytes).unwrap())
            .constant(
                &format!("{name}_scales"),
                &Tensor::new(&shape(self.depth / BLOCK), &self.scales).unwrap(),
            )
            .constant(&format!("{name}_bias"), &Tensor::new(&[EXPERTS, self.columns], &self.bias).unwrap())
    }
}

/// One token's result, with GPT-OSS's form of SwiGLU.
fn mix([up, down]: &[Projection; 2], x: &[f32], scores: &[f32], normalises: bool) -> Vec<f32> {
    let mut experts = Vec::from_iter(0..EXPERTS);
    experts.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let total: f32 =
        experts[..if normalises { CHOSEN } else { EXPERTS }].iter().map(|&e| scores[e].exp()).sum();
    let swiglu = |pair: &[f32]| {
        let gate = pair[0].min(1.0);
        gate / (1.0 + (-1.5 * gate).exp()) * (pair[1].clamp(-1.0, 1.0) + 0.5)
    };
    let mut y = vec![0.0; WIDTH];
    for &expert in &experts[..CHOSEN] {
        let hidden: Vec<f32> = up.apply(expert, x).chunks(2).map(swiglu).collect();
        y.iter_mut()
            .zip(down.apply(expert, &hidden))
            .for_each(|(y, own)| *y += own * scores[expert].exp() / total);
    }
    y
}

fn model(projections: &[Projection; 2], quantised: bool, tokens: &str) -> Onnx {
    let model = Onnx::new(21).input("x", ElementType::F32, &format!("1 {tokens} {WIDTH}")).input(
        "scores",
        ElementType::F32,
        &format!("{tokens} {EXPERTS}"),
    );
    let model = projections[1].define(projections[0].define(model, "up"), "down");
    let model = if quantised {
        let inputs = "x scores up_bytes up_scales up_bias down_bytes down_scales down_bias";
        model.node("com.microsoft.QMoE", inputs, "y").attribute("block_size", BLOCK as i64)
    } else {
        model.node("com.microsoft.MoE", "x scores up_real up_bias down_real down_bias", "y")
    };
    model
        .attribute("k", CHOSEN as i64)
        .attribute("activation_type", "swiglu")
        .attribute("swiglu_fusion", 1)
        .attribute("swiglu_limit", 1.0)
        .attribute("activation_alpha", 1.5)
        .attribute("activation_beta", 0.5)
        .output("y")
}

#[test]
fn each_token_gets_its_shares_of_its_experts() {
    let projections = [Projection::new(2 * INNER, WIDTH), Projection::new(WIDTH, INNER)];
    for quantised in [false, true] {
        for (tokens, declared) in [(1, "1"), (0, "tokens"), (19, "tokens")] {
            let x = values(&[tokens, WIDTH], 4);
            let scores = values(&[tokens, EXPERTS], 5);
            let rows = x.chunks(WIDTH).zip(scores.chunks(EXPERTS));
            let expected = floats(
                &[1, tokens, WIDTH],
                rows.flat_map(|(x, scores)| mix(&projections, x, scores, quantised)),
            );
            let inputs = [floats(&[1, tokens, WIDTH], x), floats(&[tokens, EXPERTS], scores)];
            let y = run_everywhere(&model(&projections, quantised, declared).load(), &inputs, 1e-5);
            assert_close(&y[0], &expected, 1e-5, &format!("{tokens} tokens, quantised: {quantised}"));
        }
    }
}

#[test]
fn an_expert_that_is_not_chosen_is_not_computed() {
    let mut projections = [Projection::new(2 * INNER, WIDTH), Projection::new(WIDTH, INNER)];
    projections[1].bias[..WIDTH].fill(f32::NAN);
    let x = values(&[WIDTH], 4);
    let scores = [-9.0, 0.0, 1.0, 2.0, 3.0];
    let expected = floats(&[1, 1, WIDTH], mix(&projections, &x, &scores, false));
    let inputs = [floats(&[1, 1, WIDTH], x), floats(&[1, EXPERTS], scores)];
    let y = run_everywhere(&model(&projections, false, "tokens").load(), &inputs, 1e-5);
    assert_close(&y[0], &expected, 1e-5, "beside an expert that gives NaN");
}
