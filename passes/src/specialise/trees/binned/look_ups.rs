//! Encodes the tables in which [bytes pick words](ForestBlock).

use olc_ir::plan::ForestBlock;

const CHUNK: usize = ForestBlock::CHUNK;

/// The chunks of one look-up after another.
#[derive(Default)]
pub struct LookUps {
    words: Vec<i32>,
}

/// How many chunks a look-up of so many words has.
pub fn chunks(words: usize) -> usize {
    words.div_ceil(CHUNK)
}

impl LookUps {
    /// The first chunk of the look-up that is added next.
    pub fn next(&self) -> i32 {
        chunks(self.words.len()) as i32
    }

    pub fn add(&mut self, words: &[i32]) {
        let word = |position: usize| words.get(position).copied().unwrap_or(0);
        let entry = |position: usize| word(position) ^ position.checked_sub(CHUNK).map_or(0, word);
        for start in (0..words.len()).step_by(CHUNK) {
            let plane =
                |byte: usize| (start..start + CHUNK).map(move |position| entry(position).to_le_bytes()[byte]);
            let bytes: Vec<u8> = (0..size_of::<i32>()).flat_map(plane).collect();
            self.words.extend(bytes.as_chunks().0.iter().copied().map(i32::from_le_bytes));
        }
    }

    pub fn finish(mut self) -> Vec<i32> {
        self.words.extend([0; ForestBlock::MARGIN]);
        self.words
    }
}
