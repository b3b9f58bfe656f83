//! The text of a random function must parse back to one that does the same.

use cranelift_entity::EntityRef;
use fastrand::Rng;
use olc_ir::kernel::{FuncId, Program, interpret, verify};
use olc_ir::{Dot, Machine};

use crate::random::{self, Generator};

#[test]
fn random_functions_survive_printing_and_parsing() {
    let input = random::input(&mut Rng::with_seed(1));
    let machine = Machine { channels: true, matrices: &[Dot::U8_I8], ..Machine::BASELINE };
    for (seed, bits) in (0..150).zip([128, 256, 512].into_iter().cycle()) {
        let mut generator = Generator::new(seed, &machine, bits, 20);
        generator.statements(20, 0);
        let (function, output_size) = generator.finish();
        let program = Program { functions: [function].into_iter().collect(), ..Program::default() };
        let text = program.to_string();
        let parsed = Program::parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_eq!(verify(&parsed), Ok(()));
        assert_eq!(parsed.to_string(), text);
        let [expected, found] = [program, parsed].map(|program| {
            let mut output = vec![0x55u8; output_size];
            let args = [input.as_ptr() as i64, output.as_mut_ptr() as i64];
            // SAFETY: the function has this signature, and stays inside both buffers.
            unsafe { interpret(&program, std::ptr::null(), FuncId::new(0), &args) };
            output
        });
        assert!(found == expected, "{text}");
    }
}
