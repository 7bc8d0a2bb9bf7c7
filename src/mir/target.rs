//! What a target supplies to the shared stages.

use std::fmt::Debug;

use regalloc2::{MachineEnv, PReg, PRegSet};

use super::{Code, Convention, Op, Reg, Size, Upper, Visitor};
use crate::analysis::address::Shape;
use crate::ir::{CallConv, Type};
use crate::opt::{Abilities, Costs, VectorUnit};
use crate::settings::{Settings, TlsModel};

pub(crate) trait Target: Sized + Clone + Debug {
    /// The instructions that are not shared [`Op`]s.
    type Inst: Instruction;
    /// What a branch or a conditional trap reads.
    type Cond: Condition;

    /// How many bytes a call instruction pushes.
    const RETURN_ADDRESS_BYTES: u32;
    /// Holds the callee of an indirect tail call: no argument does, and no epilogue changes it.
    const TAIL_CALLEE: PReg;
    const POLL: Poll;
    /// Whether its conventions say how to pass a struct by value.
    const STRUCT_ARGUMENTS: bool;
    /// Whether rounding, `fma` and shuffles of bytes may become calls into the runtime.
    const CALLS_LIBM: bool;
    const ABILITIES: Abilities;
    /// The callee-saved registers of which a call keeps only the low 64 bits.
    const HALF_SAVED: PRegSet = PRegSet::empty();
    /// The registers that may hold 256 bits, of which a call keeps half at most.
    const DOUBLE_REGISTERS: PRegSet = PRegSet::empty();
    /// The register that reads as zero, if there is one.
    const ZERO: Option<Reg> = None;

    /// Reads the features and flags that the target honours.
    fn new(settings: &Settings) -> Self;

    /// `None` if the convention is not supported.
    fn convention(&self, call_conv: CallConv) -> Option<Convention>;

    /// Whether even a function that needs no stack must have a frame record.
    fn always_has_record(&self) -> bool {
        false
    }

    /// Whether a function must begin with a landing pad, or by signing its return address.
    fn guards_entry(&self) -> bool {
        false
    }

    /// Clears the low `log2` bits of an address, from 1 to 31 of them. It may change the flags.
    fn round_down(dst: Reg, src: Reg, log2: u8) -> Self::Inst;

    /// Whether an i128 can be accessed atomically.
    fn has_wide_atomics(&self) -> bool {
        false
    }

    /// The registers to allocate in a function of this convention.
    fn registers(&self, call_conv: CallConv) -> MachineEnv;

    /// Where a [`Callee::ThreadLocal`](super::Callee) leaves its result, and what else it changes.
    /// `None` if the model does not exist on the target.
    fn thread_local(&self, model: TlsModel) -> Option<(PReg, PRegSet)>;

    /// What is to follow a `select_spectre_guard`.
    fn speculation_barrier(&self) -> Option<Self::Inst> {
        None
    }

    /// Whether a load or store of this size has the addressing mode.
    fn encodes(&self, shape: Shape, size: Size) -> bool;

    /// Whether an access can add this much to its own base register afterwards.
    fn steps_after_access(&self, _stride: i64) -> bool {
        false
    }

    fn vector_unit(&self) -> VectorUnit;

    /// Whether the condition, after this instruction, says that a value equals one other than zero.
    fn tests_equality(inst: &Self::Inst, cond: Self::Cond) -> bool;

    /// Improves the code while its registers are virtual, and each comparison has one reader.
    fn refine(&self, _code: &mut Code<Self>) {}

    /// Improves the code once its registers are physical.
    fn polish(&self, _code: &mut Code<Self>) {}

    /// Undoes what `polish` does to one operation, for the checker. A slot that has become an operand
    /// is loaded first, into a virtual register.
    fn unpolish(op: &Op<Self>) -> Vec<Op<Self>>;

    /// What the prologue saves if the code changes these callee-saved registers, and how much stack
    /// that takes.
    fn saves(&self, call_conv: CallConv, changed: PRegSet) -> (PRegSet, u32);
}

/// The registers that a handler of an `interrupt_poll` finds things in.
#[derive(Clone, Copy)]
pub(crate) struct Poll {
    /// The address that is loaded from, and afterwards the next.
    pub pointer: PReg,
    pub context: PReg,
    pub scratch: PReg,
}

pub(crate) trait Instruction: Copy + Debug + PartialEq {
    fn operands(&mut self, visitor: &mut impl Visitor);

    fn effects(&self) -> Effects;

    /// Whether each register is one that can be encoded in its place.
    fn is_well_formed(self) -> bool;

    /// Whether it depends on the flags that came before it.
    fn reads_flags(&self) -> bool;

    /// The register that the instruction sets to a constant, and the bits that matter, if it does
    /// nothing else.
    fn constant(&self) -> Option<(Reg, u128)>;

    /// If the instruction only adds registers and constants: its result, and itself with the same
    /// placeholder for that as any other.
    fn as_sum(&self) -> Option<(Reg, Self)>;

    /// The integer register that the instruction writes and what its upper bits then are, given
    /// the same for its operands. More known of them must never mean less known of the result.
    fn upper(&self, known: impl Fn(Reg) -> Upper) -> Option<(Reg, Upper)>;

    /// A second result, of which the same holds.
    fn twin(&self) -> Option<Reg> {
        None
    }
}

/// What an instruction does besides writing its results.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Effects {
    pub writes_flags: bool,
    /// It sets the flags from its registers and immediates alone, and does nothing else.
    pub only_compares: bool,
    /// It has a [`Memory`](super::Memory) operand that it reads or writes.
    pub accesses_memory: bool,
}

pub(crate) trait Condition: Copy + Debug {
    /// The condition that holds exactly when this one does not.
    fn invert(self) -> Self;

    /// The register that the condition reads, where it does not read the flags.
    fn operands(&mut self, _visitor: &mut impl Visitor) {}

    fn reads_flags(mut self) -> bool {
        let mut has_register = false;
        self.operands(&mut |_: &mut Reg, _| has_register = true);
        !has_register
    }
}

impl<T: Target> Costs for T {
    fn abilities(&self) -> Abilities {
        T::ABILITIES
    }

    fn encodes(&self, shape: Shape, ty: Type) -> bool {
        Target::encodes(self, shape, Size::of(ty))
    }

    fn steps_after_access(&self, stride: i64) -> bool {
        Target::steps_after_access(self, stride)
    }

    fn vector_unit(&self) -> VectorUnit {
        Target::vector_unit(self)
    }

    /// The allocator prefers the registers that a call changes.
    fn registers(&self, float: bool, calls: bool) -> i64 {
        let (env, class) = (Target::registers(self, CallConv::SystemV), usize::from(float));
        let count = |regs: [PRegSet; 3]| i64::from(regs[class].len());
        count(env.non_preferred_regs_by_class)
            + if calls { 0 } else { count(env.preferred_regs_by_class) }
    }
}
