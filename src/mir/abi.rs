//! Where a calling convention puts arguments and results. A platform's convention agrees with its C
//! compiler. In all else they agree with stock Cranelift bit for bit, since the two call each other.

use regalloc2::{MachineEnv, PReg, PRegSet, RegClass};
use smallvec::SmallVec;

use super::Size;
use crate::ir::types::{I64, I128};
use crate::ir::{AbiParam, ArgumentPurpose, Extension, Signature, Type};

/// The most stack that the arguments of a call may take, and the most for its results.
const MAX_STACK_BYTES: u32 = 128 << 20;

/// One calling convention on one target.
#[derive(Clone, Copy)]
pub(crate) struct Convention {
    pub args: Placement,
    pub results: Placement,
    /// Points to the results that do not fit in registers. If it is the first register for
    /// arguments, those move up by one. `None` if the pointer is passed as a last argument.
    pub return_area: Option<PReg>,
    /// Whether the callee takes its arguments off the stack, as tail calls of another
    /// signature require.
    pub callee_pops: bool,
    /// What a caller must take to be lost in a call.
    pub clobbers: PRegSet,
    /// What a callee must save before it changes it.
    pub callee_saved: PRegSet,
    /// `None` if no exception can be caught from such a callee.
    pub throws: Option<Throws>,
    /// Whether stock Cranelift, against the platform, has the opposite of `args.exhausts`.
    pub departs_from_stock: bool,
}

/// What a handler finds when the callee has thrown.
#[derive(Clone, Copy)]
pub(crate) struct Throws {
    pub payloads: [PReg; 2],
    /// What is lost. The unwinders of Cranelift's own conventions restore nothing.
    pub clobbers: PRegSet,
}

/// How a list of arguments, or of results, fills the registers and then the stack.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub ints: &'static [PReg],
    pub floats: &'static [PReg],
    /// Where an `sret` pointer goes, if not with the other integers.
    pub struct_return: Option<PReg>,
    pub pairs: Pairs,
    /// Whether no integer gets a register once an i128 has found too few.
    pub exhausts: bool,
    pub slots: Slots,
    /// Microsoft's scheme: a value uses up a register of each class, the stack has a home for each
    /// such register, and 16 bytes in a float register are passed by reference.
    pub positional: bool,
}

/// Where the halves of an i128 go.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pairs {
    /// Wherever two i64 would.
    Split,
    /// Both in registers or both on the stack.
    Together,
    /// As `Together`, starting at an even register.
    Even,
}

/// How much stack a value of fewer than 8 bytes takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Slots {
    Word,
    Packed,
    PackedUnlessExtended,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Location {
    Reg(PReg),
    /// The offset of a slot, and its size, to which it is aligned.
    Stack(i32, Size),
}

/// How one argument or result travels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Passing {
    Whole(Location),
    /// The low half, and the high.
    Halves([Location; 2]),
    /// As a pointer to a copy among the stack arguments.
    Reference {
        pointer: Location,
        copy: i32,
    },
    /// The value is the address of bytes that lie among the stack arguments.
    Struct {
        offset: i32,
        len: u32,
    },
}

/// How a list of arguments or of results travels.
pub(crate) struct Locations {
    pub of: SmallVec<[Passing; 8]>,
    /// A multiple of 16.
    pub stack_bytes: u32,
}

/// The locations of everything in a signature.
pub(crate) struct Assignment {
    pub args: Locations,
    /// Those of [`returns_of`] the signature.
    pub results: Locations,
    /// Where the pointer to the results on the stack is, if there are any.
    pub return_area: Option<Location>,
}

pub(crate) fn class_of(ty: Type) -> RegClass {
    if ty.is_int() { RegClass::Int } else { RegClass::Float }
}

/// What a function really returns: one with an `sret` parameter hands that back.
pub(crate) fn returns_of(signature: &Signature) -> &[AbiParam] {
    match signature.special_param_index(ArgumentPurpose::StructReturn) {
        Some(index) => &signature.params[index..=index],
        None => &signature.returns,
    }
}

