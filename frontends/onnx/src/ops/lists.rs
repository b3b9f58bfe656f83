//! Lists of sizes or axes whose length only a run decides. Their operator is built for each length.

use olc_ir::graph::Builder;

use super::Operator;
use crate::values::{Case, Selector, Variants};
use crate::{Item, MAX_PORT_RANK, Result};

impl Operator {
    /// Whether an input is a list of sizes or axes.
    fn takes_list(&self, position: usize) -> bool {
        let positions: &[usize] = match self.name {
            _ if !self.domain.is_empty() => &[],
            "ConstantOfShape" => &[0],
            "CenterCropPad" | "Expand" | "Reshape" | "Squeeze" | "Tile" | "Unsqueeze" => &[1],
            name if name.starts_with("Reduce") => &[1],
            "Pad" => &[1, 3],
            "Resize" => &[3],
            "Slice" => &[1, 2, 3, 4],
            _ => &[],
        };
        positions.contains(&position)
    }

    /// Gives each list of an open length among `inputs` a variant for each length that it may have.
    pub fn vary_lists(&self, b: &mut Builder, inputs: &mut [Item]) -> Result<()> {
        let rank =
            inputs.first().and_then(|first| first.tensor().ok()).map_or(0, |first| b.rank(first.value));
        for (position, input) in
            inputs.iter_mut().enumerate().filter(|(position, _)| self.takes_list(*position))
        {
            let Item::Tensor(list) = *input else { continue };
            let [length] = &b.shape(list.value)[..] else { continue };
            if length.as_const().is_some() {
                continue;
            }
            let longest = match (self.name, position) {
                ("Pad", 1) => 2 * rank,
                ("Unsqueeze", _) => MAX_PORT_RANK.saturating_sub(rank),
                ("ConstantOfShape" | "Expand" | "Reshape", _) => MAX_PORT_RANK,
                _ => rank,
            };
            b.require([-length + longest], |_| {
                format!("is given a list of more than {longest} sizes or axes")
            })?;
            let cases = (0..=longest).map(|length| Case::reshaped(list, vec![length.into()]));
            *input = Variants::item(Selector::new(length.clone(), longest + 1), cases.collect());
        }
        Ok(())
    }
}
