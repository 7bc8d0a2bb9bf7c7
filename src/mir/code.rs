//! Machine code as an editable list of blocks, before and after register allocation.
//!
//! Before allocation the code is in SSA form, definitions come before their uses in block order,
//! and only a [`Exit::Jump`] passes arguments or leads to a block that has other predecessors.

use std::fmt;

use regalloc2::{Allocation, PReg, PRegSet, RegClass};
use smallvec::SmallVec;

use super::{
    Area, Base, Condition, Convention, Effects, Instruction, Memory, Reg, Role, Size, Target,
    Upper, Visitor,
};
use crate::ir::{self, CallConv, Extension, Name, Symbol, TrapCode, ValueLabel};
use crate::settings::TlsModel;

pub(crate) struct Code<T: Target> {
    /// In allocation order. The first is the entry.
    pub blocks: Vec<Block<T>>,
    pub call_conv: CallConv,
    /// How many virtual registers there are.
    pub num_regs: usize,
    /// The most stack that a call needs for its arguments and results.
    pub outgoing_bytes: u32,
    pub spill_bytes: u32,
    /// How much of a float register a value may fill.
    pub float_size: Size,
    pub has_labels: bool,
    /// The physical registers that the code changes, once they are allocated.
    pub written: PRegSet,
    /// Where allocation put the labelled values. These count the instructions of each block, so
    /// while there are any, instructions may only be appended.
    pub locations: Vec<Labelled>,
    /// For the verifier: the extends that were dropped, each with the register that stands for it.
    pub relied: Vec<(Reg, Extension, Size)>,
}

/// A label's place during some instructions of one block.
pub(crate) struct Labelled {
    pub label: ValueLabel,
    pub place: Allocation,
    pub block: u32,
    pub insts: (u32, u32),
}

#[derive(Clone)]
pub(crate) struct Block<T: Target> {
    pub params: SmallVec<[Reg; 4]>,
    pub insts: Vec<Inst<T>>,
    pub exit: Exit<T>,
    pub exit_origin: Option<ir::Inst>,
    /// Indices into [`Code::blocks`].
    pub succs: SmallVec<[u32; 2]>,
    /// How many loops contain the block.
    pub depth: u8,
    pub cold: bool,
    /// Whether only a few instructions, and no branch, lie between its start and a return.
    pub returns_at_once: bool,
    /// Whether it runs before the frame is complete. Until that is [settled](super::wrap), a plan.
    pub is_bare: bool,
    /// The loop whose header this is.
    pub heads: Option<Loop>,
}

/// The blocks from a header on, in allocation order.
#[derive(Clone, Copy)]
pub(crate) struct Loop {
    /// A block that dominates the loop, and runs less often.
    pub before: u32,
    pub end: u32,
    /// How deep loops nest inside it.
    pub height: u32,
}

#[derive(Clone)]
pub(crate) struct Inst<T: Target> {
    pub op: Op<T>,
    /// The IR instruction that it stands for, and whose source location it has.
    pub origin: Option<ir::Inst>,
}

/// An instruction that does not end a block. All but `Target` mean the same on both targets.
#[derive(Clone, Debug)]
pub(crate) enum Op<T: Target> {
    Target(T::Inst),
    /// Sets all 64 bits of an integer register.
    Constant {
        dst: Reg,
        value: i64,
    },
    /// Copies a whole register.
    Move {
        dst: Reg,
        src: Reg,
    },
    /// Extends the low `from` bits to all 64, by `Zero` or by `Sign`.
    Extend {
        dst: Reg,
        src: Reg,
        ext: Extension,
        from: Size,
    },
    /// Into a register of either class. An integer is extended to 64 bits: by its sign if `signed`,
    /// otherwise by zeros.
    Load {
        dst: Reg,
        mem: Memory,
        signed: bool,
    },
    Store {
        src: Reg,
        mem: Memory,
    },
    /// The address of an operand that has no index.
    Address {
        dst: Reg,
        mem: Memory,
    },
    /// The address of a function or of data.
    Symbol {
        dst: Reg,
        symbol: Box<Symbol>,
    },
    /// Names the registers that the arguments arrive in, and emits nothing.
    Arguments(Box<[Fixed]>),
    Call(Box<Call>),
    TrapIf {
        cond: T::Cond,
        code: TrapCode,
    },
    Get {
        dst: Reg,
        what: Special,
    },
    SetPinned {
        src: Reg,
    },
    Marker(Marker),
}

