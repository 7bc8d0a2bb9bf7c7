//! Writes a function's blocks as CLIF. They name the declarations of the input by its numbers.

use std::fmt::{self, Display, Formatter};

use super::spelling::Steps;
use super::types::{F16, F32, INVALID};
use super::{
    Access, Block, Clause, Edge, Endianness, Entity, Extension, Function, Inst, List, Marks, Name,
    Node, Opcode, Origin, Root, Set, Site, Type, Value, spelling,
};

impl Function {
    /// The number that the value has in the input, or else one that no value has there.
    pub fn number_of(&self, value: Value) -> u32 {
        self.log.number_of(self.resolve(value).index())
    }

    pub fn name(&self, value: Value) -> impl Display + use<> {
        let number = self.number_of(value);
        fmt::from_fn(move |f| write!(f, "v{number}"))
    }

    /// These blocks, which start with the entry. That also defines the constants.
    pub fn display(&self, blocks: &[Block]) -> impl Display {
        fmt::from_fn(move |f| {
            for &block in blocks {
                let gap = if block == self.entry_block() { "" } else { "\n" };
                let typed = |it: Value| format!("{}: {}", self.name(it), self.ty(it));
                let arrivals = self.arrivals(block).map(|(arrival, _)| arrival);
                let params = self.params(block).iter().copied().chain(arrivals);
                let params = parenthesized(params.map(typed));
                let cold = if self.is_cold(block) { " cold" } else { "" };
                writeln!(f, "{gap}{block:?}{params}{cold}:")?;
                let constants = if gap.is_empty() { self.constants_in(blocks) } else { Vec::new() };
                let insts = self.insts(block).filter(|&it| self.opcode(it) != Opcode::Arrival);
                for inst in constants.into_iter().chain(insts) {
                    if self.next_inst(inst).is_none()
                        && self.opcode(inst).is_call()
                        && self.named(block) != block
                    {
                        writeln!(f, "    jump {0:?}\n\n{0:?}:", self.named(block))?;
                    }
                    match self.spelling(inst) {
                        Some(steps) => self.write_steps(f, inst, &steps)?,
                        None => {
                            writeln!(f, "    {}{}", self.display_inst(inst), self.comment(inst))?
                        }
                    }
                }
            }
            Ok(())
        })
    }

    /// The steps that stand for an instruction which CLIF lacks.
    fn spelling(&self, inst: Inst) -> Option<Steps> {
        match self.node(inst) {
            Node::Unary { op, x } | Node::Binary { op, x, .. } => {
                Steps::of_operation(op, self.ty(inst), self.ty(x))
            }
            Node::Vconst { constant } => Steps::of_constant(self.ty(inst), self.bytes(constant)),
            Node::LoadLanes { order, ext, access } => {
                let operand = format!("{} $x{:+}", flags(access, order), access.offset);
                Steps::of_load(self.ty(inst), ext, access, &operand)
            }
            _ => None,
        }
    }

    /// All steps but the last get numbers beyond those of the function's values.
    fn write_steps(&self, f: &mut Formatter, inst: Inst, Steps(steps): &Steps) -> fmt::Result {
        let first = self.num_values() + spelling::MAX_STEPS * inst.index();
        let operands = ["$x", "$y"].map(str::to_owned).into_iter().zip(self.args(inst));
        let mut names = Vec::from_iter(operands.map(|(name, it)| (name, self.number_of(it))));
        for (at, step) in steps.iter().enumerate() {
            let is_last = at + 1 == steps.len();
            let number =
                if is_last { self.number_of(inst) } else { self.log.number_of(first + at) };
            let named = |text: String, (name, number): &(String, u32)| {
                text.replace(name, &format!("v{number}"))
            };
            writeln!(f, "    v{number} = {}", names.iter().fold(step.clone(), named))?;
            names.push((format!("#{at}#"), number));
        }
        Ok(())
    }

    /// The name by which a handler's address finds the `try_call` that ends the block. CLIF may not
    /// name the entry, so that call is printed in a block of its own.
    fn named(&self, block: Block) -> Block {
        let is_sought = self.count(&[Opcode::GetExceptionHandlerAddress]) > 0;
        if is_sought && block == self.entry_block() { Block::new(self.num_blocks()) } else { block }
    }

