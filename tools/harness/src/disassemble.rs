//! Disassembly with labels, relocations and trap codes.
//!
//! Compiled code does not say which of its bytes are constants or jump tables. So a byte counts as
//! code only if control can reach it from the entry, a trap site or an exception handler.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use anyhow::Result;
use capstone::prelude::*;
use cranelift_codegen::ir::Function;
use cranelift_codegen::{CompiledCode, FinalizedMachExceptionHandler, FinalizedRelocTarget};

use crate::Arch;

/// The disassembly of one function. x86-64 is in AT&T syntax.
#[derive(Debug)]
pub struct Listing {
    /// Labels, and indented instructions and data.
    pub lines: Vec<String>,
    /// The number of instructions, without data and unreachable padding.
    pub instructions: usize,
    /// The size of the function, with data and padding.
    pub bytes: usize,
}

impl Listing {
    /// Disassembles `code`, which was compiled from `func`.
    pub fn new(arch: Arch, func: &Function, code: &CompiledCode) -> Result<Self> {
        let capstone = match arch {
            Arch::X86_64 => {
                let builder = Capstone::new().x86().mode(arch::x86::ArchMode::Mode64);
                builder.syntax(arch::x86::ArchSyntax::Att).build()?
            }
            Arch::Aarch64 => Capstone::new().arm64().mode(arch::arm64::ArchMode::Arm).build()?,
        };
        let mut walk = Walk {
            arch,
            capstone,
            bytes: code.code_buffer(),
            relocated: code.buffer.relocs().iter().map(|reloc| reloc.offset as usize).collect(),
            items: BTreeMap::new(),
            labels: BTreeSet::new(),
            tables: Vec::new(),
        };
        walk.follow(0);
        for trap in code.buffer.traps() {
            walk.follow(trap.offset as usize);
        }
        for handler in code.buffer.call_sites().flat_map(|site| site.exception_handlers) {
            use FinalizedMachExceptionHandler::{Default, Tag};
            if let Tag(_, offset) | Default(offset) = *handler {
                walk.follow(offset as usize);
            }
        }
        while let Some(table) = walk.tables.pop() {
            walk.follow_table(table);
        }
        walk.fill_gaps();
        Ok(walk.print(&notes(func, code)))
    }

