//! Follows the results of guards through a disassembly.

use std::collections::{BTreeMap, BTreeSet};

use extfold_harness::Arch;

use super::is_marked;

/// The registers and stack slots that hold a guard's result, and for each whether it is plain zero.
type State = BTreeMap<String, bool>;

/// The marked accesses of a listing whose address is not guarded on some path.
pub fn unguarded(arch: Arch, lines: &[String]) -> Vec<String> {
    let labels: BTreeMap<&str, usize> = lines
        .iter()
        .enumerate()
        .filter_map(|(at, line)| Some((line.strip_suffix(':')?, at)))
        .collect();
    let named =
        |line: &str| Vec::from_iter(words(line).filter_map(|word| labels.get(word).copied()));
    let (mut entered, mut pending) = (BTreeMap::from([(0, State::new())]), BTreeSet::from([0]));
    let mut lost = BTreeMap::new();
    while let Some(start) = pending.pop_first() {
        let (mut state, mut table) = (entered[&start].clone(), None);
        for (at, line) in lines.iter().enumerate().skip(start) {
            let inst = Inst::parse(arch, line);
            if is_marked(line) && !inst.base().is_some_and(|base| state.contains_key(&base)) {
                lost.insert(at, line.trim().to_owned());
            }
            inst.run(&mut state);
            let is_label = at > start && line.ends_with(':');
            let targets = match inst.name {
                _ if is_label => vec![at],
                "leaq" | "adr" => {
                    table = named(line).pop().or(table);
                    continue;
                }
                "jmpq" | "br" => {
                    let entries = table.iter().flat_map(|&it| &lines[it + 1..]);
                    let entries = entries.take_while(|line| line.trim().starts_with('.'));
                    entries.flat_map(|line| named(line).first().copied()).collect()
                }
                _ if inst.branches() => named(line),
                _ => Vec::new(),
            };
            for target in targets {
                let known = entered.get(&target).cloned();
                let mut both = known.clone().unwrap_or_else(|| state.clone());
                both.retain(|place, is_zero| state.get(place).map(|it| *is_zero &= it).is_some());
                pending.extend((known.as_ref() != Some(&both)).then_some(target));
                entered.insert(target, both);
            }
            if is_label
                || ["jmp", "jmpq", "retq", "ud2", "b", "br", "ret", "udf"].contains(&inst.name)
            {
                break;
            }
        }
    }
    // What the walk has not reached, it has not checked.
    let reached = |at: usize| {
        entered.range(..=at).next_back().is_some_and(|(&start, _)| {
            !lines[start + 1..=at].iter().any(|line| line.ends_with(':'))
        })
    };
    let missed = lines.iter().enumerate().filter(|&(at, line)| is_marked(line) && !reached(at));
    lost.extend(missed.map(|(at, line)| (at, line.trim().to_owned())));
    lost.into_values().collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

struct Inst<'l> {
    arch: Arch,
    name: &'l str,
    /// With the result first.
    operands: Vec<&'l str>,
}

impl<'l> Inst<'l> {
    fn parse(arch: Arch, line: &'l str) -> Self {
        let code = line.split(';').next().unwrap_or_default().trim().trim_start_matches("lock ");
        let (name, rest) = code.split_once(' ').unwrap_or((code, ""));
        let mut depth = 0;
        let is_between = |c| {
            depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
            c == ',' && depth == 0
        };
        let mut operands =
            Vec::from_iter(rest.split(is_between).map(str::trim).filter(|it| !it.is_empty()));
        if arch == Arch::X86_64 {
            operands.reverse();
        }
        Self { arch, name, operands }
    }

    fn branches(&self) -> bool {
        match self.arch {
            Arch::X86_64 => self.name.starts_with('j'),
            Arch::Aarch64 => ["b", "cbz", "cbnz", "tbz", "tbnz"]
                .contains(&self.name.split('.').next().unwrap_or_default()),
        }
    }

    /// The registers of its address, and the displacement.
    fn address(&self) -> Option<(Vec<String>, i64)> {
        let operand = self.operands.iter().find(|it| it.contains('(') || it.starts_with('['))?;
        let number = |word: &str| {
            word.strip_prefix("0x").map_or(word.parse().ok(), |it| i64::from_str_radix(it, 16).ok())
        };
        let regs = words(operand).filter(|word| number(word).is_none()).map(whole).collect();
        let distance = words(operand).find_map(number).unwrap_or(0);
        Some((regs, if operand.contains('-') { -distance } else { distance }))
    }

    fn base(&self) -> Option<String> {
        self.address().and_then(|(mut regs, _)| regs.pop().filter(|_| regs.is_empty()))
    }

    /// The name of the stack slot so far past its address.
    fn slot(&self, past: i64) -> Option<String> {
        self.base().filter(|base| base == "sp").and(Some(format!("[{}]", self.address()?.1 + past)))
    }

