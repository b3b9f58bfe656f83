//! An access must touch no byte but those of its lanes that are on, or of its blocks.

use memmap2::MmapMut;
use olc_ir::DType::{self, *};
use olc_ir::kernel::{Access, Binary, Builder, ByteOp, Elem, Op, Type, Unary, Value};
use olc_targets::{Jit, Target};
use region::page::size as page_size;

use crate::differential::configurations;
use crate::program_of;

/// A page between two that cannot be touched.
struct Guarded(MmapMut);

impl Guarded {
    fn new() -> Self {
        let memory = MmapMut::map_anon(3 * page_size()).unwrap();
        for guard in [0, 2 * page_size()] {
            // SAFETY: the page belongs to this mapping, and no reference to it is made again.
            unsafe { region::protect(memory.as_ptr().add(guard), page_size(), region::Protection::NONE) }
                .unwrap();
        }
        Self(memory)
    }

    /// Fills the page with `element`, and returns it after a call of `f(page + offset, count)`.
    fn after(&mut self, jit: &Jit, element: &[u8], offset: isize, count: u8) -> &[u8] {
        // SAFETY: the slices are the middle page, and the function has this signature.
        unsafe {
            let start = self.0.as_mut_ptr().add(page_size());
            std::slice::from_raw_parts_mut(start, page_size())
                .copy_from_slice(&element.repeat(page_size() / element.len()));
            let f: extern "C" fn(*mut u8, i64) = std::mem::transmute(jit.address("f").unwrap());
            f(start.wrapping_offset(offset), count.into());
            std::slice::from_raw_parts(start, page_size())
        }
    }
}

fn compile(target: &Target, body: impl FnOnce(&mut Builder)) -> Jit {
    let mut b = Builder::new("f", &[Type::PTR, Type::I64], None);
    body(&mut b);
    Jit::new(&program_of(b.finish(), target.machine()), target, &Vec::new()).unwrap()
}

/// Doubles the first `count` lanes at the function's pointer, or else all the others.
fn double(b: &mut Builder, format: DType, ty: Type, count: Value, takes_first: bool) {
    let first = b.op(Op::FirstLanes(count), ty.of(Elem::Bool));
    let mask = match (takes_first, b.as_lanes(first)) {
        (true, _) => first,
        (false, Some(lanes)) => b.lanes(b.ty(first), lanes.iter().map(|lane| lane ^ 1)),
        (false, None) => b.unary(Unary::Not, first),
    };
    let access = Access::new(format, b.param(0), 0).masked(Some(mask));
    let value = b.op(Op::Load(access), ty);
    let doubled = b.binary(Binary::Add, value, value);
    b.store(access, doubled);
}

#[test]
fn masked_accesses_stop_at_both_ends_of_a_mapping() {
    let mut memory = Guarded::new();
    // The bits of 1 and of 2.
    let floats: [(_, u64, u64); _] = [
        (F16, 0x3c00, 0x4000),
        (BF16, 0x3f80, 0x4000),
        (F32, 0x3f80 << 16, 1 << 30),
        (F64, 0x3ff << 52, 1 << 62),
    ];
    let usual = [U8, I8, U16, I16, I32].map(|format| (format, 1, 2)).into_iter().chain(floats);
    let narrow = [(Elem::I8, U8), (Elem::I16, U8), (Elem::I16, I8), (Elem::I16, I16)];
    let cases = usual.map(|case| (Elem::holding(case.0), case));
    let cases: Vec<_> = cases.chain(narrow.map(|(elem, format)| (elem, (format, 1, 2)))).collect();
    for (target, bits) in configurations() {
        for (&(elem, (format, before, after)), takes_first) in
            cases.iter().flat_map(|case| [(case, true), (case, false)])
        {
            let lanes = (u32::from(bits) / elem.dtype().bits()) as u8;
            let ty = Type { elem, lanes };
            let size = format.bytes();
            let [before, after] = [before, after].map(|bits| bits.to_le_bytes()[..size].to_vec());
            let mut check = |jit: &Jit, count: u8| {
                let first = usize::from(count);
                let [offset, start, doubled] = match takes_first {
                    true => [page_size() - first * size, page_size() / size - first, first],
                    false => [(first * size).wrapping_neg(), 0, usize::from(lanes) - first],
                };
                let rest = page_size() / size - start - doubled;
                let expected = [before.repeat(start), after.repeat(doubled), before.repeat(rest)].concat();
                let page = memory.after(jit, &before, offset as isize, count);
                assert!(page == expected, "{count} of {ty} as {format} on {}", target.name());
            };
            let counting = compile(&target, |b| double(b, format, ty, b.param(1), takes_first));
            (0..=lanes).for_each(|count| check(&counting, count));
            for count in [0, 1, lanes / 2 + 1, lanes - 1, lanes] {
                let fixed = compile(&target, |b| {
                    let count = b.index(count.into());
                    double(b, format, ty, count, takes_first);
                });
                check(&fixed, count);
            }
        }
    }
}

#[test]
fn blocks_stop_at_the_end_of_a_mapping() {
    let mut memory = Guarded::new();
    for (target, bits) in configurations() {
        let ty = Type { elem: Elem::I8, lanes: (bits / 8) as u8 };
        let blocks = ty.bytes() / ByteOp::BLOCK;
        for (loaded, stored) in [(4, 4), (8, 8), (16, 12), (16, 16)] {
            let jit = compile(&target, |b| {
                // The last place is the first block's, so that they are not one whole vector.
                let [from, to] = [loaded, stored].map(|bytes: u8| {
                    let place = |block| Access::new(U8, b.param(0), -(block as i32) * i32::from(bytes));
                    (1..=blocks).map(place).collect::<Vec<_>>()
                });
                let value = b.load_blocks(&from, loaded, ty);
                let doubled = b.add(value, value);
                b.store_blocks(&to, stored, doubled);
            });
            let doubled = blocks * usize::from(stored);
            let expected = [vec![1; page_size() - doubled], vec![2; doubled]].concat();
            assert!(
                memory.after(&jit, &[1], page_size() as isize, 0) == expected,
                "{stored} bytes on {}",
                target.name()
            );
        }
    }
}
