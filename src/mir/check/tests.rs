//! One small function before and after allocation, which each test then damages.

use regalloc2::{PReg, PRegSet, RegClass};

use super::{Meaning, check_allocated, check_form};
use crate::ir::{CallConv, Extension, TrapCode};
use crate::mir::{
    Area, Base, Block, Call, Callee, Code, Exit, Inst, Marker, Memory, Op, Reg, Size, Target,
};
use crate::target::X64;

type Machine = <X64 as Target>::Inst;
type Cond = <X64 as Target>::Cond;
type Damage = fn(&mut Code<X64>);

const RAX: usize = 0;
const RCX: usize = 1;
const RDX: usize = 2;
const RBX: usize = 3;
const RSI: usize = 6;
const RDI: usize = 7;
const R12: usize = 12;

fn preg(number: usize) -> PReg {
    PReg::new(number, RegClass::Int)
}

fn r(number: usize) -> Reg {
    Reg::physical(preg(number))
}

fn v(index: usize) -> Reg {
    Reg::virtual_at(RegClass::Int, index)
}

fn set(numbers: &[usize]) -> PRegSet {
    numbers.iter().map(|&it| preg(it)).fold(PRegSet::empty(), PRegSet::with)
}

fn slot(disp: i32) -> Memory {
    Memory::at(Base::Frame(Area::Spills), disp, Size::S64)
}

fn call(callee: Reg, arg: Reg, result: Reg) -> Op<X64> {
    let mut call = Call { clobbers: set(&[RCX, RDX, RSI, RDI]), ..Call::new(Callee::Reg(callee)) };
    call.args.push((arg, preg(RDI)));
    call.results.push((result, preg(RAX)));
    Op::Call(Box::new(call))
}

fn divide([quotient, remainder, a, b]: [Reg; 4]) -> Op<X64> {
    let (size, code) = (Size::S64, TrapCode::INTEGER_DIVISION_BY_ZERO);
    Op::Target(Machine::Div { signed: false, size, quotient, remainder, a, b, code })
}

fn choose([dst, a, b]: [Reg; 3]) -> Op<X64> {
    Op::Target(Machine::Choose { cond: Cond::B, size: Size::S64, dst, a, b: b.into() })
}

fn block(params: &[Reg], ops: Vec<Op<X64>>, exit: Exit<X64>, succs: &[u32]) -> Block<X64> {
    let insts = ops.into_iter().map(|op| Inst { op, origin: None }).collect();
    Block { params: params.into(), insts, ..Block::new(exit, succs) }
}

fn code(blocks: Vec<Block<X64>>) -> Code<X64> {
    Code { num_regs: 8, spill_bytes: 16, ..Code::new(CallConv::SystemV, blocks) }
}

fn before() -> Code<X64> {
    let jump = |arg| Exit::Jump([arg][..].into());
    let arguments = Op::Arguments([(v(0), preg(RDI)), (v(1), preg(RSI))].into());
    let body = vec![call(v(0), v(3), v(4)), divide([5, 6, 4, 0].map(v))];
    code(vec![
        block(&[], vec![arguments, Op::Constant { dst: v(2), value: 7 }], jump(v(1)), &[1]),
        block(&[v(3)], body, Exit::Branch(Cond::E), &[2, 3]),
        block(&[], vec![], jump(v(5)), &[1]),
        block(&[], vec![choose([7, 6, 2].map(v))], Exit::Return([(v(7), preg(RAX))].into()), &[]),
    ])
}

fn after() -> Code<X64> {
    let (jump, copy) =
        (|| Exit::Jump(<_>::default()), |dst, src| Op::Move { dst: r(dst), src: r(src) });
    let reload = || Op::Load { dst: r(RCX), mem: slot(0), signed: false };
    let entry = vec![
        Op::Store { src: r(RDI), mem: slot(0) },
        Op::Constant { dst: r(RBX), value: 7 },
        copy(RDI, RSI),
    ];
    let body =
        vec![reload(), call(r(RCX), r(RDI), r(RAX)), reload(), divide([RAX, RDX, RAX, RCX].map(r))];
    let last = vec![choose([RDX, RDX, RBX].map(r)), copy(RAX, RDX)];
    code(vec![
        block(&[], entry, jump(), &[1]),
        block(&[], body, Exit::Branch(Cond::E), &[2, 3]),
        block(&[], vec![copy(RDI, RAX)], jump(), &[1]),
        block(&[], last, Exit::Return([(r(RAX), preg(RAX))].into()), &[]),
    ])
}