    fn run(&self, state: &mut State) {
        let held = |state: &State, operand: &str| match operand {
            "xzr" | "wzr" | "$0" | "#0" => Some(true),
            _ if operand.contains('(') => state.get(&self.slot(0)?).copied(),
            _ => state.get(&whole(operand)).copied(),
        };
        let is_number = |operand: &str| operand.starts_with(['$', '#']);
        let mut changes: Vec<(Option<String>, Option<bool>)> = Vec::new();
        let mut set = |reg: &str, value| changes.push((Some(whole(reg)), value));
        match (self.name, &self.operands[..]) {
            ("xorl", &[a, b]) if a == b => set(a, Some(true)),
            ("movl", &[a, "$0"]) | ("mov", &[a, "#0" | "wzr"]) if !a.contains('(') => {
                set(a, Some(true))
            }
            ("movq", &[a, b]) if a.contains('(') => changes.push((self.slot(0), held(state, b))),
            ("movq" | "mov", &[a, b]) if !a.starts_with('w') => set(a, held(state, b)),
            (name, &[a, b] | &[_, a, b, _])
                if name == "csel" || name.starts_with("cmov") && name.ends_with('q') =>
            {
                set(
                    self.operands[0],
                    [a, b].iter().any(|it| held(state, it) == Some(true)).then_some(false),
                );
            }
            ("csinc", &[a, "xzr", _, _]) => set(a, Some(false)),
            ("addq", &[a, n]) | ("add", &[_, a, n]) if is_number(n) => {
                set(self.operands[0], held(state, a).map(|_| false));
            }
            ("leaq", &[a, _]) => {
                set(a, self.base().and_then(|base| state.get(&base).map(|_| false)))
            }
            ("ldr" | "ldp", [regs @ .., address]) if address.starts_with("[sp") => {
                for (reg, past) in regs.iter().zip([0, 8]) {
                    set(
                        reg,
                        self.slot(past)
                            .filter(|_| reg.starts_with('x'))
                            .and_then(|it| state.get(&it).copied()),
                    );
                }
            }
            ("str" | "stp", [regs @ .., address])
                if address.starts_with("[sp") && regs[0].starts_with('x') =>
            {
                changes.extend(
                    regs.iter().zip([0, 8]).map(|(reg, past)| (self.slot(past), held(state, reg))),
                );
            }
            _ => self.forget(state),
        }
        for (place, value) in changes.into_iter().filter_map(|(place, value)| Some((place?, value)))
        {
            state.remove(&place);
            state.extend(value.map(|value| (place, value)));
        }
    }

    /// Of any other instruction, all that it may write.
    fn forget(&self, state: &mut State) {
        let begins = |starts: &str| starts.split(' ').any(|start| self.name.starts_with(start));
        let first = self.operands.first().copied().unwrap_or_default();
        if begins("call bl") && !begins("bls blend") {
            let is_kept = |place: &String| match self.arch {
                Arch::X86_64 => ["bx", "r12", "r13", "r14", "r15"].contains(&&**place),
                Arch::Aarch64 => place[1..].parse().is_ok_and(|number| (19..29).contains(&number)),
            };
            state.retain(|place, _| place.starts_with('[') || is_kept(place));
        } else if begins("cmp ccmp cmn test tst bt") && !begins("cmpxchg") || self.branches() {
        } else if first.contains('(') || self.arch == Arch::Aarch64 && begins("st") {
            let is_long =
                self.operands.iter().any(|it| it.starts_with(['q', 'v']) || it.contains("mm"));
            let bytes = if self.name == "stp" { 16 } else { 8 }
                << if is_long {
                    u8::from(self.operands.iter().any(|it| it.contains("ymm"))) + 1
                } else {
                    0
                };
            (0..bytes)
                .step_by(8)
                .filter_map(|past| self.slot(past))
                .for_each(|it| _ = state.remove(&it));
        } else {
            let results = if begins("ldp mulx xchg") { 2 } else { 1 };
            let implicit: &[&str] = match self.arch == Arch::X86_64
                && self.operands.len() < 2
                && begins("mul imul div idiv cltd cqto cwtd")
            {
                true => &["ax", "dx"],
                false if begins("cltq cwtl cbtw") => &["ax"],
                false => &[],
            };
            self.operands
                .iter()
                .take(results)
                .chain(implicit)
                .for_each(|it| _ = state.remove(&whole(it)));
        }
    }
}

/// One name for all parts of a register.
fn whole(name: &str) -> String {
    let name = name.trim_start_matches('%');
    match name.as_bytes() {
        [b'w' | b'x', b'0'..=b'9', ..] => format!("x{}", &name[1..]),
        [b'r', b'0'..=b'9', ..] => name.trim_end_matches(['d', 'w', 'b']).to_owned(),
        [b'r' | b'e', _, _] => name[1..].to_owned(),
        [letter @ b'a'..=b'd', b'l'] => format!("{}x", char::from(*letter)),
        [_, _, b'l'] => name[..2].to_owned(),
        _ => name.to_owned(),
    }
}
