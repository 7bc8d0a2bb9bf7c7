//! Reads the hints `; nsw`, `; nuw` and `; nsw nuw` from a function's comments.

use anyhow::{Result, bail};
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Opcode, Value};
use cranelift_reader::Comment;
use extfold::Hints;

use crate::source::Definition;

const HINTED: [Opcode; 4] = [Opcode::Iadd, Opcode::Isub, Opcode::Imul, Opcode::Ishl];

pub fn all(definition: Definition) -> Result<Hints> {
    let mut hints = Hints::new();
    for comment in &definition.details.comments {
        // A line that is all comment may be an instruction that was commented out with its hint.
        let remarks = if definition.source.follows_code(comment) { usize::MAX } else { 1 };
        let remarks = comment.text.trim_start_matches(';').split(';').take(remarks);
        for word in remarks.flat_map(promises) {
            let result = hinted(definition, comment, word)?;
            if word == "nsw" {
                hints.no_signed_wrap(result);
            } else {
                hints.no_unsigned_wrap(result);
            }
        }
    }
    Ok(hints)
}

/// The words of a remark that holds only hints, after any `v2 = 7` from Cranelift's printer. Any
/// other remark is prose.
fn promises(remark: &str) -> Vec<&str> {
    let words = remark.split(|c: char| c.is_whitespace() || c == ',');
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    let mut rest = &words[..];
    while let [value, "=", _, after @ ..] = rest
        && value.starts_with('v')
    {
        rest = after;
    }
    if rest.iter().all(|&word| matches!(word, "nsw" | "nuw")) { rest.into() } else { Vec::new() }
}

/// The result of the instruction whose line the comment ends.
fn hinted(definition: Definition, comment: &Comment, word: &str) -> Result<Value> {
    let Definition { source, func, details } = definition;
    let line = source.line_of(comment);
    let on_its_line = details.map.location(comment.entity).is_some_and(|at| at.line_number == line);
    match comment.entity {
        AnyEntity::Inst(inst) if on_its_line && HINTED.contains(&func.dfg.insts[inst].opcode()) => {
            Ok(func.dfg.first_result(inst))
        }
        _ => {
            bail!("{}: `{word}` must end the line of an iadd, isub, imul or ishl", source.at(line))
        }
    }
}