/// What a function can read without being given it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Special {
    FramePointer,
    StackPointer,
    ReturnAddress,
    Pinned,
    /// Where this handler of that `try_call` starts.
    Handler(ir::Origin, u32),
}

/// Something for which a target emits nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Marker {
    /// Has the debug tags of its origin. No effect moves past it.
    SequencePoint,
    /// From here on the label is that of this register, or of none. It is not an operand, and
    /// keeps nothing alive. Gone after allocation.
    Assign { label: ValueLabel, reg: Option<Reg> },
    /// Reads the register.
    Keep(Reg),
    /// Here the rest of the prologue runs.
    CompleteFrame,
}

/// How a block ends.
#[derive(Clone, Debug)]
pub(crate) enum Exit<T: Target> {
    /// To the one successor, with the arguments for its parameters.
    Jump(SmallVec<[Reg; 4]>),
    /// To the first successor if the condition holds, otherwise to the second.
    Branch(T::Cond),
    /// To the successor that `entries[index]` names.
    Table {
        index: Reg,
        temps: [Reg; 2],
        entries: Box<[u32]>,
    },
    /// To the first successor if the block's last call returned, and to one of the others, its
    /// handlers, if it threw. What follows the call runs in either case: emission gives each handler
    /// a copy. So the allocator may put moves there, but nothing may trap or call there.
    Catch,
    Return(Box<[Fixed]>),
    TailCall(Box<TailCall>),
    Trap(TrapCode),
}

/// A value, and the register that a calling convention puts it in.
pub(crate) type Fixed = (Reg, PReg);

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub callee: Callee,
    pub args: SmallVec<[Fixed; 6]>,
    pub results: SmallVec<[Fixed; 2]>,
    /// What the callee may change besides its results.
    pub clobbers: PRegSet,
    /// The stack that the callee gives up, and that is taken back at once.
    pub popped: u32,
    /// Whether the embedder may replace the call with no-ops.
    pub patchable: bool,
    /// The input's instruction whose debug tags describe the return address.
    pub tagged: Option<ir::Origin>,
    /// Which of the function's sites it is.
    pub site: Option<u32>,
    /// Where in the outgoing area the contexts of its exception table lie, a word each.
    pub contexts: u32,
}

