//! What one program is to hold: code for one or more machines, over one set of weights.

use crate::Options;

/// The code for one machine.
#[derive(Clone, Debug)]
pub struct Variant {
    /// Tells its symbols from those of the other variants.
    pub cpu: String,
    pub options: Options,
}

#[derive(Clone, Debug)]
pub struct Bundle {
    /// A run takes the first that its processor can run. Their options differ only in the machine,
    /// its features and the schedules.
    pub variants: Vec<Variant>,
    /// The variant that chooses the algorithms and the packed formats, which the others then use.
    pub leader: usize,
    /// The variant whose kernels [`Lowered`](crate::Lowered) describes.
    pub reported: usize,
    /// Whether the caller passes the weights, as a file that starts with a
    /// [`WeightsHeader`](olc_ir::kernel::WeightsHeader).
    pub weights_apart: bool,
}

impl Bundle {
    /// One variant, which holds its weights.
    pub fn of(options: &Options) -> Self {
        let variants = vec![Variant { cpu: String::new(), options: options.clone() }];
        Self { variants, leader: 0, reported: 0, weights_apart: false }
    }

    pub(crate) fn is_fat(&self) -> bool {
        self.variants.len() > 1
    }

    /// The options of the variant with the widest vectors. What is aligned for it suits them all.
    pub(crate) fn widest(&self) -> &Options {
        let all = self.variants.iter().map(|variant| &variant.options);
        all.max_by_key(|options| options.machine.vector_bits).expect("a bundle has a variant")
    }
}
