//! Links a model into `driver.c`, and runs that on tensors.

use olc::{ElementType, Tensor};

use crate::folder::{Folder, Outcome, has};

/// The commands that build and run a program for one system.
#[derive(Clone, Copy)]
pub struct Tools {
    pub cc: &'static str,
    pub emulator: &'static str,
    /// `NAME=VALUE`s for the emulator's environment.
    pub settings: &'static [&'static str],
    /// What ends the name of a program.
    pub suffix: &'static str,
}

pub const HOST: Tools = Tools { cc: "cc", emulator: "", settings: &[], suffix: "" };
pub const AARCH64: Tools = Tools { cc: "aarch64-linux-gnu-gcc -static", emulator: "qemu-aarch64", ..HOST };

/// The size of an `olc_tensor`, and where its `needed`, `dtype`, `rank` and `shape` lie.
const TENSOR: usize = 96;
const FIELDS: [usize; 4] = [16, 24, 28, 32];

impl Tools {
    pub fn are_installed(self) -> bool {
        [self.cc, self.emulator].iter().filter_map(|command| command.split_whitespace().next()).all(has)
    }

    /// Links `code`, which is a model named `model` with its header.
    pub fn link(self, folder: &Folder, code: &str) {
        folder.write("driver.c", include_str!("driver.c"));
        folder.run(&format!("{} driver.c {code} -lm -Wl,--fatal-warnings -o driver", self.cc)).succeeds();
    }

    /// Runs a program that these tools built, with its arguments.
    pub fn execute(self, folder: &Folder, line: &str) -> Outcome {
        let words = self.emulator.split_whitespace().chain(line.split_whitespace());
        folder.run_words(&Vec::from_iter(self.settings.iter().copied().chain(words)))
    }

    /// The outputs, or the model's message. `weights` are the driver's further arguments.
    #[track_caller]
    pub fn run(self, folder: &Folder, inputs: &[Tensor], weights: &str) -> Result<Vec<Tensor>, String> {
        folder.write("inputs", inputs.iter().flat_map(encode).collect::<Vec<_>>());
        let outcome = self.execute(folder, &format!("./driver{} inputs outputs {weights}", self.suffix));
        if outcome.code == Some(1) {
            return Err(outcome.out.trim_end().into());
        }
        outcome.succeeds();
        Ok(decode(&folder.read("outputs")))
    }
}

fn encode(tensor: &Tensor) -> Vec<u8> {
    let mut bytes = vec![0; FIELDS[0]];
    bytes.extend((tensor.bytes().len() as u64).to_le_bytes());
    bytes.extend([tensor.dtype().code(), tensor.shape().len() as i32].map(i32::to_le_bytes).as_flattened());
    bytes.extend(tensor.shape().iter().flat_map(|&size| (size as u64).to_le_bytes()));
    bytes.resize(TENSOR, 0);
    [&bytes, tensor.bytes()].concat()
}

fn decode(mut bytes: &[u8]) -> Vec<Tensor> {
    let mut tensors = Vec::new();
    while let Some((record, rest)) = bytes.split_at_checked(TENSOR) {
        let number = |at: usize| u32::from_le_bytes(*record[at..].first_chunk().unwrap()) as usize;
        let [length, dtype, rank, _] = FIELDS.map(number);
        let shape: Vec<_> = (0..rank).map(|axis| number(FIELDS[3] + 8 * axis)).collect();
        let dtype = ElementType::from_code(dtype as i32).unwrap();
        tensors.push(Tensor::from_bytes(dtype, &shape, &rest[..length]).unwrap());
        bytes = &rest[length..];
    }
    tensors
}