    fn constants_in(&self, blocks: &[Block]) -> Vec<Value> {
        let (mut constants, mut seen) = (Vec::new(), Set::new(self.num_values()));
        for inst in blocks.iter().flat_map(|&block| self.insts(block)) {
            self.for_operands(inst, |value| {
                if self.is_interned(value) && seen.insert(value) {
                    constants.push(value);
                }
            });
        }
        constants
    }

    /// The integer constants among the operands, and the hints.
    fn comment(&self, inst: Inst) -> String {
        let mut constants = Vec::new();
        self.for_args(inst, |arg| {
            constants.extend(self.constant(arg).map(|it| format!("{} = {it}", self.name(arg))));
        });
        let hints = [(Marks::NO_SIGNED_WRAP, "nsw"), (Marks::NO_UNSIGNED_WRAP, "nuw")];
        let hints = hints.iter().filter(|(mark, _)| self.marks(inst).has_any(*mark));
        let hints = Vec::from_iter(hints.map(|&(_, word)| word));
        let parts = [constants.join(", "), hints.join(" ")];
        parts.iter().filter(|part| !part.is_empty()).map(|part| format!("  ; {part}")).collect()
    }

    pub fn display_inst(&self, inst: Inst) -> impl Display {
        fmt::from_fn(move |f| {
            if self.ty(inst) != INVALID {
                write!(f, "{} = ", self.names(self.results(inst)))?;
            }
            self.write_operation(f, inst)
        })
    }

    fn names(&self, values: impl IntoIterator<Item = Value>) -> String {
        Vec::from_iter(values.into_iter().map(|value| self.name(value).to_string())).join(", ")
    }

    fn destination(&self, edge: Edge) -> String {
        let (to, returns) = (self.target(edge), self.edges(self.source(edge))[0] == edge);
        let given = if returns { "ret" } else { "exn" };
        let given = self.arrivals(to).map(|(_, index)| format!("{given}{index}"));
        let passed = self.arguments(edge).map(|arg| self.name(arg).to_string());
        format!("{to:?}{}", parenthesized(passed.chain(given)))
    }

    fn write_call(&self, f: &mut Formatter, inst: Inst, callee: u32, args: List) -> fmt::Result {
        let (op, site, list) = (self.opcode(inst), self.site_of(callee), self.list(args));
        let (list, contexts) = list.split_at(list.len() - site.map_or(0, Site::num_contexts));
        let (signature, symbol) =
            (self.callees[callee as usize].signature, self.callees[callee as usize].symbol);
        let (target, args) = match symbol {
            Some(symbol) => (declaration(symbol.name), list),
            None if op.is_branch() => (self.name(list[0]).to_string(), &list[1..]),
            None => (format!("{signature:?}, {}", self.name(list[0])), &list[1..]),
        };
        match self.callees[callee as usize].poll {
            Some(code) => write!(f, "{op} {}, {code}", self.names(list.iter().copied()))?,
            None => write!(f, "{op} {target}({})", self.names(args.iter().copied()))?,
        }
        let Some(Site { roots, clauses }) = site else { return Ok(()) };
        if let Some(clauses) = clauses {
            let mut edges = self.edges(self.block_of(inst)).iter().map(|&it| self.destination(it));
            let (mut edge, mut contexts) = (|| edges.next().unwrap_or_default(), contexts.iter());
            write!(f, ", {signature:?}, {}", edge())?;
            let clauses = clauses.iter().map(|clause| match clause {
                Clause::Catch(Some(tag)) => format!("tag{tag}: {}", edge()),
                Clause::Catch(None) => format!("default: {}", edge()),
                Clause::Context => format!("context {}", self.names(contexts.next().copied())),
            });
            write!(f, ", [{}]", Vec::from_iter(clauses).join(", "))?;
        }
        let roots =
            roots.iter().map(|Root { ty, slot, offset }| format!("{ty} @ {slot:?}+{offset}"));
        match Vec::from_iter(roots).join(", ") {
            roots if roots.is_empty() => Ok(()),
            roots => write!(f, ", stack_map=[{roots}]"),
        }
    }

