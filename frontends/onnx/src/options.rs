//! What a caller says about a model.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::PathBuf;

use bytes::Bytes;
use olc_ir::SizeRange;

use crate::{ElemType, Error, Result, TensorData};

#[derive(Clone, Debug)]
pub enum ModelSource {
    Path(PathBuf),
    /// External data is looked for in `folder`.
    Bytes {
        bytes: Bytes,
        folder: Option<PathBuf>,
    },
}

#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// Sizes for open dimensions, by name.
    pub dims: BTreeMap<String, usize>,
    /// Ranges for open dimensions, by name. A run outside one fails.
    pub ranges: BTreeMap<String, DimRange>,
    /// Whole shapes for inputs. They pin the named dimensions that they cover, in other inputs too.
    pub input_shapes: BTreeMap<String, Vec<usize>>,
    /// Inputs that become constants. Each is cast to its input's type, and a scalar takes its rank.
    pub constants: BTreeMap<String, TensorData>,
    /// By their names.
    pub state: Vec<StatePair<String>>,
    pub cache: CacheFormat,
    /// Whether each cache that a Concat lengthens becomes a buffer with room to spare, and a length.
    pub appends_in_place: bool,
    /// Tensors of the main graph to give in place of the file's outputs. Inputs that they do not need are dropped.
    pub outputs: Vec<String>,
    /// Whether a decoder gives its logits for the last token alone.
    pub last_token: bool,
    /// Whether a run fails at the first node that makes a NaN or an infinity.
    pub finds_nan: bool,
    pub feed: Option<Feed>,
}

/// The form of what a caller gives that has more to give than tensors of declared ranks, as Python has.
///
/// With one, a sequence crosses the interface as several tensors, and an optional as its element or nothing.
#[derive(Clone, Debug, Default)]
pub struct Feed {
    /// Inputs that are given though they have initializers.
    pub overridden: BTreeSet<String>,
    /// Optional inputs that are left out.
    pub absent: BTreeSet<String>,
    /// For inputs that declare none. That of a sequence is the rank of its tensors.
    pub ranks: BTreeMap<String, usize>,
}

impl ImportOptions {
    /// The range of the dimension `name`, which is any size if it is given none.
    pub fn range(&self, name: &str) -> Result<SizeRange> {
        self.ranges.get(name).map_or(Ok(SizeRange::ANY), |range| range.checked(name))
    }
}

/// A range as a caller gives it, which may be empty or too large.
#[derive(Clone, Copy, Debug)]
pub struct DimRange {
    pub start: Bound<usize>,
    pub end: Bound<usize>,
}

impl DimRange {
    fn checked(self, name: &str) -> Result<SizeRange> {
        let least = match self.start {
            Bound::Included(size) => size as i128,
            Bound::Excluded(size) => size as i128 + 1,
            Bound::Unbounded => 0,
        };
        let most = match self.end {
            Bound::Included(size) => Some(size as i128),
            Bound::Excluded(size) => Some(size as i128 - 1),
            Bound::Unbounded => None,
        };
        let refusal = |why: String| Error::usage(format!("the range of \"{name}\" {why}")).whole();
        if let Some(most) = most.filter(|&most| most < least) {
            return Err(refusal(format!("is empty: no size is at least {least} and at most {most}")));
        }
        let narrow = |end: i128| end.try_into().unwrap_or(i64::MAX);
        SizeRange::new(narrow(least), most.map(narrow)).ok_or_else(|| {
            refusal(format!("reaches {}, and the limit is {}", most.unwrap_or(least), SizeRange::MAX_END))
                .help("leave the end out if there is no greatest size")
        })
    }
}

/// An input and an output that the caller may give one buffer.
#[derive(Clone, Copy, Debug)]
pub struct StatePair<T> {
    pub past: T,
    pub present: T,
}

/// How to store a key-value cache. By default, that is as the file has it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CacheFormat {
    pub elem: Option<ElemType>,
    /// The tokens in a page.
    pub page_size: Option<usize>,
}

impl CacheFormat {
    const MAX_PAGE: usize = 1 << 16;

    pub(crate) fn check(self) -> Result<()> {
        if let Some(elem) = self.elem.filter(|elem| ![ElemType::F16, ElemType::I8].contains(elem)) {
            return Err(Error::usage(format!("a cache can be of float16 or int8, not {elem}")));
        }
        match self.page_size.filter(|size| !(1..=Self::MAX_PAGE).contains(size)) {
            Some(size) => {
                Err(Error::usage(format!("a page holds 1 to {} tokens, not {size}", Self::MAX_PAGE)))
            }
            None => Ok(()),
        }
    }
}
