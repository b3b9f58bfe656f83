//! Works out a row of a matrix product with plain loops, so that large products of constants can be folded.
//!
//! Each sum is added up in f64 and in order, so it has the bits that the general evaluator would give it.

/// The points whose sums run side by side.
const ABREAST: usize = 16;

/// Elements of `f32`, at a position that is linear in the point of the row and in the step of the sum.
pub(super) struct Factor<'a> {
    pub bytes: &'a [u8],
    pub first: i64,
    pub per_point: i64,
    pub per_step: i64,
}

impl Factor<'_> {
    /// The elements of `N` neighbouring points.
    #[inline(always)]
    fn load<const N: usize>(&self, point: usize, step: i64) -> [f64; N] {
        let first = self.first + self.per_point * point as i64 + self.per_step * step;
        let elements = self.bytes.as_chunks().0;
        let widen = |bytes| f64::from(f32::from_le_bytes(bytes));
        match self.per_point {
            0 => [widen(elements[first as usize]); N],
            1 => elements[first as usize..].first_chunk().expect("the row lies inside").map(widen),
            stride => std::array::from_fn(|n| widen(elements[(first + stride * n as i64) as usize])),
        }
    }
}

pub(super) fn sums(factors: &[Factor; 2], points: usize, steps: i64) -> Vec<f64> {
    let whole = points - points % ABREAST;
    let many = (0..whole).step_by(ABREAST).flat_map(|point| abreast::<ABREAST>(factors, point, steps));
    many.chain((whole..points).flat_map(|point| abreast::<1>(factors, point, steps))).collect()
}

fn abreast<const N: usize>([a, b]: &[Factor; 2], point: usize, steps: i64) -> [f64; N] {
    let mut totals = [0.0; N];
    for step in 0..steps {
        let a = a.load::<N>(point, step);
        let b = b.load::<N>(point, step);
        totals.iter_mut().zip(a.iter().zip(&b)).for_each(|(total, (a, b))| *total += a * b);
    }
    totals
}
