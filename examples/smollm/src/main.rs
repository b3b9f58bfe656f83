//! Answers a question with SmolLM2-135M-Instruct, printing each token as it comes.

mod decoder;

use std::io::Write;
use std::time::Instant;

use decoder::Decoder;
use tokenizers::Tokenizer;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const SYSTEM: &str = "You are a helpful AI assistant named SmolLM, trained by Hugging Face";
const END_OF_TURN: &str = "<|im_end|>";
const LONGEST_ANSWER: usize = 256;

fn turn(role: &str, text: &str) -> String {
    format!("<|im_start|>{role}\n{text}{END_OF_TURN}\n")
}

fn main() -> Result<()> {
    let [_, tokenizer, question] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: smollm TOKENIZER.json QUESTION".into());
    };
    let tokenizer = Tokenizer::from_file(tokenizer)?;
    let end = tokenizer.token_to_id(END_OF_TURN).ok_or("the tokenizer has no end of turn")?;
    let chat = turn("system", SYSTEM) + &turn("user", question) + "<|im_start|>assistant\n";
    let prompt = tokenizer.encode(chat, false)?;
    let mut decoder = Decoder::new(prompt.len() + LONGEST_ANSWER)?;

    let start = Instant::now();
    let mut token = decoder.next(prompt.get_ids())?;
    let reading = start.elapsed();

    let mut text = tokenizer.decode_stream(true);
    let mut steps = 0;
    while token != end && steps < LONGEST_ANSWER {
        // A token may end in the middle of a character, which is then held back.
        print!("{}", text.step(token)?.unwrap_or_default());
        std::io::stdout().flush()?;
        token = decoder.next(&[token])?;
        steps += 1;
    }
    println!();
    for (what, tokens, time) in
        [("prompt", prompt.len(), reading), ("answer", steps, start.elapsed() - reading)]
    {
        eprintln!("{what}: {tokens} tokens, {:.1} tokens/s", tokens as f64 / time.as_secs_f64());
    }
    Ok(())
}
