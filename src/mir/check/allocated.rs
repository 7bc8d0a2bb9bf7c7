//! Checks that the final code has the [`Meaning`] of the code before allocation.
//!
//! It follows both along every path, and keeps for each register and spill slot the names of the
//! values that it holds on all. A name never outlives its value round a loop: some path gets to the
//! definition without having passed it, and on that path no place has the name.

use std::collections::{BTreeMap, BTreeSet};

use regalloc2::{PRegSet, RegClass};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::meaning::{Duties, Duty, Meaning, Name, Names};
use super::{Step, Verdict, ensure, formula_result};
use crate::mir::{Block, Code, Marker, Memory, Op, Reg, Regs, Role, SLOT_BYTES, Size, Target};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Reg(Reg),
    /// By its offset, and the size of what was stored.
    Slot(i32, u32),
}

#[derive(Clone, Default)]
struct State {
    places: FxHashMap<Place, Names>,
    flags: Option<Name>,
}

/// The run through one block.
struct Run<'a> {
    meaning: &'a Meaning,
    state: State,
    duties: std::slice::Iter<'a, Duty>,
    /// The registers that the caller counts on, and that nothing has saved.
    unsaved: Regs,
    is_bare: bool,
    spill_bytes: u32,
}

/// The convention keeps the `callee_saved` registers, of which the complete frame has `saved` some.
pub(crate) fn check_allocated<T: Target>(
    meaning: &Meaning,
    code: &Code<T>,
    [callee_saved, saved]: [PRegSet; 2],
) -> Verdict {
    let places = meaning.arguments.iter().map(|&(reg, name)| (Place::Reg(reg), smallvec![name]));
    // For each block of the meaning, with the frame or without: the block that stands for it.
    let entry = (0, code.blocks[0].is_bare);
    let mut reached =
        BTreeMap::from([(entry, (0, State { places: places.collect(), flags: None }))]);
    let mut stale = BTreeSet::from([entry]);
    while let Some(key @ (original, is_bare)) = stale.pop_first() {
        let (index, state) = reached[&key].clone();
        let (duties, block) = (&meaning.blocks[original as usize], &code.blocks[index as usize]);
        let unsaved =
            Regs(Regs::from(callee_saved).0 & if is_bare { !0 } else { !Regs::from(saved).0 });
        let (steps, spill_bytes) = (duties.steps.iter(), code.spill_bytes);
        let mut run = Run { meaning, state, duties: steps, unsaved, is_bare, spill_bytes };
        let at = |fault| format!("block{index}: {fault}");
        run.block(block, duties).map_err(at)?;

        for (&original, &succ) in duties.succs.iter().zip(&block.succs) {
            let next = &code.blocks[succ as usize];
            let is_orderly =
                u8::from(is_bare) == u8::from(next.is_bare) + u8::from(next.completes_frame());
            ensure(is_orderly, "the frame is not completed just once").map_err(at)?;
            let key = (original, next.is_bare);
            let has_changed = match reached.get_mut(&key) {
                Some((stand_in, state)) => {
                    ensure(*stand_in == succ, "it leads to another block than the others")
                        .map_err(at)?;
                    state.meet(&run.state)
                }
                None => reached.insert(key, (succ, run.state.clone())).is_none(),
            };
            stale.extend(has_changed.then_some(key));
        }
    }
    Ok(())
}

impl<'a> Run<'a> {
    fn block<T: Target>(&mut self, block: &Block<T>, duties: &Duties) -> Verdict {
        for inst in &block.insts {
            let verdict = T::unpolish(&inst.op).iter().try_for_each(|op| self.op(op));
            verdict.map_err(|fault| format!("{:?} {fault}", inst.op))?;
        }
        self.duty(&Step::of_exit(&block.exit))
            .map_err(|fault| format!("{:?} {fault}", block.exit))?;
        ensure(block.succs.len() == duties.succs.len(), "it has other successors")?;
        if let [succ] = duties.succs[..] {
            self.state.pass(&duties.args, &self.meaning.blocks[succ as usize].params);
        }
        Ok(())
    }

    fn op<T: Target>(&mut self, op: &Op<T>) -> Verdict {
        let is_allocated = |reg: &Reg| !self.meaning.reserved.contains_key(reg);
        ensure(!(self.is_bare && op.uses_frame()), "has no frame")?;
        match *op {
            Op::Marker(Marker::CompleteFrame) => Ok(()),
            Op::Move { dst, src } if is_allocated(&dst) => {
                ensure(dst.class() == src.class(), "changes the class")?;
                self.write(dst, self.held(src))
            }
            Op::Load { dst, mem, .. } if mem.is_spill() => {
                let names = self.state.places.get(&self.slot(mem, dst)?).cloned();
                self.write(dst, names.unwrap_or_default())
            }
            Op::Store { src, mem } if mem.is_spill() => {
                let slot = self.slot(mem, src)?;
                for size in [Size::S64, self.meaning.float_size].map(Size::bytes) {
                    let starts = mem.disp + SLOT_BYTES as i32 - size as i32
                        ..mem.disp + mem.size.bytes() as i32;
                    for start in starts.step_by(SLOT_BYTES) {
                        self.state.places.remove(&Place::Slot(start, size));
                    }
                }
                self.state.places.insert(slot, self.held(src));
                Ok(())
            }
            _ if let Some(dst) = formula_result(op).filter(is_allocated) => {
                let step = Step::of_op(op);
                self.state.flags.take_if(|_| step.writes_flags);
                self.write(dst, self.formulas(&step))
            }
            Op::Call(ref call) => {
                ensure(!self.unsaved.meets(call.clobbers.into()), "changes an unsaved register")?;
                let step = Step::of_op(op);
                let duty = self.read(&step)?;
                for preg in call.clobbers | self.meaning.halved {
                    self.state.places.remove(&Place::Reg(Reg::physical(preg)));
                }
                self.finish(&step, duty)
            }
            _ => self.duty(&Step::of_op(op)),
        }
    }

