//! Turns the fields of a stack slot into values, if its address goes nowhere but into its own loads
//! and stores. Nothing else can then see its bytes, and no access within it can fault.

use super::variable::{self, Variable};
use super::{Editor, cell};
use crate::ir::types::{F32, F64, I64, I128};
use crate::ir::{Entity, Inst, Node, Opcode, StackSlot, Table, Type, Value, is_word};

/// A plain access within a slot.
#[derive(Clone, Copy)]
struct Member {
    inst: Inst,
    start: i64,
    ty: Type,
}

impl Member {
    fn end(self) -> i64 {
        self.start + i64::from(self.ty.bytes())
    }
}

pub(crate) fn dissolve_slots(ed: &mut Editor) {
    use Opcode::{GetFramePointer, GetStackPointer, StackAddr};
    if ed.count(&[StackAddr]) == 0
        || ed.count(&[GetFramePointer, GetStackPointer]) > 0
        || !ed.settings.follows_memory
    {
        return;
    }
    let mut budget = variable::budget(ed);
    for (slot, mut members) in private_slots(ed) {
        members.sort_by_key(|member| member.start);
        let (mut rest, mut is_gone) = (&members[..], true);
        while let Some(&first) = rest.first() {
            let mut end = first.end();
            let overlaps = |member: &&Member| {
                let overlaps = member.start < end;
                end = if overlaps { end.max(member.end()) } else { end };
                overlaps
            };
            let field;
            (field, rest) = rest.split_at(rest.iter().take_while(overlaps).count());
            let is_alike = |it: &Member| (it.start, it.end()) == (first.start, first.end());
            if budget > 0 && field.iter().all(|it| is_alike(it) && fills_register(it.ty)) {
                budget = budget.saturating_sub(dissolve(ed, field));
            } else {
                let why = match budget {
                    0 => "the function has too many fields and blocks; split it",
                    _ if field.iter().all(is_alike) => "its type does not fill a register",
                    _ => "its accesses overlap in part; give each field one size",
                };
                ed.remark(first.inst, format_args!("a field of {slot:?} stays in memory: {why}"));
                is_gone = false;
            }
        }
        ed.slots[slot.index()].is_gone = is_gone;
    }
}

/// The slots that are accessed and whose address goes nowhere else, with their accesses in order.
fn private_slots(ed: &mut Editor) -> Vec<(StackSlot, Vec<Member>)> {
    let mut unexplained = Table::<StackSlot, u32>::new(ed.slots.len());
    let mut members = vec![Vec::new(); ed.slots.len()];
    ed.sites.iter().flat_map(|site| &site.roots).for_each(|root| unexplained[root.slot] += 1);
    for inst in ed.find(&[Opcode::StackAddr, Opcode::Load, Opcode::Store]) {
        if let Node::StackAddr { slot, .. } = ed.node(inst) {
            unexplained[slot] += ed.uses(inst);
        } else if let Some(access) = cell::plain_access(ed, inst)
            && let Node::StackAddr { slot, offset } = ed.node(access.addr)
            && let Some(start @ 0..0x1_0000_0000) = offset.checked_add(access.offset.into())
            && let member = (Member { inst, start, ty: access.ty })
            && member.end() <= ed.slots[slot.index()].size.into()
        {
            unexplained[slot] -= 1;
            members[slot.index()].push(member);
        }
    }
    for (slot, members) in (0..).map(StackSlot::new).zip(&members) {
        if let (Some(first), 1..) = (members.first(), unexplained[slot]) {
            let why = "more than its own loads and stores know its address; give the rest a copy";
            ed.remark(first.inst, format_args!("{slot:?} stays in memory: {why}"));
        }
    }
    let is_private = |(slot, members): &(StackSlot, Vec<_>)| {
        !members.is_empty() && unexplained[*slot] == 0 && !ed.slots[slot.index()].is_named
    };
    (0..).map(StackSlot::new).zip(members).filter(is_private).collect()
}

fn fills_register(ty: Type) -> bool {
    is_word(ty) || [F32, F64, I128].contains(&ty) || ty.is_vector() && ty.bytes() == 16
}

/// Returns how much work that was.
fn dissolve(ed: &mut Editor, field: &[Member]) -> usize {
    let (ty, accesses) = (field[0].ty, Vec::from_iter(field.iter().map(|member| member.inst)));
    let Some(&first) = accesses.iter().find(|&&inst| ed.is_live(inst)) else { return 0 };
    ed.fired("fold_slot_to_value", first);
    ed.subject = None;
    // What is read before it is written may be anything.
    let (entry, unwritten) = (ed.entry_block(), zero(ed, ty));
    let mut variable = Variable::new(ty);
    ed.hold(unwritten);
    variable.start_as(entry, unwritten);
    cell::forward(ed, &mut variable, ty, &accesses);
    let work = variable.finish(ed);
    ed.let_go(unwritten);
    for inst in accesses {
        if ed.is_live(inst) {
            ed.remove(inst);
        }
    }
    work
}

fn zero(ed: &mut Editor, ty: Type) -> Value {
    let at = ed.first_inst(ed.entry_block());
    let node = match ty {
        F32 | F64 => Node::Float { bits: 0 },
        I128 => Node::Unary { op: Opcode::Uextend, x: ed.int(I64, 0) },
        _ if ty.is_vector() => Node::Vconst { constant: ed.pool(<_>::default()) },
        _ => Node::Int { value: 0 },
    };
    ed.make(at, ty, node)
}