    /// The block that ends with the `try_call` of this origin, unless that cannot be reached.
    fn block_of_call(&self, call: Origin) -> Option<Block> {
        let blocks = (0..self.num_blocks()).map(Block::new);
        let mut ends = blocks.filter_map(|block| self.insts_backwards(block).next());
        let is_it = |&end: &Inst| self.opcode(end).is_call() && self.origin(end) == call;
        ends.find(is_it).map(|end| self.block_of(end))
    }

    fn write_operation(&self, f: &mut Formatter, inst: Inst) -> fmt::Result {
        let (op, ty, args) = (self.opcode(inst), self.ty(inst), self.names(self.args(inst)));
        let edge = |at: u32| self.destination(self.edges(self.block_of(inst))[at as usize]);
        let little = |access| flags(access, Endianness::Little);
        let offset = |access: Access| match access.offset {
            0 => String::new(),
            offset => format!("{offset:+}"),
        };
        match self.node(inst) {
            Node::Int { value } => write!(f, "{op}.{ty} {value}"),
            Node::Float { bits } => write!(f, "{op} {}", float(ty, bits as u64 as u128)),
            Node::Quad { constant } => write!(f, "{op} {}", float(ty, self.bytes(constant))),
            Node::Vconst { constant } => {
                let digits = 2 * ty.bytes() as usize;
                let bytes = self.bytes(constant) & u128::MAX >> (128 - ty.bits());
                write!(f, "{op}.{ty} 0x{bytes:0digits$x}")
            }
            Node::StackAddr { slot, offset } => write!(f, "{op}.{ty} {slot:?}{offset:+}"),
            Node::Symbol { symbol, .. } => {
                write!(f, "{op}.{ty} {}", declaration(self.symbols[symbol as usize].name))
            }
            Node::Nullary { .. } if ty == INVALID => write!(f, "{op}"),
            Node::Nullary { .. } => write!(f, "{op}.{ty}"),
            Node::Unary { op: Opcode::Bitcast, x } if self.ty(x).is_vector() || ty.is_vector() => {
                write!(f, "{op}.{ty} little {args}")
            }
            Node::BigCast { .. } => write!(f, "{op}.{ty} big {args}"),
            Node::Unary { .. } if is_typed_by_result(op) => write!(f, "{op}.{ty} {args}"),
            Node::Icmp { cc, .. } => write!(f, "{op} {} {args}", cc.name()),
            Node::Fcmp { cc, .. } => write!(f, "{op} {} {args}", cc.name()),
            Node::AddOrTrap { code, .. } | Node::CondTrap { code, .. } => {
                write!(f, "{op} {args}, {code}")
            }
            Node::Shuffle { mask, .. } => write!(f, "{op} {args}, {:#034x}", self.bytes(mask)),
            Node::ExtractLane { lane, .. } | Node::InsertLane { lane, .. } => {
                write!(f, "{op} {args}, {lane}")
            }
            Node::Load { order, ext, access } | Node::LoadLanes { order, ext, access } => {
                let (sign, size) = (if ext == Extension::Sign { 's' } else { 'u' }, access.ty);
                match (ext, size.is_vector()) {
                    (Extension::None, _) => write!(f, "load.{ty}"),
                    (_, false) if size.bits() == 32 => write!(f, "{sign}load32"),
                    (_, false) => write!(f, "{sign}load{}.{ty}", size.bits()),
                    (_, true) => write!(f, "{sign}load{}x{}", size.lane_bits(), size.lane_count()),
                }?;
                write!(f, "{} {args}{}", flags(access, order), offset(access))
            }
            Node::Store { order, x, access } => {
                match access.ty {
                    size if size == self.ty(x) => write!(f, "store"),
                    size => write!(f, "istore{}", size.bits()),
                }?;
                write!(f, "{} {args}{}", flags(access, order), offset(access))
            }
            Node::AtomicLoad { access } => write!(f, "{op}.{ty}{} {args}", little(access)),
            Node::AtomicStore { access, .. } => write!(f, "{op}{} {args}", little(access)),
            Node::AtomicCas { order, access, .. } => {
                write!(f, "{op}{} {args}", flags(access, order))
            }
            Node::AtomicRmw { op: how, access, .. } => {
                write!(
                    f,
                    "{op}.{ty}{} {} {args}",
                    little(access),
                    format!("{how:?}").to_lowercase()
                )
            }
            Node::Call { callee, args, .. } => self.write_call(f, inst, callee, args),
            Node::HandlerAddress { call, handler } => match self.block_of_call(call) {
                Some(block) => write!(f, "{op}.{ty} {:?}, {handler}", self.named(block)),
                None => write!(f, "iconst.{ty} 0"),
            },
            Node::Jump => write!(f, "{op} {}", edge(0)),
            Node::Brif { .. } => write!(f, "{op} {args}, {}, {}", edge(0), edge(1)),
            Node::BrTable { .. } => {
                let mut entries = Vec::from_iter(self.table(inst).iter().copied().map(edge));
                let default = entries.pop().unwrap_or_default();
                write!(f, "{op} {args}, {default}, [{}]", entries.join(", "))
            }
            Node::Trap { code } => write!(f, "{op} {code}"),
            _ => f.write_str(format!("{op} {args}").trim_end()),
        }
    }
}

