//! Reads CLIF once, and builds the IR from it. The CLIF is never changed.
//!
//! The blocks and edges come first, so that dominators are known while each instruction is folded
//! and numbered on its way in. What cannot be reached is not read, and a block whose one way in is
//! a jump continues the block that jumps.

mod anchors;
mod blocks;
mod declarations;
mod inst;
mod sites;
mod support;

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir as clif;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Hints, cranelift_codegen, differences};
use crate::ir::types::INVALID;
use crate::ir::{
    Block, Entity, Extension, Function, Inst, Marks, Node, Opcode, Origin, Type, Value, ValueLabel,
};
use crate::opt::{Editor, Numbering, canonicalize_nan};
use crate::report::{FOLDING, Failure, Input, NUMBERING, UNUSED};
use crate::settings::Settings;
use blocks::{Check, Head, Outline};
use declarations::Declarations;
pub(super) use declarations::{call_conv, signature};
pub(super) use support::Abi;

/// How many times a value may borrow its labels from another. It also ends a cycle.
const MAX_BORROWS: usize = 10;

/// What is not supported, in words.
type Verdict<T = ()> = Result<T, String>;

/// Fills the empty function `func`.
pub(super) fn import<'a>(
    source: &clif::Function,
    hints: &Hints,
    abi: Abi<'a>,
    settings: &'a Settings,
    func: &'a mut Function,
    numbering: &'a mut Numbering,
) -> Result<Editor<'a>, Failure> {
    let whole = |reason| Failure::Unsupported { reason, origin: None };
    let declarations = Declarations::new(source, abi, settings, func).map_err(whole)?;
    let outline = Outline::new(source, func);
    let ed = Editor::new(func, settings, abi.costs, numbering, source.dfg.num_insts());
    let values = vec![None; source.dfg.num_values()];
    let mut importer =
        Importer { source, hints, declarations, outline, ed, values, has_special: false };

    importer.list_extends();
    let flow = importer.ed.flow.clone();
    flow.blocks().iter().try_for_each(|&block| importer.params(block)).map_err(whole)?;
    flow.blocks().iter().try_for_each(|&block| importer.block(block))?;
    importer.labels();
    importer.ed.log.because(UNUSED);
    importer.ed.sweep();
    Ok(importer.ed)
}

struct Importer<'s, 'a> {
    source: &'s clif::Function,
    hints: &'s Hints,
    declarations: Declarations<'s, 'a>,
    outline: Outline,
    ed: Editor<'a>,
    /// What stands for each value of the input.
    values: Vec<Option<Value>>,
    /// Whether any value so far has a type that some opcode lacks.
    has_special: bool,
}

impl Importer<'_, '_> {
    #[inline(always)]
    fn value(&self, value: clif::Value) -> Value {
        let known = self.values[value.index()];
        let aliased = || self.values[self.source.dfg.resolve_aliases(value).index()];
        known.or_else(aliased).expect("a value is defined before it is used")
    }

    #[inline]
    fn define(&mut self, value: clif::Value, new: Value) {
        self.values[value.index()] = Some(new);
        self.ed.log.name(new.index(), value.as_u32());
    }

    #[inline]
    fn type_of(&mut self, value: clif::Value) -> Verdict<Type> {
        let ty = self.source.dfg.value_type(value);
        declarations::plain_type(ty).map_or_else(
            || {
                self.has_special = true;
                declarations::any_type(ty)
            },
            Ok,
        )
    }

    fn params(&mut self, block: Block) -> Verdict {
        let Head::Block(head) = self.outline.head(block) else { return Ok(()) };
        for &param in self.source.dfg.block_params(head) {
            let ty = self.type_of(param)?;
            let new = self.ed.append_param(block, ty);
            self.define(param, new);
        }
        Ok(())
    }

