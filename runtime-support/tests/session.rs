//! The safe wrapper, on a model that is written here against the C interface.

use std::ffi::c_char;

use olc_runtime::{Error, Input, Model, Pool, Session, abi};

/// Outputs its input, and then its seed and worker count. It asks for its workspace in a second
/// round, as a model does when a size depends on computed data.
unsafe extern "C" fn run(
    inputs: *const abi::Tensor,
    outputs: *mut abi::Tensor,
    workspace: *mut abi::Buffer,
    context: *const abi::Context,
) -> i32 {
    // SAFETY: the session passes one input and two outputs, and the writes follow a check of capacity.
    unsafe {
        let input = &*inputs;
        let [copy, facts] = &mut *outputs.cast::<[abi::Tensor; 2]>();
        let workspace = &mut *workspace;
        if input.rank == 0 {
            return 2;
        }
        copy.buffer.needed = input.buffer.capacity;
        facts.buffer.needed = 16;
        if [&copy, &facts].iter().any(|output| output.buffer.needed > output.buffer.capacity) {
            return abi::GROW;
        }
        workspace.needed = input.shape[0] as usize;
        if workspace.needed > workspace.capacity {
            return abi::GROW;
        }
        assert!(input.dtype != 1 || input.buffer.data.cast::<f32>().is_aligned());
        assert_eq!((workspace.data.addr() | copy.buffer.data.addr()) % 64, 0);
        copy.buffer.data.copy_from(input.buffer.data, input.buffer.capacity);
        *copy = abi::Tensor { buffer: copy.buffer, ..*input };
        let workers = (*context).executor.as_ref().map_or(0, |executor| executor.workers);
        facts.buffer.data.cast::<[u64; 2]>().write([(*context).seed, workers as u64]);
        facts.dtype = 13;
        facts.rank = 1;
        facts.shape[0] = 2;
        abi::OK
    }
}

extern "C" fn message(_: i32) -> *const c_char {
    c"input \"x\" needs an axis".as_ptr()
}

fn session() -> Session {
    // SAFETY: the functions above keep the contract of a compiled model.
    Session::new(unsafe { Model::from_raw(run, message, 1, 2) })
}

#[test]
fn buffers_grow_and_are_used_again() {
    let mut session = session();
    let pool = Pool::new(2);
    session.set_seed(9);
    for count in [0, 3, 1 << 20, 5] {
        let numbers: Vec<_> = (0..count).map(|number| number as f32).collect();
        let outputs = session.run(&[Input::new(&[count, 1], &numbers)], Some(pool.executor())).unwrap();
        assert_eq!((outputs[0].shape(), outputs[0].as_slice()), (&[count, 1][..], Some(&numbers[..])));
        assert_eq!((outputs[0].as_slice::<i32>(), outputs[1].as_slice::<u64>()), (None, Some(&[9, 2][..])));
    }
}

#[test]
fn misaligned_bytes_are_copied() {
    let mut session = session();
    let bytes = Vec::from_iter(0..12);
    for window in bytes.windows(8) {
        assert_eq!(session.run(&[Input::from_bytes(1, &[2], window)], None).unwrap()[0].bytes(), window);
    }
}

#[test]
fn strings_outlive_the_input() {
    let mut first = session();
    let mut second = session();
    let words = || [c"one".to_owned(), c"".to_owned()];
    let outputs = first.run(&[Input::strings(&[2], &words())], None).unwrap();
    assert_eq!(second.run(&[outputs[0].as_input()], None).unwrap()[0].strings(), Some(&words()[..]));
}

#[test]
fn errors_name_their_cause() {
    let mut session = session();
    let mut error = |inputs: &[Input]| session.run(inputs, None).unwrap_err();
    assert_eq!(error(&[]).to_string(), "the model takes 1 input(s), not 0");
    assert_eq!(error(&[Input::new(&[], &[true])]).to_string(), "input \"x\" needs an axis");
    assert!(matches!(error(&[Input::new(&[1; 9], &[1u8])]), Error::InputShape { input: 0, .. }));
    assert!(matches!(error(&[Input::from_bytes(8, &[1], &[1; 8])]), Error::StringBytes { input: 0, .. }));
    assert!(matches!(error(&[Input::new(&[1 << 62], &[1u8])]), Error::OutOfMemory { .. }));
    assert_eq!(session.run(&[Input::new(&[1], &[true])], None).unwrap()[0].as_slice(), Some(&[true][..]));
}
