//! The compiled model, with the cache of the tokens that it has seen.

use std::ffi::{CStr, c_char};

use olc_runtime::{Input, Model, Pool, Session, abi};

use crate::Result;

unsafe extern "C" {
    fn smollm_run(
        inputs: *const abi::Tensor,
        outputs: *mut abi::Tensor,
        workspace: *mut abi::Buffer,
        context: *const abi::Context,
    ) -> i32;
    fn smollm_message(status: i32) -> *const c_char;
    fn smollm_describe() -> *const c_char;
}

pub struct Decoder {
    session: Session,
    pool: Pool,
    /// A 1 for each token so far.
    mask: Vec<i64>,
}

impl Decoder {
    /// A decoder whose cache has room for `context` tokens.
    pub fn new(context: usize) -> Result<Self> {
        // SAFETY: the description is static text.
        let description = unsafe { CStr::from_ptr(smollm_describe()) };
        let description: serde_json::Value = serde_json::from_slice(description.to_bytes())?;
        let count = |ports: &str| description[ports].as_array().map_or(0, Vec::len);
        // SAFETY: all three functions are the linked model's, and so are the counts.
        let model = unsafe {
            Model::from_raw(smollm_run, smollm_message, count("inputs"), count("outputs"))
                .with_description(smollm_describe)
        };
        let mut session = Session::new(model);
        session.keep_state(&[("past_sequence_length", context)])?;
        Ok(Self { session, pool: Pool::new(0), mask: Vec::new() })
    }

    /// Takes in `tokens`, and returns the likeliest one to follow them.
    pub fn next(&mut self, tokens: &[u32]) -> Result<u32> {
        let ids: Vec<i64> = tokens.iter().map(|&token| token.into()).collect();
        self.mask.resize(self.mask.len() + ids.len(), 1);
        let new = [1, ids.len()];
        let all = [1, self.mask.len()];
        let inputs = [Input::new(&new, &ids), Input::new(&all, &self.mask)];
        let logits = &self.session.run(&inputs, Some(self.pool.executor()))?[0];
        let rows = logits.as_slice::<f32>().ok_or("the logits are not float32")?;
        let last = &rows[rows.len() - logits.shape()[2]..];
        let best = (0..).zip(last).max_by(|a, b| a.1.total_cmp(b.1));
        Ok(best.ok_or("the model has no vocabulary")?.0)
    }
}