    /// Two listings in columns, each under its title and counts.
    pub fn side_by_side(left: (&str, &Self), right: (&str, &Self)) -> String {
        let [left, right] = [left, right].map(|(title, Self { lines, instructions, bytes })| {
            [&[format!("{title}: {instructions} instructions, {bytes} bytes")], &lines[..]].concat()
        });
        let width = left.iter().map(String::len).max().unwrap_or(0);
        let row = |n| {
            let [left, right] =
                [&left, &right].map(|lines| lines.get(n).map_or("", String::as_str));
            format!("{left:width$} | {right}").trim_end().to_owned() + "\n"
        };
        (0..left.len().max(right.len())).map(row).collect()
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.lines.iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

/// The trap codes and relocations, by offset.
fn notes(func: &Function, code: &CompiledCode) -> BTreeMap<usize, String> {
    let mut notes = BTreeMap::<usize, String>::new();
    for trap in code.buffer.traps() {
        *notes.entry(trap.offset as usize).or_default() += &format!(" ; trap: {}", trap.code);
    }
    for reloc in code.buffer.relocs() {
        let target = match &reloc.target {
            FinalizedRelocTarget::ExternalName(name) => {
                name.display(Some(&func.params)).to_string()
            }
            FinalizedRelocTarget::Func(offset) => format!("{}+{offset}", func.name),
        };
        let addend = if reloc.addend == 0 { String::new() } else { format!("{:+}", reloc.addend) };
        *notes.entry(reloc.offset as usize).or_default() +=
            &format!(" ; reloc: {:?} {target}{addend}", reloc.kind);
    }
    notes
}

/// One line: an instruction or some data.
struct Item {
    len: usize,
    text: String,
    kind: Kind,
    /// An offset in the function, and the part of `text` that its label replaces.
    reference: Option<(usize, Range<usize>)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Data,
    Plain,
    /// Computes its reference's address.
    Address,
    /// May go to its reference, or on.
    Branch,
    /// Goes to its reference, or else to a computed address.
    Jump,
    /// Returns or traps.
    Stop,
}

struct Walk<'a> {
    arch: Arch,
    capstone: Capstone,
    bytes: &'a [u8],
    relocated: BTreeSet<usize>,
    items: BTreeMap<usize, Item>,
    labels: BTreeSet<usize>,
    /// Jump tables not yet read. They wait until all code that could bound them is known.
    tables: Vec<Table>,
}

/// Signed distances from `start`, in units of `unit` bytes.
#[derive(Clone, Copy)]
struct Table {
    start: usize,
    entry_bytes: usize,
    unit: isize,
}

impl Table {
    /// Learns the form of the entries from an instruction on the way to the jump.
    fn note(&mut self, text: &str) {
        if text.starts_with("movswq") || text.starts_with("ldrsh") {
            self.entry_bytes = 2;
        } else if text.starts_with("add") && text.ends_with("lsl #2") {
            self.unit = 4;
        }
    }
}

impl Walk<'_> {
    fn follow(&mut self, start: usize) {
        let mut pending = vec![start];
        while let Some(mut at) = pending.pop() {
            let mut table = None::<Table>;
            while at < self.bytes.len() && !self.items.contains_key(&at) {
                let item = self.decode(at);
                let (kind, len) = (item.kind, item.len);
                let target = item.reference.as_ref().map(|(target, _)| *target);
                table.iter_mut().for_each(|table| table.note(&item.text));
                self.items.insert(at, item);
                self.labels.extend(target);
                match kind {
                    Kind::Address => {
                        table =
                            target.map(|start| Table { start, entry_bytes: 4, unit: 1 }).or(table);
                    }
                    Kind::Jump if target.is_none() => self.tables.extend(table),
                    Kind::Branch | Kind::Jump => pending.extend(target),
                    Kind::Data | Kind::Plain | Kind::Stop => {}
                }
                if matches!(kind, Kind::Jump | Kind::Stop) {
                    break;
                }
                at += len;
            }
        }
    }

    /// Reads entries up to the next thing that has a label.
    fn follow_table(&mut self, Table { start: table, entry_bytes: len, unit }: Table) {
        let mut at = table;
        while !self.items.contains_key(&at) && (at == table || !self.labels.contains(&at)) {
            let entry = match self.bytes.get(at..at + len) {
                Some(&[a, b]) => i16::from_le_bytes([a, b]).into(),
                Some(&[a, b, c, d]) => i32::from_le_bytes([a, b, c, d]),
                _ => break,
            };
            let target = table.checked_add_signed(entry as isize * unit);
            let Some(target) = target.filter(|&t| t != table && t < self.bytes.len()) else {
                break;
            };
            let reference = Some((target, 7..7));
            self.items
                .insert(at, Item { len, text: ".entry ".into(), kind: Kind::Data, reference });
            self.labels.insert(target);
            self.follow(target);
            at += len;
        }
    }

