//! Emits the stores that take several vectors at once: narrowed into one, or interleaved as channels.

use olc_ir::kernel::{Access, Binary, Elem, Op, Saturate, Value};
use olc_ir::plan::{self, Store};
use olc_ir::scalar::{self, ByteOfFloat, SIGN_SHIFT, Scalar};
use olc_ir::{DType, Expr};

use super::tile::{Point, Tile};
use crate::intervals::Intervals;
use crate::plan::vectors::channels;

/// The vectors of floats that make one of bytes.
const PACKED_VECTORS: usize = 4;

/// What is narrowed for a store.
#[derive(Clone, Copy)]
enum Source {
    /// Floats, which the machine packs into bytes.
    Floats(ByteOfFloat),
    /// Integers that give the stored value when they are saturated.
    Saturated(Scalar),
    /// Integers that have it in their low bits.
    Truncated,
}

/// A value that is yet to be stored.
struct Write<'s> {
    store: &'s Store,
    placed: Expr,
    value: Value,
}

impl<'b> Tile<'_, 'b> {
    fn is_certain(&self, store: &Store) -> bool {
        let is_plain =
            store.operands()[..] == [store.value] && !self.body.is_update() && self.stores_vectors();
        is_plain && store.guards.iter().all(|guard| self.assumed.contains(guard))
    }

    /// The byte that a store makes of a float, if the machine packs vectors of those.
    fn packed_float(&self, store: &Store) -> Option<ByteOfFloat> {
        let machine = self.cx.machine;
        let is_widest = usize::from(self.lanes) == machine.lanes(DType::F32.bytes());
        self.body.byte_of_float(store.value).filter(|byte| {
            machine.packs_bytes.contains(&byte.dtype) && is_widest && self.body.dtype(byte.real) == DType::F32
        })
    }

    /// How many points one store of `store` can take.
    fn packed_points(&self, store: &Store) -> usize {
        let lane_bytes = usize::from(self.nest.lane_bytes);
        match self.packed_float(store) {
            _ if !self.is_certain(store) => 1,
            Some(_) => PACKED_VECTORS,
            // The tile of a contraction has no registers to spare.
            None if self.nest.contraction.is_some() => 1,
            None => channels::packed_together(self.cx.machine, lane_bytes, self.body.dtype(store.value)),
        }
    }

    /// The most points that one store can take.
    pub fn most_packed(&self) -> usize {
        self.body.stores.iter().map(|store| self.packed_points(store)).max().unwrap_or(1)
    }

    /// Makes each store of some `points`, which follow each other along the vectors' axis.
    pub fn store_packed(&mut self, points: &mut [Point]) {
        for store in &self.body.stores {
            let count = self.packed_points(store);
            for points in points.chunks_mut(count) {
                if points.len() == 1 || points.len() < count || !self.pack(points, store) {
                    points.iter_mut().for_each(|point| self.store(point, store));
                }
            }
        }
    }

    /// Writes `points` with one store, if they are whole vectors that lie side by side. Returns whether it did.
    fn pack(&mut self, points: &mut [Point], store: &Store) -> bool {
        let places: Vec<Expr> = points.iter_mut().map(|point| self.place(point, &store.index)).collect();
        let follows =
            |n: usize| places[n] == &places[0] + n * usize::from(self.lanes) && points[n].mask.is_none();
        let first =
            self.as_linear(&places[0]).filter(|(_, step)| *step == 1 && (0..places.len()).all(follows));
        let Some((first, _)) = first else { return false };
        let dtype = self.body.dtype(store.value);
        let source = self.source(store);
        let mut vectors: Vec<Value> =
            points.iter_mut().map(|point| self.unpacked(point, store, source)).collect();
        let words = self.ty(DType::I32, true);
        let b = &mut self.cx.code.b;
        if let (Source::Floats(byte), Ok(reals)) = (source, vectors[..].try_into()) {
            let packed = b.op(Op::PackBytes(Saturate::to(byte.dtype), reals), words);
            let signs = i32::from_le_bytes([SIGN_SHIFT as u8; 4]);
            vectors =
                vec![if byte.is_moved { b.binary_imm(Binary::Xor, packed, signs.into()) } else { packed }];
        }
        while vectors.len() > 1 {
            let is_signed =
                vectors.len() > 2 || (dtype.is_signed() && matches!(source, Source::Saturated(_)));
            let saturate = if is_signed { Saturate::Signed } else { Saturate::Unsigned };
            vectors = vectors.chunks(2).map(|pair| b.narrow(saturate, pair[0], pair[1])).collect();
        }
        let mut access: Access = self.access(store.target, &first);
        let b = &mut self.cx.code.b;
        if b.ty(vectors[0]).elem == Elem::I32 {
            access.format = DType::I32;
        }
        b.store(access, vectors[0]);
        true
    }

    fn unpacked(&mut self, point: &mut Point, store: &Store, source: Source) -> Value {
        match source {
            Source::Floats(ByteOfFloat { real: scalar, .. }) | Source::Saturated(scalar)
                if self.body.dtype(scalar) != DType::Bool =>
            {
                self.value(point, scalar, true)
            }
            _ => {
                let (value, _) = self.value_and_address(point, store);
                let bits = self.body.dtype(store.value).bits();
                self.cx.code.b.binary_imm(Binary::And, value, (1 << bits) - 1)
            }
        }
    }

    fn source(&self, store: &Store) -> Source {
        let body = self.body;
        if let Some(byte) = self.packed_float(store) {
            return Source::Floats(byte);
        }
        let dtype = body.dtype(store.value);
        let lane = self.ty(DType::I32, true).elem.dtype();
        let mut scalar = match *body.op(store.value) {
            plan::Op::Cast(real) if body.dtype(real).is_float() => return Source::Saturated(store.value),
            plan::Op::Cast(wide) if body.dtype(wide).bytes() == lane.bytes() && dtype != DType::Bool => wide,
            _ => return Source::Truncated,
        };
        let intervals = Intervals::new(body, |_| None);
        if !intervals.of(scalar).fits(dtype) {
            return Source::Truncated;
        }
        // The instruction takes its lanes as signed, and does the work of a clamp to the ends of the type.
        while let plan::Op::Binary(op @ (scalar::Binary::Min | scalar::Binary::Max), a, b) = *body.op(scalar)
        {
            let end = if op == scalar::Binary::Min { dtype.range().1 } else { dtype.range().0 };
            let is_clamp = |&[own, limit]: &[Scalar; 2]| {
                intervals.of(limit).as_point() == Some(end) && intervals.of(own).fits(lane)
            };
            let Some([clamped, _]) = [[a, b], [b, a]].into_iter().find(is_clamp) else { break };
            scalar = clamped;
        }
        Source::Saturated(scalar)
    }

    /// Whether every store is certain, and some write the channels of pixels.
    pub fn interleaves(&self) -> bool {
        let Some(vector) = self.nest.schedule.vector else { return false };
        let stores = &self.body.stores;
        stores.iter().all(|store| self.is_certain(store))
            && stores.iter().any(|store| channels::fills_pixels(self.body, store, vector.axis))
    }

    /// Makes each store of some `points`, which have one position along the vectors' axis.
    pub fn store_channels(&mut self, points: &mut [&mut Point]) {
        let mask = points[0].mask;
        let mut writes = Vec::new();
        for point in points {
            for store in &self.body.stores {
                let (value, placed) = self.value_and_address(point, store);
                writes.push(Write { store, placed, value });
            }
        }
        writes.sort_by_cached_key(|Write { store, placed, .. }| {
            (store.target, placed - placed.offset(), placed.offset())
        });
        let mut rest = &writes[..];
        while let [Write { store, placed, value }, ..] = rest {
            let pixel = self.as_linear(placed).filter(|_| mask.is_none()).and_then(|(first, step)| {
                let pixel = rest.get(..usize::try_from(step.as_const()?).ok().filter(|&step| step > 1)?)?;
                let is_next =
                    |(n, own): (usize, &Write)| own.store.target == store.target && own.placed == placed + n;
                let is_whole = pixel.iter().enumerate().all(is_next);
                (is_whole && channels::is_shuffled(self.body.dtype(store.value))).then_some((first, pixel))
            });
            match &pixel {
                Some((first, pixel)) => {
                    let values: Vec<Value> = pixel.iter().map(|write| write.value).collect();
                    self.store_interleaved(store.target, first, &values);
                }
                None => self.write(store.target, placed, mask, *value),
            }
            rest = &rest[pixel.map_or(1, |(_, pixel)| pixel.len())..];
        }
    }
}
