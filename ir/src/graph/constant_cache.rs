//! Keeps the results of recipes, for a caller that compiles one model many times.

use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashMap;

use super::constant::Recipe;
use super::{Constant, ScalarOp, Value};
use crate::Tensor;

/// Data of at most this size is told apart by its contents, and larger data by its address.
const SMALL_BYTES: usize = 1 << 14;

struct Entry {
    tensor: Tensor,
    last_use: u64,
    /// Keeps the data whose addresses are in the key from being freed and reused.
    _recipe: Constant,
}

/// The contents of constants, found again when another compilation derives them in the same way.
#[derive(Default)]
pub struct ConstantCache {
    entries: FxHashMap<u64, Entry>,
    uses: u64,
}

fn fingerprint(constant: &Constant, hasher: &mut DefaultHasher) {
    match constant {
        Constant::Data(Tensor { dtype, shape, bytes }) if bytes.len() <= SMALL_BYTES => {
            (dtype, shape, &bytes[..]).hash(hasher);
        }
        Constant::Data(Tensor { dtype, shape, bytes }) => (dtype, shape, bytes.as_ptr()).hash(hasher),
        Constant::Derived(recipe) => {
            let Recipe { compute, inputs, dtype, shape, .. } = &**recipe;
            // Each compilation numbers its tensors differently.
            let renumber = |value: &mut Value| {
                let position = inputs.iter().position(|(input, _)| input == value);
                *value = Value::from_u32(position.unwrap_or(inputs.len()) as u32);
            };
            let mut compute = compute.clone();
            for (op, _) in compute.scalars.values_mut() {
                if let ScalarOp::Read(value, _) = op {
                    renumber(value);
                }
            }
            compute
                .stores
                .iter_mut()
                .map(|store| &mut store.target)
                .chain(&mut compute.initial)
                .for_each(renumber);
            (compute, dtype, shape).hash(hasher);
            inputs.iter().for_each(|(_, input)| fingerprint(input, hasher));
        }
    }
}

impl Constant {
    /// A hash that is equal for constants that are derived in the same way from the same data, in any graph.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        fingerprint(self, &mut hasher);
        hasher.finish()
    }
}

impl ConstantCache {
    /// What [`Constant::tensor`] gives.
    pub fn tensor(&mut self, constant: &Constant) -> Tensor {
        let Constant::Derived(recipe) = constant else { return constant.tensor() };
        let key = constant.fingerprint();
        let tensor = match self.entries.get(&key) {
            Some(entry) => entry.tensor.clone(),
            None => recipe.carry_out_with(|input| self.tensor(input)).expect("it checks no index"),
        };
        self.uses += 1;
        self.entries
            .insert(key, Entry { tensor: tensor.clone(), last_use: self.uses, _recipe: constant.clone() });
        tensor
    }

    /// Forgets all but the most recently used `bytes`.
    pub fn trim(&mut self, bytes: usize) {
        let mut ages: Vec<_> = self.entries.values().map(|e| (e.last_use, e.tensor.bytes.len())).collect();
        ages.sort_unstable();
        let mut total = 0;
        let excess = ages.into_iter().rev().find(|(_, size)| {
            total += size;
            total > bytes
        });
        self.entries.retain(|_, entry| excess.is_none_or(|(last_use, _)| entry.last_use > last_use));
    }
}