/// Whether the type of the operand does not say what that of the result is.
#[rustfmt::skip]
fn is_typed_by_result(op: Opcode) -> bool {
    use Opcode::*;
    matches!(
        op,
        Uextend | Sextend | Ireduce | Bitcast | Bmask | Fpromote | Fdemote | FcvtToUint | FcvtToSint
        | FcvtToUintSat | FcvtToSintSat | FcvtFromUint | FcvtFromSint | Splat | ScalarToVector
        | VhighBits | X86Cvtt2dq
    )
}

fn parenthesized(items: impl Iterator<Item = String>) -> String {
    let items = Vec::from_iter(items);
    if items.is_empty() { String::new() } else { format!("({})", items.join(", ")) }
}

fn declaration(name: Name) -> String {
    match name {
        Name::Function(number) => format!("fn{number}"),
        Name::Global(number) => format!("gv{number}"),
        Name::LibCall(_) | Name::CoffTlsIndex => unreachable!("only machine code names {name:?}"),
    }
}

fn flags(Access { flags, .. }: Access, order: Endianness) -> String {
    let trap = flags.trap.map_or("notrap".to_owned(), |code| code.to_string());
    let words = [
        Some(trap).filter(|trap| trap != "heap_oob"),
        flags.readonly().then(|| "readonly".to_owned()),
        flags.can_move().then(|| "can_move".to_owned()),
        flags.volatile().then(|| "volatile".to_owned()),
        (order == Endianness::Big).then(|| "big".to_owned()),
        flags.region.map(|region| format!("region{}", region.index())),
    ];
    words.into_iter().flatten().map(|word| format!(" {word}")).collect()
}

/// The float with these bits, exactly, in hexadecimal.
fn float(ty: Type, bits: u128) -> String {
    let exponent_bits = match ty {
        F16 => 5,
        F32 => 8,
        _ if ty.bits() == 64 => 11,
        _ => 15,
    };
    let fraction_bits = ty.bits() - 1 - exponent_bits;
    let (fraction, top) = (bits & ((1 << fraction_bits) - 1), (1 << exponent_bits) - 1);
    let (exponent, quiet) = ((bits >> fraction_bits) as i32 & top, 1 << (fraction_bits - 1));
    let is_negative = bits >> (ty.bits() - 1) != 0;
    let (sign, explicit_sign) = if is_negative { ("-", '-') } else { ("", '+') };
    let digits = fraction_bits.div_ceil(4) as usize;
    let aligned = fraction << (4 * digits as u32 - fraction_bits);
    match (exponent, fraction) {
        (0, 0) => format!("{sign}0.0"),
        (0, _) => format!("{sign}0x0.{aligned:0digits$x}p{}", 1 - top / 2),
        _ if exponent < top => format!("{sign}0x1.{aligned:0digits$x}p{}", exponent - top / 2),
        (_, 0) => format!("{explicit_sign}Inf"),
        _ if fraction == quiet => format!("{explicit_sign}NaN"),
        _ if fraction > quiet => format!("{explicit_sign}NaN:{:#x}", fraction - quiet),
        _ => format!("{explicit_sign}sNaN:{fraction:#x}"),
    }
}