    fn block(&mut self, block: Block) -> Result<(), Failure> {
        let (source, end) = (self.source, self.ed.terminator(block));
        let unsupported =
            |reason, inst: clif::Inst| Failure::Unsupported { reason, origin: Some(inst.index()) };
        let mut next = match self.outline.head(block) {
            Head::Block(head) => source.layout.first_inst(head),
            Head::Landing(inst, call) => {
                self.ed.set_origin(end, Origin::new(inst.index()));
                let passed = self.land(call, end).map_err(|reason| unsupported(reason, inst))?;
                if !self.outline.continues(source, call) {
                    let edge = self.ed.edges(block)[0];
                    passed.into_iter().for_each(|arg| self.ed.func.append_argument(edge, arg));
                    return Ok(());
                }
                let target = call.block(&source.dfg.value_lists);
                for (&param, arg) in source.dfg.block_params(target).iter().zip(passed) {
                    self.define(param, arg);
                }
                source.layout.first_inst(target)
            }
        };
        while let Some(inst) = next {
            next = source.layout.next_inst(inst);
            let check = next.is_none().then(|| Check::of(source, inst)).flatten();
            check.iter().for_each(|check| self.check(check, end));
            if next.is_none()
                && let Some(call) = self.outline.continuation(source, inst)
            {
                let target = call.block(&source.dfg.value_lists);
                let mut params = source.dfg.block_params(target).iter();
                arguments(source, &call, |arg| {
                    let param = *params.next().expect("it has a parameter for each");
                    self.define(param, self.value(arg));
                });
                next = source.layout.first_inst(target);
                continue;
            }
            // What is made takes its origin from what it is put before.
            self.ed.set_origin(end, Origin::new(inst.index()));
            if check.is_none() {
                self.inst(inst, end).map_err(|reason| unsupported(reason, inst))?;
            }
        }
        // What the edges of a `try_call` pass is for their landings to bring over.
        if self.ed.opcode(end).is_call() {
            return Ok(());
        }
        for position in 0..self.ed.edges(block).len() {
            let edge = self.ed.edges(block)[position];
            let call = self.outline.call(edge);
            arguments(source, &call, |arg| self.ed.func.append_argument(edge, self.value(arg)));
        }
        Ok(())
    }

    /// The trap keeps its own source location.
    fn check(&mut self, check: &Check, end: Inst) {
        let op = if check.traps_if_true { Opcode::Trapnz } else { Opcode::Trapz };
        let (x, code) = (self.value(check.condition), inst::trap_code(check.code));
        self.ed.log.because(FOLDING);
        self.ed.set_origin(end, Origin::new(check.trap.index()));
        self.ed.make(end, INVALID, Node::CondTrap { op, x, code });
    }

