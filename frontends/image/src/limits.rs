//! What a pipeline may ask for. The manual lists them.

pub const FILE_BYTES: u64 = 4 << 20;
/// Of stages, and so of inputs, of parameters and of outputs.
pub const ENTRIES: usize = 1000;
/// The width or the height of an image.
pub const SIDE: i64 = 1 << 16;
/// The last two sizes of a tensor that a stage reads as an image, so that its positions fit an `i32`.
pub const TENSOR_SIDE: i64 = 1 << 30;
pub const CHANNELS: i64 = 4096;
/// The channels that are worked out one by one, as by a list of formulas.
pub const PLANES: usize = 16;
/// The side of a box, or of a rectangle for dilation and erosion.
pub const WINDOW: i64 = 4095;
/// The length of a kernel along one axis.
pub const KERNEL_LENGTH: i64 = 511;
/// The side of a kernel that has rows and columns.
pub const KERNEL_SIDE: i64 = 63;
/// The side of a shape for dilation and erosion that is no rectangle.
pub const SHAPE_SIDE: i64 = 21;
pub const MEDIAN_SIDE: i64 = 7;
/// The entries of a look-up table, and the bins of a histogram.
pub const TABLE_ENTRIES: i64 = 1 << 16;
pub const PARAMETER_ELEMENTS: i64 = 1 << 20;
/// The numbers, names, operators and calls in one formula.
pub const FORMULA_NODES: usize = 1000;
pub const FORMULA_DEPTH: usize = 50;