/// The registers of each class, in regalloc2's order.
const CLASSES: [PRegSet; 3] =
    [first_32(RegClass::Int), first_32(RegClass::Float), PRegSet::empty()];

const fn first_32(class: RegClass) -> PRegSet {
    let (mut set, mut number) = (PRegSet::empty(), 0);
    while number < 32 {
        set = set.with(PReg::new(number, class));
        number += 1;
    }
    set
}

impl Convention {
    pub(crate) fn assign(&self, signature: &Signature) -> Assignment {
        let results = self.results.locate(returns_of(signature), 0);
        let (mut args, mut return_area) = (self.args.locate(&signature.params, 0), None);
        match self.return_area {
            _ if results.stack_bytes == 0 => {}
            Some(preg) => {
                if self.args.ints.first() == Some(&preg) {
                    args = self.args.locate(&signature.params, 1);
                }
                return_area = Some(Location::Reg(preg));
            }
            None => {
                args =
                    self.args.locate(&[&signature.params[..], &[AbiParam::new(I64)]].concat(), 0);
                let Some(Passing::Whole(last)) = args.of.pop() else {
                    unreachable!("it is a word")
                };
                return_area = Some(last);
            }
        }
        Assignment { args, results, return_area }
    }

    /// Whether some result of the signature does not fit in a register.
    pub fn returns_on_stack(&self, signature: &Signature) -> bool {
        self.results.locate(returns_of(signature), 0).stack_bytes > 0
    }

    /// Whether the signature takes more stack than offsets are trusted to reach.
    pub fn exceeds_limit(&self, signature: &Signature) -> bool {
        let Assignment { args, results, .. } = self.assign(signature);
        args.stack_bytes.max(results.stack_bytes) > MAX_STACK_BYTES
    }

    /// Whether stock Cranelift puts some argument of the signature elsewhere.
    pub fn differs_from_stock(&self, signature: &Signature) -> bool {
        let mut stock = *self;
        stock.args.exhausts ^= self.departs_from_stock;
        stock.assign(signature).args.of != self.assign(signature).args.of
    }

    /// Whether a whole word, stored for an extended argument in a narrower slot, ends beyond the
    /// stack arguments.
    pub fn extends_past_arguments(&self, signature: &Signature) -> bool {
        let Locations { of, stack_bytes } = self.assign(signature).args;
        signature.params.iter().zip(of).any(|(param, passing)| {
            param.extension != Extension::None
                && matches!(passing, Passing::Whole(Location::Stack(offset, _))
                    if offset as u32 + 8 > stack_bytes)
        })
    }

    /// Whether some argument is passed as a pointer to a copy.
    pub fn passes_by_reference(&self, signature: &Signature) -> bool {
        let is_reference = |passing| matches!(passing, Passing::Reference { .. });
        self.args.positional && self.assign(signature).args.of.into_iter().any(is_reference)
    }

    /// The stack that the arguments take.
    pub fn argument_bytes(&self, signature: &Signature) -> u32 {
        self.assign(signature).args.stack_bytes
    }

    /// How much of that the callee gives up.
    pub fn popped_bytes(&self, signature: &Signature) -> u32 {
        if self.callee_pops { self.argument_bytes(signature) } else { 0 }
    }

    /// The register that the `vmctx` parameter arrives in.
    pub fn vmctx(&self, signature: &Signature) -> Option<PReg> {
        let index = signature.special_param_index(ArgumentPurpose::VMContext)?;
        match self.assign(signature).args.of[index] {
            Passing::Whole(Location::Reg(preg)) => Some(preg),
            _ => None,
        }
    }

    /// These registers, to be allocated. One that must be saved first is the last resort.
    pub fn registers(&self, allocatable: PRegSet) -> MachineEnv {
        let by_class = |set: PRegSet| CLASSES.map(|class| set & class);
        MachineEnv {
            preferred_regs_by_class: by_class(allocatable & self.callee_saved.invert()),
            non_preferred_regs_by_class: by_class(allocatable & self.callee_saved),
            scratch_by_class: [None; 3],
            fixed_stack_slots: Vec::new(),
        }
    }
}