fn insert(code: &mut Code<X64>, block: usize, at: usize, op: Op<X64>) {
    code.blocks[block].insts.insert(at, Inst { op, origin: None });
}

fn checked_after(damage: Damage) -> Result<(), String> {
    let mut code = after();
    damage(&mut code);
    check_allocated(&Meaning::of(&before()), &code, [set(&[RBX, R12]), set(&[RBX])])
}

#[test]
fn sound_code_passes() {
    let relied = vec![(v(2), Extension::Zero, Size::S8)];
    assert_eq!(check_form(&Code { relied, ..before() }), Ok(()));
    assert_eq!(checked_after(|_| {}), Ok(()));
    let remade: Damage = |code| {
        code.blocks[0].insts.remove(1);
        insert(code, 3, 0, Op::Constant { dst: r(RBX), value: 7 });
    };
    assert_eq!(checked_after(remade), Ok(()));
}

#[test]
fn malformed_code_is_refused() {
    let cases: [(Damage, &str); 9] = [
        (|it| it.blocks[1].insts.swap(0, 1), "reads the unwritten %4"),
        (|it| insert(it, 2, 0, Op::Constant { dst: v(2), value: 1 }), "a second time to %2"),
        (|it| insert(it, 3, 0, Op::Constant { dst: r(RAX), value: 0 }), "reads lost flags"),
        (|it| insert(it, 1, 2, call(v(0), v(0), r(RAX))), "branches on lost flags"),
        (|it| it.blocks[2].exit = Exit::Jump(<_>::default()), "do not suit the parameters"),
        (|it| it.relied.push((v(3), Extension::Zero, Size::S32)), "%3 is no longer extended"),
        (
            |it| {
                it.blocks[3].insts[0].op = choose([v(7), v(6), Reg::virtual_at(RegClass::Float, 2)])
            },
            "of the wrong class",
        ),
        (|it| it.blocks[1].succs[0] = 3, "forks into a join"),
        (
            |it| insert(it, 2, 0, Op::Move { dst: Reg::virtual_at(RegClass::Float, 7), src: v(0) }),
            "of the wrong class",
        ),
    ];
    for (damage, expected) in cases {
        let mut code = before();
        damage(&mut code);
        let fault = check_form(&code).expect_err(expected);
        assert!(fault.ends_with(expected), "{fault}");
    }
}

#[test]
fn wrong_allocations_are_refused() {
    let cases: [(Damage, &str); 15] = [
        // The call has changed the register.
        (|it| _ = it.blocks[1].insts.remove(2), "reads another value from r1"),
        // These two show only on the second trip.
        (|it| it.blocks[2].insts.clear(), "reads another value from r7"),
        (|it| insert(it, 2, 0, Op::Store { src: r(RAX), mem: slot(0) }), "another value from r1"),
        (|it| it.blocks[0].insts[1].op = Op::Constant { dst: r(RBX), value: 8 }, "value from r3"),
        (|it| insert(it, 3, 0, Op::Constant { dst: r(RSI), value: 0 }), "reads other flags"),
        (|it| insert(it, 2, 0, Op::Move { dst: r(R12), src: r(RAX) }), "an unsaved register"),
        (|it| insert(it, 2, 0, Op::Store { src: r(RAX), mem: slot(16) }), "is not at a slot"),
        (|it| _ = it.blocks[3].insts.remove(0), "is not what comes next"),
        (|it| it.blocks[1].exit = Exit::Branch(Cond::Ne), "is not what comes next"),
        (|it| it.blocks[1].succs.swap(0, 1), "is not what comes next"),
        (|it| it.blocks[3].insts[0].op = choose([RAX, RDX, RBX].map(r)), "its operand with r0"),
        (|it| it.blocks[1].insts[3].op = divide([RSI, RDX, RAX, RCX].map(r)), "may not have r6"),
        (
            |it| {
                it.blocks[1].insts[2].op = Op::Load { dst: r(RDX), mem: slot(0), signed: false };
                it.blocks[1].insts[3].op = divide([RAX, RDX, RAX, RDX].map(r));
            },
            "writes too early to r2",
        ),
        (|it| it.blocks[0].is_bare = true, "has no frame"),
        (|it| insert(it, 2, 0, Op::Marker(Marker::CompleteFrame)), "not completed just once"),
    ];
    for (damage, expected) in cases {
        let fault = checked_after(damage).expect_err(expected);
        assert!(fault.ends_with(expected), "{fault}");
    }
}