    fn word(&self, at: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes.get(at..)?.first_chunk()?))
    }

    fn decode(&self, at: usize) -> Item {
        let decoded = self.capstone.disasm_count(&self.bytes[at..], at as u64, 1);
        let Some(inst) = decoded.as_ref().ok().and_then(|insts| insts.first()) else {
            let (len, text, kind) = match (self.arch, self.word(at)) {
                (Arch::Aarch64, Some(w @ ..=0xffff)) => (4, format!("udf #{w:#x}"), Kind::Stop),
                (Arch::Aarch64, Some(w)) => (4, format!(".inst {w:#010x}"), Kind::Plain),
                _ => (1, format!(".inst {:#04x}", self.bytes[at]), Kind::Stop),
            };
            return Item { len, text, kind, reference: None };
        };
        let (mnemonic, len) = (inst.mnemonic().unwrap_or_default(), inst.len());
        let text = format!("{mnemonic} {}", inst.op_str().unwrap_or_default()).trim().to_owned();
        let (kind, reference) = match self.arch {
            Arch::X86_64 => classify_x86(mnemonic, &text, at + len),
            Arch::Aarch64 => classify_aarch64(mnemonic, &text),
        };
        // Until it is linked, a relocated instruction points nowhere.
        let relocated = self.relocated.range(at..at + len).next().is_some();
        let reference = reference.filter(|(target, _)| !relocated && *target < self.bytes.len());
        match text.split_once(' ') {
            Some((_, operand)) if relocated && number(operand).is_some() => {
                Item { len, text: mnemonic.into(), kind, reference }
            }
            _ => Item { len, text, kind, reference },
        }
    }

    /// Makes data of whatever is not code.
    fn fill_gaps(&mut self) {
        const BYTES_A_LINE: usize = 8;
        let mut at = 0;
        while at < self.bytes.len() {
            if !self.items.contains_key(&at) {
                let next_item = self.items.range(at..).next().map(|(start, _)| *start);
                let next_label = self.labels.range(at + 1..).next().copied();
                let limit = self.bytes.len().min(at + BYTES_A_LINE);
                let end = next_item.into_iter().chain(next_label).fold(limit, usize::min);
                let bytes: Vec<_> =
                    self.bytes[at..end].iter().map(|b| format!("{b:#04x}")).collect();
                let text = format!(".byte {}", bytes.join(", "));
                self.items
                    .insert(at, Item { len: end - at, text, kind: Kind::Data, reference: None });
            }
            at += self.items[&at].len;
        }
    }

    fn print(self, notes: &BTreeMap<usize, String>) -> Listing {
        let starts = self.labels.iter().filter(|at| self.items.contains_key(at));
        let labels: BTreeMap<_, _> =
            starts.zip(0..).map(|(at, n)| (*at, format!("L{n}"))).collect();
        let instructions = self.items.values().filter(|item| item.kind != Kind::Data).count();
        let mut lines = Vec::new();
        for (at, Item { len, mut text, reference, .. }) in self.items {
            lines.extend(labels.get(&at).map(|label| format!("{label}:")));
            if let Some((target, span)) = reference
                && let Some(label) = labels.get(&target)
            {
                text.replace_range(span, label);
            }
            text.extend(notes.range(at..at + len).map(|(_, note)| note.as_str()));
            lines.push(format!("  {text}"));
        }
        Listing { lines, instructions, bytes: self.bytes.len() }
    }
}

type Classified = (Kind, Option<(usize, Range<usize>)>);

fn classify_x86(mnemonic: &str, text: &str, next: usize) -> Classified {
    let kind = match mnemonic {
        "jmp" | "jmpq" => Kind::Jump,
        "ret" | "retq" | "ud2" => Kind::Stop,
        "leaq" => Kind::Address,
        _ if mnemonic.starts_with('j') => Kind::Branch,
        _ => Kind::Plain,
    };
    let reference = match text.find("(%rip)") {
        Some(end) if kind != Kind::Jump => {
            let start = text[..end].rfind([' ', '*']).map_or(0, |at| at + 1);
            let displacement = if start == end { Some(0) } else { number(&text[start..end]) };
            displacement.and_then(|d| next.checked_add_signed(d)).map(|at| (at, start..end))
        }
        _ if matches!(kind, Kind::Jump | Kind::Branch) => last_operand(text),
        _ => None,
    };
    (kind, reference)
}

fn classify_aarch64(mnemonic: &str, text: &str) -> Classified {
    match mnemonic {
        "b" | "br" => (Kind::Jump, last_operand(text)),
        "ret" | "retaa" | "retab" | "udf" => (Kind::Stop, None),
        "adr" => (Kind::Address, last_operand(text)),
        "cbz" | "cbnz" | "tbz" | "tbnz" => (Kind::Branch, last_operand(text)),
        _ if mnemonic.starts_with("b.") => (Kind::Branch, last_operand(text)),
        "ldr" | "ldrsw" if !text.contains('[') => (Kind::Plain, last_operand(text)),
        _ => (Kind::Plain, None),
    }
}

/// The last operand, if it is an offset in the function.
fn last_operand(text: &str) -> Option<(usize, Range<usize>)> {
    let start = text.rfind(' ')? + 1;
    Some((number(&text[start..])?.try_into().ok()?, start..text.len()))
}

/// A number as Capstone prints it: `7`, `#0x1c` or `-0x10`.
fn number(text: &str) -> Option<isize> {
    isize::from_str_radix(&text.replace('#', "").replace("0x", ""), 16).ok()
}
