//! Checks the atomic instructions against LLVM's assembler.

use super::LseOp::*;
use super::{Atomic, Cell};
use crate::ir::AtomicRmwOp;
use crate::mir::Size::{S8, S16, S32, S64};
use crate::target::aarch64::tests::{Listing, int, mnemonic, name};

#[test]
fn at_every_size() {
    let (mut listing, old, src) = (Listing::default(), int(20), int(7));
    let mut add = |inst, text: String| listing.emitted(&text, |it| it.atomic(inst));
    add(Atomic::Fence, "dmb ish".into());
    for (size, suffix) in [(S8, "b"), (S16, "h"), (S32, ""), (S64, "")] {
        let at = Cell { address: int(25), size, trap: None };
        let [o, s] = [old, src].map(|reg| name(size, reg));
        add(Atomic::Load { at, old }, format!("ldar{suffix} {o}, [x25]"));
        add(Atomic::Store { at, src }, format!("stlr{suffix} {s}, [x25]"));
        add(
            Atomic::Cas { at, old, expected: old, new: src },
            format!("casal{suffix} {o}, {s}, [x25]"),
        );
        for op in [Ldadd, Ldclr, Ldeor, Ldset, Ldsmax, Ldsmin, Ldumax, Ldumin, Swp] {
            let text = format!("{}al{suffix} {s}, {o}, [x25]", mnemonic(op));
            add(Atomic::Lse { op, at, old, src }, text);
        }
        let text =
            format!("ldaxr{suffix} {o}, [x25]\nstlxr{suffix} w17, {s}, [x25]\ncbnz w17, #-8");
        add(Atomic::RmwLoop { op: AtomicRmwOp::Xchg, at, old, src }, text);
    }
    listing.check();
}