    /// Only an operand that has become a reload, into a virtual register, may read part of a slot.
    fn slot(&self, mem: Memory, reg: Reg) -> Result<Place, String> {
        let size = if reg.class() == RegClass::Int { Size::S64 } else { self.meaning.float_size };
        ensure(mem.size == size || mem.size < size && reg.index().is_some(), "has the wrong size")?;
        let is_within = mem.disp >= 0 && mem.disp as u32 + size.bytes() <= self.spill_bytes;
        ensure(is_within && mem.disp % SLOT_BYTES as i32 == 0, "is not at a slot")?;
        Ok(Place::Slot(mem.disp, size.bytes()))
    }

    fn held(&self, reg: Reg) -> Names {
        let reserved = self.meaning.reserved.get(&reg).map(|&name| smallvec![name]);
        reserved.or_else(|| self.state.places.get(&Place::Reg(reg)).cloned()).unwrap_or_default()
    }

    /// The names of its result, under every name of its operands.
    fn formulas(&self, step: &Step) -> Names {
        let mut choices = vec![Names::new()];
        for names in step.reads().map(|reg| self.held(reg)) {
            let longer = |start: &Names| {
                names
                    .iter()
                    .map(|&name| start.iter().copied().chain([name]).collect())
                    .collect::<Vec<_>>()
            };
            choices = choices.iter().flat_map(longer).collect();
        }
        let named = self.meaning.formulas.get(&step.shape);
        choices.iter().filter_map(|operands| named?.get(operands).copied()).collect()
    }

    fn write(&mut self, reg: Reg, names: Names) -> Verdict {
        self.state.places.insert(Place::Reg(reg), names);
        ensure(reg.index().is_some() || !self.unsaved.contains(reg), "changes an unsaved register")
    }

    fn duty(&mut self, step: &Step) -> Verdict {
        let duty = self.read(step)?;
        self.finish(step, duty)
    }

    /// Takes the next duty, which must be this step.
    fn read(&mut self, step: &Step) -> Result<&'a Duty, String> {
        let duty = self.duties.next().filter(|duty| duty.step.shape == step.shape);
        let duty = duty.ok_or("is not what comes next")?;
        ensure(!step.reads_flags || self.state.flags == duty.flags[0], "reads other flags")?;
        for (at, (&(reg, role), name)) in step.operands.iter().zip(&duty.names).enumerate() {
            let (before, _) = duty.step.operands[at];
            let others = || {
                step.operands.iter().enumerate().filter(|&(other, it)| other != at && it.0 == reg)
            };
            let fault = match role {
                _ if before.index().is_none() && reg == before => continue,
                _ if before.index().is_none() || self.meaning.reserved.contains_key(&reg) => {
                    "may not have"
                }
                _ if role.fixed().is_some_and(|preg| Reg::physical(preg) != reg) => "may not have",
                Role::Overwrite if step.operands[at - 1].0 != reg => {
                    "does not overwrite its operand with"
                }
                Role::WriteEarly | Role::WriteEarlyTo(_) if others().next().is_some() => {
                    "writes too early to"
                }
                _ if !role.is_read() && others().any(|(_, it)| !it.1.is_read()) => {
                    "writes twice to"
                }
                _ if role.is_read() && !self.held(reg).contains(name) => "reads another value from",
                _ => continue,
            };
            return Err(format!("{fault} {reg:?}"));
        }
        Ok(duty)
    }

    fn finish(&mut self, step: &Step, duty: &Duty) -> Verdict {
        if step.writes_flags {
            self.state.flags = duty.flags[1];
        }
        let mut results = step.operands.iter().zip(&duty.names);
        results.try_for_each(|(&(reg, role), &name)| {
            match role.is_read() || self.meaning.reserved.contains_key(&reg) {
                true => Ok(()),
                false => self.write(reg, smallvec![name]),
            }
        })
    }
}

impl State {
    /// Whatever holds an argument now holds its parameter too, and nothing else does.
    fn pass(&mut self, args: &[Name], params: &[Name]) {
        let mut heirs = FxHashMap::<Name, Names>::default();
        for (&arg, &param) in args.iter().zip(params) {
            heirs.entry(arg).or_default().push(param);
        }
        for names in self.places.values_mut().filter(|_| !params.is_empty()) {
            let gained: Names =
                names.iter().filter_map(|name| heirs.get(name)).flatten().copied().collect();
            names.retain(|name| !params.contains(name));
            names.extend(gained);
        }
    }

    /// Keeps what both know. Returns whether that is less.
    fn meet(&mut self, other: &Self) -> bool {
        let mut has_changed = self.flags.take_if(|&mut it| Some(it) != other.flags).is_some();
        self.places.retain(|place, names| {
            let (count, others) = (names.len(), other.places.get(place));
            names.retain(|name| others.is_some_and(|it| it.contains(name)));
            has_changed |= names.len() < count;
            !names.is_empty()
        });
        has_changed
    }
}
