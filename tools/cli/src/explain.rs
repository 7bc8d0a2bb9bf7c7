//! Prints what became of each extend, loop and stack slot, and of each call within a batch.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use crate::compile::Compiled;
use crate::source::File;

pub fn text(file: &File, functions: &[Compiled]) -> Result<String, fmt::Error> {
    let mut out = String::new();
    let mut totals = BTreeMap::<_, usize>::new();
    let (mut written, mut stayed) = (0, 0);
    for (definition, Compiled { report, .. }) in file.functions().zip(functions) {
        writeln!(out, "{}", definition.at(None))?;
        match report.fallback() {
            Some(fallback) => writeln!(out, "  compiled by stock Cranelift: {fallback}")?,
            None if report.extends().is_empty() => writeln!(out, "  no extends")?,
            None => {}
        }
        for extend in report.extends() {
            match definition.details.map.location(extend.value.into()) {
                Some(at) if extend.in_input => {
                    writeln!(out, "  line {}: {extend}", at.line_number)?
                }
                _ => writeln!(out, "  {extend}")?,
            }
            written += usize::from(extend.in_input);
            stayed += usize::from(extend.folded_by.is_none());
        }
        let calls = report.calls().iter().map(|it| (it.inst, it.to_string()));
        let remarks = report.remarks().iter().map(|it| (it.inst, it.to_string()));
        for (inst, text) in calls.chain(remarks) {
            match definition.details.map.location(inst.into()) {
                Some(at) => writeln!(out, "  line {}: {text}", at.line_number)?,
                None => writeln!(out, "  {text}")?,
            }
        }
        let counters = report.counters();
        if !counters.is_empty() {
            writeln!(out, "  folds: {}", Vec::from_iter(counters.keys().copied()).join(", "))?;
        }
        for (rule, count) in counters {
            *totals.entry(rule).or_default() += count;
        }
    }
    writeln!(out)?;
    for (rule, count) in totals {
        writeln!(out, "{count:>6}  {rule}")?;
    }
    writeln!(out, "extends: {written} in the input, {stayed} left as instructions")?;
    Ok(out)
}