impl Placement {
    /// Each class in order, and then a word of stack apiece.
    pub const fn new(ints: &'static [PReg], floats: &'static [PReg], pairs: Pairs) -> Self {
        let slots = Slots::Word;
        Self { ints, floats, struct_return: None, pairs, exhausts: false, slots, positional: false }
    }

    /// The stack that the callee may use as it likes, below the arguments proper.
    pub(crate) fn home_bytes(&self) -> u32 {
        if self.positional { 8 * self.ints.len() as u32 } else { 0 }
    }

    /// The first `taken` integer registers are not available.
    fn locate(&self, params: &[AbiParam], taken: usize) -> Locations {
        let floats = if self.positional { taken } else { 0 };
        let mut cursor = Cursor { rules: self, used: [taken, floats], stack: self.home_bytes() };
        let mut of = SmallVec::new();
        params.iter().for_each(|param| of.push(cursor.pass(param)));
        for passing in &mut of {
            if let Passing::Reference { copy, .. } = passing {
                *copy = cursor.reserve(16, 16);
            }
        }
        Locations { of, stack_bytes: cursor.stack.next_multiple_of(16) }
    }
}

/// How much of the registers and the stack a list has taken so far.
struct Cursor<'a> {
    rules: &'a Placement,
    /// Of integer registers, and of float registers.
    used: [usize; 2],
    stack: u32,
}

impl Cursor<'_> {
    fn pass(&mut self, param: &AbiParam) -> Passing {
        let (ty, rules) = (param.value_type, self.rules);
        match (param.purpose, rules.struct_return) {
            (ArgumentPurpose::StructArgument(len), _) => {
                Passing::Struct { offset: self.reserve(len, 8), len }
            }
            (ArgumentPurpose::StructReturn, Some(preg)) => Passing::Whole(Location::Reg(preg)),
            _ if ty == I128 => Passing::Halves(self.halves()),
            _ if rules.positional && ty.bytes() == 16 => {
                Passing::Reference { pointer: self.next(RegClass::Int, Size::S64), copy: 0 }
            }
            _ => {
                let least = match (rules.slots, param.extension) {
                    (Slots::Packed, _) => Size::S8,
                    (Slots::PackedUnlessExtended, Extension::None) => Size::S8,
                    _ => Size::S64,
                };
                Passing::Whole(self.next(class_of(ty), Size::of(ty).max(least)))
            }
        }
    }

    fn halves(&mut self) -> [Location; 2] {
        let (pairs, available) = (self.rules.pairs, self.rules.ints.len());
        if pairs != Pairs::Split && self.used[0] + 2 > available {
            if self.rules.exhausts {
                self.used[0] = available;
            }
            let offset = self.reserve(16, 16);
            return [offset, offset + 8].map(|offset| Location::Stack(offset, Size::S64));
        }
        if pairs == Pairs::Even {
            self.used[0] += usize::from(self.rules.ints[self.used[0]].hw_enc() % 2 == 1);
        }
        [(); 2].map(|()| self.next(RegClass::Int, Size::S64))
    }

    /// The next register of the class, or else a slot of this size.
    fn next(&mut self, class: RegClass, size: Size) -> Location {
        let side = usize::from(class != RegClass::Int);
        match [self.rules.ints, self.rules.floats][side].get(self.used[side]) {
            Some(&preg) => {
                self.used[side] += 1;
                self.used[1 - side] += usize::from(self.rules.positional);
                Location::Reg(preg)
            }
            None => Location::Stack(self.reserve(size.bytes(), size.bytes()), size),
        }
    }

    /// Counting stops past the limit, where the signature is refused anyway.
    fn reserve(&mut self, len: u32, alignment: u32) -> i32 {
        let offset = self.stack.next_multiple_of(alignment);
        self.stack = offset.saturating_add(len).min(2 * MAX_STACK_BYTES);
        offset as i32
    }
}
