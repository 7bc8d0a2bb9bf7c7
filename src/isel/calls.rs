//! Calls of every kind.
//!
//! A function loads all its stack arguments on entry, so a tail call may write over them.

use regalloc2::RegClass;
use smallvec::SmallVec;

use super::arguments::{Arrivals, Regs, Start, with_regs};
use super::{Lowering, Select};
use crate::ir::types::{I64, I128};
use crate::ir::{self, CallConv, Extension, LibCall, Name, Node, Signature, Symbol};
use crate::mir::{Base, Call, Callee, Exit, Locations, Op, Passing, Poll, Reg, Size, TailCall};

/// The longest struct that is copied word by word. A call of `memcpy` takes less code beyond it.
const MAX_INLINE_COPY_BYTES: u32 = 32;

/// A struct argument: where its bytes are, and its offset and length among the stack arguments.
#[derive(Clone, Copy)]
struct Struct {
    from: Start,
    offset: i32,
    len: u32,
}

impl<'a, T: Select> Lowering<'a, T> {
    pub(super) fn lower_call(&mut self) {
        let func = self.func;
        let (signature, args, call) = self.call_operands();
        let results = self.call(call, signature, &args, |_, _| {});
        let mut results = results.as_slice();
        for value in func.results(self.root) {
            self.define_regs(value, results);
            results = &results[if func.ty(value) == I128 { 2 } else { 1 }..];
        }
    }

    /// The callee's arguments end where ours do. The frame makes room if they start lower. A callee
    /// that pops nothing has our own signature.
    pub(super) fn lower_tail_call(&mut self) {
        let (signature, regs, Call { callee, .. }) = self.call_operands();
        let convention = self.convention(signature);
        let assignment = convention.assign(signature);
        let stack_bytes = assignment.args.stack_bytes;
        let own_bytes = convention.assign(&self.func.signature).args.stack_bytes;
        let start = Start::INCOMING.plus(own_bytes as i32 - stack_bytes as i32);

        // A struct may be one of our own arguments, so all are set aside before any is placed.
        let mut structs = structs(&assignment.args, &regs);
        if !structs.is_empty() {
            let aside = Start::OUTGOING.plus(self.libcall_home_bytes() as i32);
            self.reserve_outgoing(aside.1 as u32 + stack_bytes);
            self.copy_structs(&structs, aside);
            structs.iter_mut().for_each(|each| each.from = aside.plus(each.offset));
            self.copy_structs(&structs, start);
        }
        let mut args = self.hand_over(&regs, &assignment.args, start);
        if let Some((pointer, location)) = self.return_area.zip(assignment.return_area) {
            args.extend(self.put(pointer, location, start));
        }
        let stack_bytes = if convention.callee_pops { stack_bytes } else { 0 };
        self.end_block(Exit::TailCall(Box::new(TailCall { callee, args, stack_bytes })));
    }

    pub(super) fn call_operands(&mut self) -> (&'a Signature, Regs, Call) {
        let func = self.func;
        let Node::Call { callee, args, .. } = func.node(self.root) else {
            unreachable!("the root is a call")
        };
        let (signature, args) = (func.signature_of(callee), func.list(args));
        let ir::Callee { symbol, patchable, site, .. } = func.callees[callee as usize];
        self.constants.close();
        let passed = args[usize::from(symbol.is_none())..].iter().copied();
        let regs = self.outgoing(&signature.params, passed);
        let callee = match symbol {
            Some(symbol) => self.callee(symbol.name, symbol.near),
            None => Callee::Reg(self.reg(args[0])),
        };
        let tagged = func.has_tagged_calls.then(|| func.origin(self.root));
        (signature, regs, Call { patchable, tagged, site, ..Call::new(callee) })
    }

    /// A handler of the fault may change the pointer, the scratch register and the flags.
    pub(super) fn lower_poll(&mut self) {
        let Node::Call { callee, args, .. } = self.func.node(self.root) else {
            unreachable!("the root is a poll")
        };
        let ir::Callee { poll, site, .. } = self.func.callees[callee as usize];
        let Poll { pointer, context, scratch } = T::POLL;
        let mut call = Call::new(Callee::Poll(poll.expect("a poll has a code")));
        let args = self.func.list(args).iter().zip([pointer, context]);
        call.args = args.map(|(&arg, preg)| (self.reg(arg), preg)).collect();
        let next = self.temp(RegClass::Int);
        call.results.push((next, pointer));
        call.clobbers.add(scratch);
        self.emit_op(Op::Call(Box::new(Call { site, ..call })));
        self.define(self.root, next);
    }

