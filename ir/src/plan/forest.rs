//! A forest as a routine, which takes a block of rows through its trees with a byte for each row.
//!
//! It first *bins* each column: the bin of a row is how many of the column's thresholds its feature is above. A test
//! is then one comparison of bytes. The leaves of a tree are numbered from low to high, and the leaf of a row is the
//! greatest that any test moves it to.
//!
//! A *look-up* is a table of up to 128 words in which bytes pick. It has a *chunk* for each 16 of them, which holds
//! their first bytes, then their second bytes, and so on. The word at a position is the exclusive or of the entries at
//! its place in its own chunk and in all earlier ones.

use super::Buffer;
use crate::Expr;

/// A block of rows of an [`Op::Forest`](crate::graph::Op::Forest) that sums `f32`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ForestBlock {
    pub features: Buffer,
    pub output: Buffer,
    pub first_row: Expr,
    pub rows: Expr,
    /// The features of a row, and its targets.
    pub width: Expr,
    pub targets: usize,
    /// Constants of `i32`: lists of [`ColumnRecord`], [`TreeRecord`] and [`TestRecord`], and the chunks of all look-ups.
    pub columns: Buffer,
    pub trees: Buffer,
    pub tests: Buffer,
    pub look_ups: Buffer,
    /// Without this, a tree has a look-up of weights for each of its targets. With it, a leaf picks one of these rows,
    /// which have a weight for every target and lie a [pitch](Self::pitch) apart.
    pub weight_rows: Option<Buffer>,
    /// Scratch with a byte for each row: for each column, and for each test of a tree and one more.
    pub bins: Buffer,
    pub gates: Buffer,
    /// Scratch for the sums. It is `[target, row]`, or with rows of weights `[row, target]` at their [span](Self::span).
    pub totals: Buffer,
}

impl ForestBlock {
    /// The most rows of a block.
    pub const ROWS: usize = 128;
    /// The words of a chunk, and the most of a look-up.
    pub const CHUNK: usize = 16;
    pub const MAX_LOOK_UP: usize = 128;
    /// The most steps of the search for a bin, and the most tests of a symmetric tree.
    pub const MAX_LEVELS: usize = 8;
    pub const MAX_DEPTH: usize = 16;
    /// How many trees add their rows of weights together. Those that there are must be a multiple of this.
    pub const BATCH: usize = 4;
    /// The words of the widest vector, which may be loaded from the last of a table's.
    pub const MARGIN: usize = 16;

    /// The weights that are read of a row.
    pub fn span(targets: usize) -> usize {
        if targets == 1 { 1 } else { targets.next_multiple_of(Self::MARGIN) }
    }

    /// The distance between rows of weights, none of which straddles more cache lines than it must.
    pub fn pitch(targets: usize) -> usize {
        targets.next_power_of_two().min(Self::span(targets))
    }

    /// The byte for a bin or a threshold's place. The order is reversed, so that a test's own byte is the greater.
    pub fn byte_of_bin(bin: u8) -> u8 {
        bin ^ 0x7f
    }
}

/// Defines a record of `i32`, and a module with the position of each field.
macro_rules! record {
    ($(#[$about:meta])* $name:ident, $fields:ident { $($(#[$doc:meta])* $field:ident $variant:ident),+ $(,)? }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name {
            $($(#[$doc])* pub $field: i32),+
        }

        /// The position of each field in its record.
        #[derive(Clone, Copy)]
        pub enum $fields {
            $($variant),+
        }

        impl $name {
            pub const WORDS: usize = [$($fields::$variant),+].len();

            pub fn words(self) -> [i32; Self::WORDS] {
                [$(self.$field),+]
            }

            pub fn from_words([$($field),+]: [i32; Self::WORDS]) -> Self {
                Self { $($field),+ }
            }
        }
    };
}

record! {
    /// A feature, and up to 255 thresholds of it. They are keys: the sign and the magnitude of an `f32`, as an integer.
    ColumnRecord, ColumnField {
        feature Feature,
        /// The key of NaN.
        nan Nan,
        /// The steps of a binary search. Each has a look-up with the thresholds of its level, twice as many as the last.
        levels Levels,
        /// The first chunk of those look-ups.
        table Table,
    }
}

record! {
    TreeRecord, TreeField {
        first_test FirstTest,
        end_test EndTest,
        /// 1 if each test gives one bit of the leaf's number, the first the highest.
        symmetric Symmetric,
        /// The first chunk of its look-ups. With rows of weights it has one, of their offsets in bytes. A symmetric
        /// tree then has none, and this is the offset of its first row, which those of its other leaves follow.
        table Table,
        /// The chunks of each look-up.
        chunks Chunks,
        /// The targets that have a look-up of weights.
        first_target FirstTarget,
        end_target EndTarget,
    }
}

record! {
    /// Holds for the rows whose bin is above a threshold, and whose gate is open.
    TestRecord, TestField {
        /// The offset of its column's bins, in bytes.
        column Column,
        /// A [byte](ForestBlock::byte_of_bin), four times over.
        threshold Threshold,
        /// The offset of the rows that get as far as this test. Gate 0 has all rows, and gate `n` those for which
        /// the tree's `n`th test holds.
        gate Gate,
        /// The first leaf on its high side, four times over.
        leaf Leaf,
    }
}
