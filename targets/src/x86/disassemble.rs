//! Prints machine code in Intel syntax, with labels for jumps and names for what it refers to.

use std::collections::BTreeSet;

use iced_x86::{Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, OpKind};
use olc_ir::kernel::Program;

use crate::code::Code;

pub fn disassemble(program: &Program, code: &Code) -> String {
    let symbol = |instruction: &Instruction| {
        let next = code.relocations.partition_point(|r| (r.offset as u64) < instruction.ip());
        code.relocations.get(next).filter(|r| (r.offset as u64) < instruction.next_ip()).map(|r| r.symbol)
    };
    // The instructions end where the first constant that they read begins.
    let mut instructions = Vec::new();
    let mut end = code.instructions as u64;
    for instruction in Decoder::new(64, &code.bytes, DecoderOptions::NONE) {
        if instruction.next_ip() > end {
            break;
        }
        if instruction.is_ip_rel_memory_operand() && symbol(&instruction).is_none() {
            end = end.min(instruction.ip_rel_memory_address());
        }
        instructions.push(instruction);
    }
    let destination = |instruction: &Instruction| {
        let is_local = instruction.op0_kind() == OpKind::NearBranch64 && symbol(instruction).is_none();
        is_local.then(|| instruction.near_branch64())
    };
    let labels: BTreeSet<_> = instructions.iter().filter_map(destination).collect();

    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_space_after_operand_separator(true);
    options.set_rip_relative_addresses(true);

    let mut text = String::new();
    for instruction in &instructions {
        if labels.contains(&instruction.ip()) {
            text += &format!(".L{:x}:\n", instruction.ip());
        }
        text += "    ";
        if let Some(address) = destination(instruction) {
            formatter.format_mnemonic(instruction, &mut text);
            text += &format!(" .L{address:x}");
        } else {
            formatter.format(instruction, &mut text);
        }
        if let Some(symbol) = symbol(instruction) {
            text += &format!("  ; {}", symbol.name(program));
        } else if let Some(constant) = pooled(code, instruction) {
            text += &format!("  ; {constant}");
        }
        text.push('\n');
    }
    text
}

/// The 32-bit words of the constant that an instruction reads, or one of them if all are equal.
fn pooled(code: &Code, instruction: &Instruction) -> Option<String> {
    let start = instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address())?;
    let bytes = code.bytes.get(start as usize..)?.get(..instruction.memory_size().size())?;
    let mut words: Vec<String> =
        bytes.chunks(4).map(|word| word.iter().rev().map(|byte| format!("{byte:02x}")).collect()).collect();
    if words.iter().all(|word| *word == words[0]) {
        words.truncate(1);
    }
    Some(words.join(" "))
}
