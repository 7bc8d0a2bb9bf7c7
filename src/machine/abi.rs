//! Where a calling convention puts arguments and results. It agrees with stock Cranelift bit for
//! bit, since the two call each other.

use cranelift_codegen::ir::{AbiParam, Signature, Type};
use regalloc2::{PReg, PRegSet, RegClass};
use smallvec::SmallVec;

use super::Size;

/// One calling convention on one target.
#[derive(Clone, Copy)]
pub(crate) struct Convention {
    pub int_args: &'static [PReg],
    pub float_args: &'static [PReg],
    pub int_results: &'static [PReg],
    pub float_results: &'static [PReg],
    /// Points to the results that do not fit in registers. If it is the first of `int_args`, the
    /// arguments move up by one.
    pub return_area: PReg,
    /// What a caller must take to be lost in a call.
    pub clobbers: PRegSet,
    /// What a callee must save before it changes it.
    pub callee_saved: PRegSet,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Location {
    Reg(PReg),
    /// The offset of a slot, and its size, to which it is aligned.
    Stack(i32, Size),
}

/// The locations of a list of arguments or of results.
pub(super) struct Locations {
    pub of: SmallVec<[Location; 8]>,
    /// A multiple of 16.
    pub stack_bytes: u32,
}

/// The locations of everything in a signature.
pub(super) struct Assignment {
    pub args: Locations,
    pub results: Locations,
    /// The register that points to the results on the stack, if there are any.
    pub return_area: Option<PReg>,
}

pub(super) fn class_of(ty: Type) -> RegClass {
    if ty.is_int() { RegClass::Int } else { RegClass::Float }
}

impl Convention {
    pub(super) fn assign(&self, signature: &Signature) -> Assignment {
        let results = locate(&signature.returns, self.int_results, self.float_results);
        let return_area = (results.stack_bytes > 0).then_some(self.return_area);
        let taken = usize::from(return_area == self.int_args.first().copied());
        let args = locate(&signature.params, &self.int_args[taken..], self.float_args);
        Assignment { args, results, return_area }
    }

    /// Whether some result of the signature does not fit in a register.
    pub fn returns_on_stack(&self, signature: &Signature) -> bool {
        locate(&signature.returns, self.int_results, self.float_results).stack_bytes > 0
    }
}

fn locate(params: &[AbiParam], ints: &[PReg], floats: &[PReg]) -> Locations {
    let (mut ints, mut floats) = (ints.iter(), floats.iter());
    let mut stack = 0u32;
    let mut next = |param: &AbiParam| {
        let free =
            if class_of(param.value_type) == RegClass::Int { &mut ints } else { &mut floats };
        free.next().map(|&reg| Location::Reg(reg)).unwrap_or_else(|| {
            let size = Size::of(param.value_type).max(Size::S64);
            let offset = stack.next_multiple_of(size.bytes());
            stack = offset + size.bytes();
            Location::Stack(offset as i32, size)
        })
    };
    let of = params.iter().map(&mut next).collect();
    Locations { of, stack_bytes: stack.next_multiple_of(16) }
}