    pub fn libcall_1(&mut self, libcall: &LibCall, x: Reg) -> Reg {
        self.libcall(*libcall, &[x])
    }

    pub fn libcall_2(&mut self, libcall: &LibCall, x: Reg, y: Reg) -> Reg {
        self.libcall(*libcall, &[x, y])
    }

    pub fn libcall_3(&mut self, libcall: &LibCall, x: Reg, y: Reg, z: Reg) -> Reg {
        self.libcall(*libcall, &[x, y, z])
    }

    fn libcall(&mut self, libcall: LibCall, args: &[Reg]) -> Reg {
        let near = self.settings.near_libcalls;
        let callee = self.callee(Name::LibCall(libcall), near);
        self.call(Call::new(callee), &libcall.signature(self.libcall_conv()), args, |_, _| {})[0]
    }

    fn libcall_conv(&self) -> CallConv {
        self.settings.libcall_conv.expect("import found it supported")
    }

    fn libcall_home_bytes(&self) -> u32 {
        self.convention(&Signature::new(self.libcall_conv())).args.home_bytes()
    }

    fn callee(&mut self, name: Name, near: bool) -> Callee {
        if near {
            Callee::Near(name)
        } else {
            Callee::Reg(self.symbol(Symbol { name, offset: 0, near }))
        }
    }

    /// Completes the call and emits it, once `amend` has had its say. Returns the registers of its
    /// results.
    pub(super) fn call(
        &mut self,
        mut call: Call,
        signature: &Signature,
        args: &[Reg],
        amend: impl FnOnce(&mut Self, &mut Call),
    ) -> Regs {
        let convention = self.convention(signature);
        let assignment = convention.assign(signature);
        let stack_bytes = assignment.args.stack_bytes;
        let return_area = Start::OUTGOING.plus(stack_bytes as i32);
        self.reserve_outgoing(stack_bytes + assignment.results.stack_bytes);

        self.copy_structs(&structs(&assignment.args, args), Start::OUTGOING);
        call.args = self.hand_over(args, &assignment.args, Start::OUTGOING);
        if let Some(location) = assignment.return_area {
            let pointer = self.address_of(return_area);
            call.args.extend(self.put(pointer, location, Start::OUTGOING));
        }

        let mut arrivals = Arrivals::at(return_area);
        let mut results = Regs::new();
        for (param, &passing) in signature.returns.iter().zip(&assignment.results.of) {
            results.extend(self.receive(param.value_type, passing, &mut arrivals));
        }
        call.results = arrivals.fixed.as_slice().into();
        call.clobbers = convention.clobbers;
        amend(self, &mut call);
        call.results.iter().for_each(|&(_, preg)| call.clobbers.remove(preg));
        call.popped = if convention.callee_pops { stack_bytes } else { 0 };
        self.emit_op(Op::Call(Box::new(call)));
        arrivals.then.into_iter().for_each(|op| self.emit_op(op));
        results
    }

    pub(super) fn reserve_outgoing(&mut self, bytes: u32) {
        self.code.outgoing_bytes = self.code.outgoing_bytes.max(bytes);
    }

    /// `memcpy` may itself write to the homes of its arguments, where a struct can start. So it runs
    /// first, and leaves that many bytes of each struct to be copied word by word.
    fn copy_structs(&mut self, structs: &[Struct], to: Start) {
        let head = |cx: &Self, len| match len {
            ..=MAX_INLINE_COPY_BYTES => len,
            _ => cx.libcall_home_bytes(),
        };
        for &Struct { from, offset, len } in structs {
            let head = head(self, len);
            if head < len {
                let [to, from] =
                    [to.plus(offset), from].map(|start| self.address_of(start.plus(head as i32)));
                let len = self.constant((len - head).into());
                self.libcall(LibCall::Memcpy, &[to, from, len]);
            }
        }
        for &Struct { from, offset, len } in structs {
            for at in (0..head(self, len) as i32).step_by(8) {
                let word = self.load_reg(I64, &Extension::None, from.plus(at).memory(Size::S64));
                self.store_reg(word, to.plus(offset + at).memory(Size::S64));
            }
        }
    }
}

fn structs(args: &Locations, regs: &[Reg]) -> SmallVec<[Struct; 2]> {
    let structs = with_regs(args, regs).filter_map(|(passing, regs)| match passing {
        Passing::Struct { offset, len } => {
            Some(Struct { from: Start(Base::Reg(regs[0]), 0), offset, len })
        }
        _ => None,
    });
    structs.collect()
}
