//! A session's answers to a model that asks for memory in mid-run.

use std::ffi::c_char;
use std::sync::atomic::{AtomicUsize, Ordering};

use olc_runtime::{Error, Input, Model, Session, abi};

static CALLS: AtomicUsize = AtomicUsize::new(0);

/// Asks for an extra block of each size in its input, fills it, and outputs the blocks' addresses.
unsafe extern "C" fn run(
    input: *const abi::Tensor,
    output: *mut abi::Tensor,
    _workspace: *mut abi::Buffer,
    context: *const abi::Context,
) -> i32 {
    CALLS.fetch_add(1, Ordering::Relaxed);
    // SAFETY: the session passes one input of `u64` and one output, and each write follows a check of capacity.
    unsafe {
        let input = &*input;
        let output = &mut *output;
        let context = &*context;
        let has = |which: i64, buffer: &mut abi::Buffer, needed: usize| {
            if buffer.capacity < needed {
                buffer.needed = needed;
                context.supply.unwrap()(context.supply_closure, which, buffer);
            }
            buffer.needed = needed;
            buffer.capacity >= needed
        };
        let sizes = std::slice::from_raw_parts(input.buffer.data.cast::<usize>(), input.shape[0] as usize);
        let mut blocks = Vec::new();
        for (&size, mark) in sizes.iter().zip(0..) {
            let mut block = abi::Buffer::default();
            if !has(abi::SUPPLY_EXTRA, &mut block, size) {
                return abi::GROW;
            }
            block.data.write_bytes(mark, size);
            blocks.push(block.data.cast::<u8>());
        }
        assert!(blocks.iter().zip(0..).all(|(block, mark)| block.read() == mark));
        if !has(0, &mut output.buffer, size_of_val(sizes)) {
            return abi::GROW;
        }
        output.buffer.data.copy_from(blocks.as_ptr().cast(), size_of_val(sizes));
        *output = abi::Tensor { buffer: output.buffer, ..*input };
        abi::OK
    }
}

extern "C" fn message(_: i32) -> *const c_char {
    c"no message".as_ptr()
}

#[test]
fn a_run_is_one_call_and_its_blocks_serve_the_next() {
    // SAFETY: the functions above keep the contract of a compiled model.
    let mut session = Session::new(unsafe { Model::from_raw(run, message, 1, 1) });
    let mut blocks = |sizes: &[u64]| {
        let before = CALLS.load(Ordering::Relaxed);
        let outputs = session.run(&[Input::new(&[sizes.len()], sizes)], None);
        assert_eq!(CALLS.load(Ordering::Relaxed), before + 1);
        outputs.map(|outputs| outputs[0].bytes().to_vec())
    };
    for sizes in [&[100, 5000, 70][..], &[9000, 1], &[1, 1, 1, 1, 3 << 20], &[64]] {
        assert_eq!(blocks(sizes).unwrap(), blocks(sizes).unwrap());
        assert!(matches!(blocks(&[10, 1 << 62]), Err(Error::OutOfMemory { .. })));
    }
}
