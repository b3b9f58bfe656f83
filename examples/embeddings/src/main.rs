//! Ranks sentences by how near they are in meaning to the first, with all-MiniLM-L6-v2.

mod minilm {
    olc_runtime::include_model!("minilm");
}

use olc_runtime::{Rayon, View};
use tokenizers::{Encoding, PaddingParams, Tokenizer};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const SENTENCES: [&str; 5] = [
    "How do I bake bread at home?",
    "The compiler turns a graph into machine code.",
    "Knead the dough, let it rise, and put it in a hot oven.",
    "The train to the coast leaves at nine.",
    "A simple recipe for a sourdough loaf.",
];

/// A vector of length 1 for each sentence: the direction of the sum of its tokens' states.
fn embed(sentences: &[String]) -> Result<Vec<Vec<f32>>> {
    let mut tokenizer = Tokenizer::from_bytes(include_bytes!("../model/tokenizer.json"))?;
    let encodings =
        tokenizer.with_padding(Some(PaddingParams::default())).encode_batch(sentences.into(), true)?;
    let column = |of: fn(&Encoding) -> &[u32]| encodings.iter().flat_map(of).map(|&n| i64::from(n)).collect();
    let [ids, mask, types]: [Vec<_>; 3] =
        [Encoding::get_ids, Encoding::get_attention_mask, Encoding::get_type_ids].map(column);

    let shape @ [_, tokens] = [encodings.len(), encodings[0].len()];
    let inputs = minilm::Inputs {
        input_ids: View::new(shape, &ids),
        attention_mask: View::new(shape, &mask),
        token_type_ids: View::new(shape, &types),
    };
    // The tokenizer has already started rayon's threads.
    let mut session = minilm::Session::new();
    let states = session.run_on(inputs, Rayon::current().executor())?.last_hidden_state;

    let mut sums = vec![vec![0.0; states.shape[2]]; sentences.len()];
    for (token, state) in states.rows().enumerate().filter(|&(token, _)| mask[token] == 1) {
        sums[token / tokens].iter_mut().zip(state).for_each(|(sum, x)| *sum += x);
    }
    for sum in &mut sums {
        let length = dot(sum, sum).sqrt();
        sum.iter_mut().for_each(|x| *x /= length);
    }
    Ok(sums)
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn main() -> Result<()> {
    let mut sentences: Vec<_> = std::env::args().skip(1).collect();
    match sentences.len() {
        0 => sentences = SENTENCES.map(String::from).into(),
        1 => return Err("usage: embed [QUERY SENTENCE...]".into()),
        _ => {}
    }
    let vectors = embed(&sentences)?;
    let mut ranking: Vec<_> =
        vectors.iter().map(|vector| dot(vector, &vectors[0])).zip(&sentences).skip(1).collect();
    ranking.sort_by(|a, b| b.0.total_cmp(&a.0));
    println!("{}", sentences[0]);
    ranking.iter().for_each(|(similarity, sentence)| println!("{similarity:7.3}  {sentence}"));
    Ok(())
}