    #[inline]
    fn inst(&mut self, inst: clif::Inst, end: Inst) -> Verdict {
        let results = self.source.dfg.inst_results(inst);
        let ty = results.first().map_or(Ok(INVALID), |&first| self.type_of(first))?;
        let Some(node) = self.decode(inst, ty)? else { return Ok(()) };
        if self.has_special {
            self.declarations.abi.check_types(&self.source.dfg, inst)?;
        }
        let op = node.opcode(ty);
        self.ed.log.because(FOLDING);
        match *results {
            [] if op.is_terminator() => {
                let (node, origin) =
                    (self.ed.with_folded_condition(end, node), self.ed.origin(end));
                self.ed.func.set_terminator(self.ed.block_of(end), node, origin);
            }
            [] => drop(self.ed.make(end, ty, node)),
            [result] => {
                let mut value = self.make(end, result, ty, node);
                if self.ed.settings.canonical_nans {
                    value = canonicalize_nan(&mut self.ed, end, op, value);
                }
                self.define(result, value);
            }
            [first, ref others @ ..] => {
                let new = self.ed.insert(end, ty, node);
                self.define(first, new);
                for &other in others {
                    let ty = self.type_of(other)?;
                    let result = self.ed.add_result(new, ty);
                    self.define(other, result);
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn make(&mut self, at: Inst, result: clif::Value, ty: Type, node: Node) -> Value {
        use Opcode::{Iadd, Imul, Ishl, Isub, Sextend, Uextend};
        match node {
            // An interned constant stands nowhere, so no label could start at it.
            Node::Int { .. } | Node::Float { .. } if !self.starts(result).is_empty() => {
                self.ed.insert(at, ty, node)
            }
            Node::Binary { op: Iadd | Isub | Imul | Ishl, x, y }
                if let Some(hints) = self.hints.of(result)
                    && !(self.ed.is_constant(x) && self.ed.is_constant(y)) =>
            {
                let value = self.ed.make_hinted(at, ty, node, hints);
                for (ext, is_signed) in [(Extension::Zero, false), (Extension::Sign, true)] {
                    let is_noted = self.ed.log.explains() && hints.has_any(Marks::no_wrap(ext));
                    self.ed.log.hints.extend(is_noted.then_some((value.index(), is_signed)));
                }
                value
            }
            Node::Unary { op: Uextend | Sextend, .. } if self.ed.log.explains() => {
                self.follow_extend(at, result, ty, node)
            }
            Node::Load { access, .. } | Node::LoadLanes { access, .. }
                if access.flags.is_pure() =>
            {
                self.movable_load(self.source.dfg.value_def(result).unwrap_inst(), at, ty, node)
            }
            _ => self.ed.make(at, ty, node),
        }
    }

    fn list_extends(&mut self) {
        let (source, explains) = (self.source, self.ed.log.explains());
        let blocks = source.layout.blocks().take_while(|_| explains);
        for inst in blocks.flat_map(|block| source.layout.block_insts(block)) {
            if let clif::InstructionData::Unary { opcode, arg } = source.dfg.insts[inst]
                && matches!(opcode, clif::Opcode::Uextend | clif::Opcode::Sextend)
            {
                let result = source.dfg.first_result(inst);
                let text = format!("{result} = {opcode}.{} {arg}", source.dfg.value_type(result));
                self.ed.log.inputs.push(Input { number: result.as_u32(), text });
            }
        }
    }

    /// Makes an extend of the input. If something else stands for it at once, the log is shown an
    /// instruction that was replaced by that.
    fn follow_extend(&mut self, at: Inst, result: clif::Value, ty: Type, node: Node) -> Value {
        let first_new = self.ed.num_values();
        let value = self.ed.make(at, ty, node);
        let mut own = value;
        if value.index() < first_new || self.ed.node(value) != node {
            if self.ed.node(value) == node {
                self.ed.log.because(NUMBERING);
            }
            own = self.ed.func.draft(ty, node, self.ed.origin(at));
            self.ed.log.removed(own.index());
            if Extension::of(self.ed.opcode(value)) != Extension::None {
                self.ed.log.made(value.index());
            }
            // The heir has an entry of its own, and so needs a name of its own.
            let number = self.ed.number_of(value);
            self.ed.log.name(value.index(), number);
        }
        self.ed.log.imported.insert(result.as_u32(), own.index());
        value
    }

    /// The assignments of source variables at the value.
    #[inline]
    fn starts(&self, mut value: clif::Value) -> &[clif::ValueLabelStart] {
        for _ in 0..=MAX_BORROWS {
            match self.source.dfg.values_labels.as_ref().and_then(|labels| labels.get(&value)) {
                Some(clif::ValueLabelAssignments::Starts(starts)) => return starts,
                Some(&clif::ValueLabelAssignments::Alias { value: lender, .. }) => value = lender,
                None => break,
            }
        }
        &[]
    }

    fn labels(&mut self) {
        let Some(assignments) = &self.source.dfg.values_labels else { return };
        let mut labels = FxHashMap::<_, SmallVec<_>>::default();
        for &value in assignments.keys() {
            let known = self.values[self.source.dfg.resolve_aliases(value).index()];
            if let Some(new) = known.map(|new| self.ed.resolve(new)) {
                let own = self.starts(value).iter().map(|it| ValueLabel::new(it.label.index()));
                labels.entry(new).or_default().extend(own);
            }
        }
        self.ed.labels = Some(labels);
    }
}

fn arguments(source: &clif::Function, call: &clif::BlockCall, mut found: impl FnMut(clif::Value)) {
    call.args(&source.dfg.value_lists).filter_map(|arg| arg.as_value()).for_each(&mut found);
}
