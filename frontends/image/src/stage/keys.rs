//! The keys that many operations have.

use olc_ir::DType;

use crate::document::{Choice, Key, Names, Numbers, Real, Whole};
use crate::limits;
use crate::pixels::{BorderMode, LAYOUTS, Layout, RANGES, Range, STANDARDS, Standard, TYPES};

pub const SIDE: Whole = Whole { least: 1, most: limits::SIDE };

pub const INPUT: Key<Names> = Key::new("input", Names, "What it reads.")
    .aliases(&["inputs", "from"])
    .or_else("the stage before, or the first input");

pub const TYPE: Key<Choice<DType>> =
    Key::new("type", TYPES, "The type of the result. Values are rounded and saturated, and never scaled.")
        .aliases(&["dtype"])
        .or_else("the input's, unless the operation says otherwise");

pub const LAYOUT: Key<Choice<Layout>> =
    Key::new("layout", LAYOUTS, "How an output lays out the result's channels. Later stages keep it.")
        .or_else("the input's");

const BORDERS: Choice<BorderMode> = Choice(&[
    (BorderMode::Repeat, &["repeat", "edge", "repeat-edge", "replicate", "clamp"]),
    (BorderMode::Constant, &["constant"]),
    (BorderMode::Mirror, &["mirror", "reflect-101"]),
    (BorderMode::Wrap, &["wrap"]),
]);

pub const BORDER: Key<Choice<BorderMode>> =
    Key::new("border", BORDERS, "What lies beyond the edges.").or("\"repeat\"");

/// For the operations whose results show their borders.
pub const CONSTANT_BORDER: Key<Choice<BorderMode>> = BORDER.or("\"constant\"");

pub const FILL: Key<Numbers> =
    Key::new("fill", Numbers::PIXEL, "The pixel of a constant border, which is then the default.")
        .aliases(&["border_value"])
        .or("0");

pub const WHITE: Key<Real> =
    Key::new("white", Real { least: 0.001, most: 4294967296.0 }, "The value of full brightness.");

pub const STANDARD: Key<Choice<Standard>> =
    Key::new("standard", STANDARDS, "How much red, green and blue count towards luma.")
        .or_else("`\"bt601\"`");

pub const RANGE: Key<Choice<Range>> =
    Key::new("range", RANGES, "Whether YUV has video's range, with luma from 16 to 235.")
        .or_else("`\"limited\"`");
