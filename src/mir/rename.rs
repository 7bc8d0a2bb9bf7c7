//! Gives virtual registers the names of their aliases.

use super::{Code, Exit, Marker, Op, Reg, Role, Target, Visitor};

impl<T: Target> Code<T> {
    /// Replaces each virtual register that has an alias, and numbers the rest without gaps.
    pub fn rename(&mut self, aliases: &[(Reg, Reg)]) {
        let mut renamer = Renamer { entries: vec![Default::default(); self.num_regs], count: 0 };
        for &(from, to) in aliases {
            renamer.entries[from.index().expect("only a virtual register has an alias")].1 =
                Some(to);
        }
        for block in &mut self.blocks {
            block.params.iter_mut().for_each(|param| renamer.write(param));
            for inst in &mut block.insts {
                match &mut inst.op {
                    Op::Marker(Marker::Assign { reg: Some(reg), .. }) => renamer.read(reg),
                    op => op.operands(&mut renamer),
                }
            }
            block.exit.operands(&mut renamer);
            if let Exit::Jump(args) = &mut block.exit {
                args.iter_mut().for_each(|arg| renamer.read(arg));
            }
        }
        let count = renamer.count;
        self.relied.iter_mut().for_each(|(reg, ..)| renamer.read(reg));
        self.relied.retain(|(reg, ..)| reg.index().is_some_and(|index| index < count));
        self.num_regs = count;
    }
}

struct Renamer {
    /// For each virtual register, its new name once it has one, and its alias.
    entries: Vec<(Option<Reg>, Option<Reg>)>,
    count: usize,
}

impl Visitor for Renamer {
    #[inline(always)]
    fn visit(&mut self, reg: &mut Reg, _: Role) {
        if let Some(index) = reg.index() {
            *reg = self.entries[index].0.unwrap_or_else(|| self.name(*reg));
        }
    }
}

impl Renamer {
    /// Each link of a chain of aliases is given the name at its end, so it is walked once.
    #[inline(never)]
    fn name(&mut self, first: Reg) -> Reg {
        let mut last = first;
        let name = loop {
            let Some(index) = last.index() else { break last };
            match &mut self.entries[index] {
                (Some(name), _) => break *name,
                (None, Some(alias)) => last = *alias,
                (name, None) => {
                    self.count += 1;
                    break *name.insert(Reg::virtual_at(first.class(), self.count - 1));
                }
            }
        };
        let mut link = first;
        while link != last
            && let Some((named, Some(alias))) = link.index().map(|index| &mut self.entries[index])
        {
            (*named, link) = (Some(name), *alias);
        }
        name
    }
}
