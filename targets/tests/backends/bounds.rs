//! An access must touch no byte past its last lane that is on.

use memmap2::MmapMut;
use olc_ir::DType::{self, *};
use olc_ir::kernel::{Access, Binary, Builder, Elem, Op, Type};
use olc_targets::Jit;

use crate::differential::configurations;
use crate::program_of;

const PAGE: usize = 4096;

unsafe extern "C" {
    fn mprotect(start: *mut u8, length: usize, protection: i32) -> i32;
}

/// Doubles the last `count` elements before its first argument. The second is the count again.
fn double_last(b: &mut Builder, format: DType, lanes: u8, count: u8) {
    let ty = Type { elem: Elem::holding(format), lanes };
    let mask = (count < lanes).then(|| b.op(Op::FirstLanes(b.param(1)), ty.of(Elem::Bool)));
    let access = Access::new(format, b.param(0), -i32::from(count) * format.bytes() as i32).masked(mask);
    let value = b.load(access, lanes);
    let doubled = b.binary(Binary::Add, value, value);
    b.store(access, doubled);
}

#[test]
fn accesses_stop_at_the_end_of_a_mapping() {
    let mut memory = MmapMut::map_anon(2 * PAGE).unwrap();
    let end = memory.as_mut_ptr().wrapping_add(PAGE);
    // SAFETY: the second page belongs to this mapping, and no reference to it is made again.
    assert_eq!(unsafe { mprotect(end, PAGE, 0) }, 0);
    // The bits of 1 and of 2.
    let floats = [
        (F16, 0x3c00, 0x4000),
        (BF16, 0x3f80, 0x4000),
        (F32, 0x3f80 << 16, 1 << 30),
        (F64, 0x3ff << 52, 1 << 62),
    ];
    let formats = [U8, I8, U16, I16, I32].map(|format| (format, 1, 2)).into_iter().chain(floats);
    for (target, bits) in configurations() {
        for (format, before, after) in formats.clone() {
            let lanes = (u32::from(bits) / format.bits().max(32)) as u8;
            for count in [0, 1, lanes - 1, lanes] {
                let mut b = Builder::new("f", &[Type::PTR, Type::I64], None);
                double_last(&mut b, format, lanes, count);
                let jit = Jit::new(&program_of(b.finish(), target.machine()), &target, &Vec::new()).unwrap();
                let element = |bits: u64| bits.to_le_bytes()[..format.bytes()].to_vec();
                // SAFETY: the slice is the first page, and the function has this signature.
                let page = unsafe {
                    let page = std::slice::from_raw_parts_mut(end.sub(PAGE), PAGE);
                    page.copy_from_slice(&element(before).repeat(PAGE / format.bytes()));
                    let f: extern "C" fn(*mut u8, i64) = std::mem::transmute(jit.address("f").unwrap());
                    f(end, count.into());
                    std::slice::from_raw_parts(end.sub(PAGE), PAGE)
                };
                let expected = [element(before), element(after).repeat(count.into())].concat();
                assert!(page.ends_with(&expected), "{count} of {lanes} {format} on {}", target.name());
            }
        }
    }
}