impl Call {
    /// A call that passes nothing, returns nothing and changes nothing.
    pub fn new(callee: Callee) -> Self {
        let (args, results, clobbers) = (SmallVec::new(), SmallVec::new(), PRegSet::empty());
        Self {
            callee,
            args,
            results,
            clobbers,
            popped: 0,
            patchable: false,
            tagged: None,
            site: None,
            contexts: 0,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct TailCall {
    pub callee: Callee,
    pub args: SmallVec<[Fixed; 6]>,
    /// The stack arguments that the callee pops. All are in place already.
    pub stack_bytes: u32,
}

#[derive(Clone, Debug)]
pub(crate) enum Callee {
    Near(Name),
    Reg(Reg),
    /// The platform's way to find this thread's copy of a variable.
    ThreadLocal(TlsModel, Name),
    /// Whatever handles a fault, with this code, of a load into the [scratch register](super::Poll).
    Poll(TrapCode),
}

impl<T: Target> Op<T> {
    #[inline]
    pub fn operands(&mut self, visitor: &mut impl Visitor) {
        match self {
            Self::Target(inst) => inst.operands(visitor),
            Self::Constant { dst, .. } | Self::Symbol { dst, .. } | Self::Get { dst, .. } => {
                visitor.write(dst)
            }
            Self::SetPinned { src } | Self::Marker(Marker::Keep(src)) => visitor.read(src),
            Self::Marker(_) => {}
            Self::Move { dst, src } | Self::Extend { dst, src, .. } => {
                visitor.read(src);
                visitor.write(dst);
            }
            Self::Load { dst, mem, .. } | Self::Address { dst, mem } => {
                mem.operands(visitor);
                visitor.write(dst);
            }
            Self::Store { src, mem } => {
                visitor.read(src);
                mem.operands(visitor);
            }
            Self::Arguments(args) => visit_fixed(args, Role::WriteTo, visitor),
            Self::Call(call) => {
                if let Callee::Reg(callee) = &mut call.callee {
                    visitor.read(callee);
                }
                visit_fixed(&mut call.args, Role::ReadFrom, visitor);
                visit_fixed(&mut call.results, Role::WriteTo, visitor);
            }
            Self::TrapIf { cond, .. } => cond.operands(visitor),
        }
    }

    /// Whether the register is among its operands or results.
    pub fn mentions(&mut self, reg: Reg) -> bool {
        let mut found = false;
        self.operands(&mut |operand: &mut Reg, _| found |= *operand == reg);
        found
    }

    #[inline]
    pub fn effects(&self) -> Effects {
        match self {
            Self::Target(inst) => inst.effects(),
            Self::Constant { value: 0, .. } | Self::Call(_) => {
                Effects { writes_flags: true, ..Effects::default() }
            }
            Self::Load { .. } | Self::Store { .. } => {
                Effects { accesses_memory: true, ..Effects::default() }
            }
            _ => Effects::default(),
        }
    }

    /// Whether it needs any of the frame below the record.
    pub fn uses_frame(&self) -> bool {
        match *self {
            Self::Load { mem, .. } | Self::Store { mem, .. } | Self::Address { mem, .. } => {
                matches!(mem.base, Base::Frame(area) if area != Area::Incoming)
            }
            _ => matches!(self, Self::Call(_)),
        }
    }

    /// The register that it fills from a spill slot, and that slot.
    #[inline]
    pub fn as_reload(&self) -> Option<(Reg, Memory)> {
        match *self {
            Self::Load { dst, mem, .. } if mem.is_spill() => Some((dst, mem)),
            _ => None,
        }
    }

    /// As [`Instruction::upper`].
    #[inline]
    pub fn upper(&self, known: impl Fn(Reg) -> Upper) -> Option<(Reg, Upper)> {
        Some(match *self {
            Self::Target(inst) => return inst.upper(known),
            Self::Constant { dst, value } => (dst, Upper::constant(value)),
            Self::Extend { dst, src, ext, from } if known(src).is_extended(ext, from.bits()) => {
                (dst, known(src))
            }
            Self::Extend { dst, ext, from, .. } => (dst, Upper::extended(ext, from.bits())),
            Self::Load { dst, mem, signed } => return Upper::loaded(dst, mem.size, signed),
            _ => return None,
        })
    }
}

impl<T: Target> Exit<T> {
    /// What a jump passes.
    pub fn args(&self) -> &[Reg] {
        if let Self::Jump(args) = self { args } else { &[] }
    }

    /// The arguments of a jump are not operands: they belong to the edge.
    #[inline]
    pub fn operands(&mut self, visitor: &mut impl Visitor) {
        match self {
            Self::Jump(_) | Self::Catch | Self::Trap(_) => {}
            Self::Branch(cond) => cond.operands(visitor),
            Self::Table { index, temps: [first, second], .. } => {
                visitor.read(index);
                visitor.visit(first, Role::WriteEarly);
                visitor.write(second);
            }
            Self::Return(results) => visit_fixed(results, Role::ReadFrom, visitor),
            Self::TailCall(call) => {
                if let Callee::Reg(callee) = &mut call.callee {
                    visitor.visit(callee, Role::ReadFrom(T::TAIL_CALLEE));
                }
                visit_fixed(&mut call.args, Role::ReadFrom, visitor);
            }
        }
    }
}

fn visit_fixed(regs: &mut [Fixed], role: fn(PReg) -> Role, visitor: &mut impl Visitor) {
    for (reg, preg) in regs {
        visitor.visit(reg, role(*preg));
    }
}

impl<T: Target> Block<T> {
    /// One that is empty, and in no loop.
    pub fn new(exit: Exit<T>, succs: &[u32]) -> Self {
        Self {
            params: SmallVec::new(),
            insts: Vec::new(),
            exit,
            exit_origin: None,
            succs: SmallVec::from_slice(succs),
            depth: 0,
            cold: false,
            returns_at_once: false,
            is_bare: false,
            heads: None,
        }
    }

    pub fn calls(&self) -> bool {
        self.insts.iter().any(|inst| matches!(inst.op, Op::Call(_)))
    }

    pub fn completes_frame(&self) -> bool {
        self.insts.first().is_some_and(|inst| matches!(inst.op, Op::Marker(Marker::CompleteFrame)))
    }
}

impl<T: Target> Code<T> {
    pub fn new(call_conv: CallConv, blocks: Vec<Block<T>>) -> Self {
        Self {
            blocks,
            call_conv,
            num_regs: 0,
            outgoing_bytes: 0,
            spill_bytes: 0,
            float_size: Size::S64,
            has_labels: false,
            written: PRegSet::empty(),
            locations: Vec::new(),
            relied: Vec::new(),
        }
    }

    pub fn convention(&self, target: &T) -> Convention {
        target.convention(self.call_conv).expect("import found it supported")
    }

    pub fn temp(&mut self, class: RegClass) -> Reg {
        self.num_regs += 1;
        Reg::virtual_at(class, self.num_regs - 1)
    }

    /// The registers that lose their value in every call, although no call names them as clobbered.
    pub fn halved_by_calls(&self) -> PRegSet {
        match self.float_size {
            Size::S128 => T::HALF_SAVED,
            Size::S256 => T::DOUBLE_REGISTERS,
            _ => PRegSet::empty(),
        }
    }

    /// How often each virtual register is read.
    pub fn count_reads(&mut self) -> Vec<u32> {
        let mut reads = vec![0; self.num_regs];
        let mut note = |reg: &mut Reg, role: Role| {
            if let Some(index) = reg.index() {
                reads[index] += u32::from(role.is_read());
            }
        };
        for block in &mut self.blocks {
            block.insts.iter_mut().for_each(|inst| inst.op.operands(&mut note));
            block.exit.operands(&mut note);
            if let Exit::Jump(args) = &mut block.exit {
                args.iter_mut().for_each(|arg| note(arg, Role::Read));
            }
        }
        reads
    }

    /// Removes each instruction for which `result` names a virtual register that nothing reads.
    pub fn drop_unread(&mut self, result: impl Fn(&Op<T>) -> Option<Reg>) {
        let reads = self.count_reads();
        let is_read = |op: &_| result(op).and_then(Reg::index).is_none_or(|index| reads[index] > 0);
        self.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| is_read(&inst.op)));
    }

    /// The IR instructions for which a register is extended.
    pub fn extending_origins(&self) -> impl Iterator<Item = ir::Inst> {
        let insts = self.blocks.iter().flat_map(|block| &block.insts);
        insts.filter(|inst| matches!(inst.op, Op::Extend { .. })).filter_map(|inst| inst.origin)
    }
}

impl<T: Target> fmt::Display for Code<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, block) in self.blocks.iter().enumerate() {
            writeln!(f, "block{index}{:?}:", block.params)?;
            for inst in &block.insts {
                match &inst.op {
                    Op::Target(inst) => writeln!(f, "  {inst:?}")?,
                    op => writeln!(f, "  {op:?}")?,
                }
            }
            writeln!(f, "  {:?} -> {:?}", block.exit, block.succs)?;
        }
        Ok(())
    }
}
