//! Lengthens caches ahead of the runs that need it, so that each run can add its rows in place.

use super::size::Size;
use super::{Pair, position};
use crate::json::Value;
use crate::{Error, abi};

/// A cache that is full gets one part in this many to spare, and some rows more.
const SPARE_SHARE: usize = 4;
const SPARE_ROWS: usize = 64;

#[derive(Clone, Copy, Debug)]
struct PairAxis {
    pair: usize,
    axis: usize,
}

/// An entry of the description's `capacities`.
#[derive(Debug)]
struct Cache {
    of: PairAxis,
    /// A run needs the sum of these.
    given: Vec<Size>,
    kept: Vec<PairAxis>,
}

/// The caches that have one dimension for their capacity.
#[derive(Debug)]
pub(super) struct Room {
    pub dimension: String,
    most: usize,
    caches: Vec<Cache>,
}

impl Room {
    /// Those that the description of a `model` lists. `kept` has the position of the input of each pair.
    pub fn all(model: &Value, kept: &[usize]) -> Result<Vec<Self>, Error> {
        let inputs = model["inputs"].list();
        let place = |entry: &Value| -> Result<_, Error> {
            let input = position(inputs, &entry["input"])?;
            let axis = entry["axis"].number().unwrap_or_default();
            let pair = kept.iter().position(|&own| own == input).map(|pair| PairAxis { pair, axis });
            Ok((input, axis, pair))
        };
        let mut rooms: Vec<Self> = Vec::new();
        for entry in model["capacities"].list() {
            let (input, axis, Some(of)) = place(entry)? else { continue };
            let Some(dimension) = inputs[input]["shape"][axis].text() else { continue };
            let extra = Size::Fixed(entry["extra"].number().unwrap_or_default());
            let mut cache = Cache { of, given: vec![extra], kept: Vec::new() };
            for need in entry["needs"].list() {
                match place(need)? {
                    (_, _, Some(kept)) => cache.kept.push(kept),
                    (input, axis, None) => cache.given.push(Size::Axis { input, axis }),
                }
            }
            match rooms.iter_mut().find(|room| room.dimension == dimension) {
                Some(room) => room.caches.push(cache),
                None => {
                    let most = model["ranges"][dimension]["max"].number().unwrap_or(usize::MAX);
                    rooms.push(Self { dimension: dimension.into(), most, caches: vec![cache] });
                }
            }
        }
        Ok(rooms)
    }

    /// Whether this axis of a pair counts the rows that are in use.
    pub fn has_length(&self, pair: usize, axis: usize) -> bool {
        self.caches.iter().flat_map(|cache| &cache.kept).any(|own| (own.pair, own.axis) == (pair, axis))
    }

    /// Leaves all its caches as long as each other, and long enough for a run on `inputs`.
    pub fn make(&self, pairs: &mut [Pair], inputs: &[abi::Tensor]) -> Result<(), Error> {
        let size = |PairAxis { pair, axis }| pairs[pair].tensor.shape()[axis];
        let need = |cache: &Cache| {
            let given = cache.given.iter().map(|size| size.of(inputs));
            given.chain(cache.kept.iter().copied().map(size)).fold(0, usize::saturating_add)
        };
        let needed = self.caches.iter().map(need).max().unwrap_or_default();
        let mut capacity = self.caches.iter().map(|cache| size(cache.of)).max().unwrap_or_default();
        if needed > capacity {
            capacity = needed.saturating_add(needed / SPARE_SHARE + SPARE_ROWS).min(self.most);
        }
        self.caches.iter().try_for_each(|Cache { of, .. }| pairs[of.pair].tensor.lengthen(of.axis, capacity))
    }
}
