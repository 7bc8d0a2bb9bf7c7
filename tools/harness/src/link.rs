//! Lays functions out at a fixed address and applies their relocations.
//!
//! The image holds, in order: a pointer for each libcall and routine, which the runner fills in; a
//! stub that jumps through each; the code; and the global offset table. Each name that no function
//! has gets a zeroed, writable, non-executable area after the image.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ExternalName, Function, LibCall};
use cranelift_codegen::{CompiledCode, FinalizedRelocTarget};

use crate::runtime::Fact;
use crate::{Arch, DATA_UNIT, Routine};

/// Where the image is mapped: far from the data buffer, and within a 39-bit address space.
pub(crate) const CODE_ADDRESS: u64 = 0x10_0000_0000;

/// The size of an undefined symbol's area.
const SYMBOL_BYTES: usize = 4096;

/// The size of a libcall's pointer, and of its stub.
const STUB_BYTES: usize = 8;

pub(crate) enum Symbol {
    Named(String),
    LibCall(LibCall),
    /// An offset in the function that holds the relocation.
    Local(u32),
}

/// The targets of `code`'s relocations, in their order.
pub(crate) fn symbols(func: &Function, code: &CompiledCode) -> Vec<Symbol> {
    let symbol = |target: &_| match target {
        FinalizedRelocTarget::Func(offset) => Symbol::Local(*offset),
        FinalizedRelocTarget::ExternalName(ExternalName::LibCall(call)) => Symbol::LibCall(*call),
        FinalizedRelocTarget::ExternalName(name) => {
            Symbol::Named(name.display(Some(&func.params)).to_string())
        }
    };
    code.buffer.relocs().iter().map(|reloc| symbol(&reloc.target)).collect()
}

/// The names of what the runner supplies, in the order of their pointers.
pub(crate) fn supplied() -> Vec<String> {
    let libcalls = LibCall::all_libcalls().iter().map(LibCall::to_string);
    libcalls.chain(Routine::ALL.map(|routine| routine.name().into())).collect()
}

pub(crate) struct Unit {
    pub name: String,
    pub code: CompiledCode,
    pub symbols: Vec<Symbol>,
}

pub(crate) struct Image {
    pub bytes: Vec<u8>,
    /// The address of each unit.
    pub addresses: Vec<u64>,
    /// For the unwinder and the collector.
    pub facts: Vec<Fact>,
    undefined: Vec<String>,
}

impl Image {
    pub fn link(arch: Arch, units: &[&Unit]) -> Result<Self> {
        let (libcalls, supplied) = (LibCall::all_libcalls(), supplied());
        let stubs = supplied.len() * STUB_BYTES;
        let mut bytes = vec![0; stubs];
        bytes.extend(stub(arch, stubs as i32).repeat(supplied.len()));

        let mut addresses = Vec::new();
        for unit in units {
            let alignment = unit.code.buffer.alignment.max(64) as usize;
            bytes.resize(bytes.len().next_multiple_of(alignment), 0);
            addresses.push(address_of(bytes.len()));
            bytes.extend(unit.code.code_buffer());
        }

        // Each relocation has an entry of its own in the table, whether or not it needs one.
        let mut entry = bytes.len().next_multiple_of(8);
        let entries: usize = units.iter().map(|unit| unit.symbols.len()).sum();
        bytes.resize(entry + 8 * entries, 0);

        let names = units.iter().map(|unit| unit.name.as_str());
        let routines = supplied.iter().enumerate().skip(libcalls.len());
        let routines =
            routines.map(|(index, name)| (&name[..], address_of(stubs + index * STUB_BYTES)));
        let mut named: HashMap<_, _> =
            routines.chain(names.zip(addresses.iter().copied())).collect();
        let mut image = Self { bytes, addresses, facts: Vec::new(), undefined: Vec::new() };
        for (index, unit) in units.iter().enumerate() {
            let start = image.addresses[index];
            for (reloc, symbol) in unit.code.buffer.relocs().iter().zip(&unit.symbols) {
                let target = match symbol {
                    Symbol::Local(offset) => start + u64::from(*offset),
                    Symbol::LibCall(call) => {
                        let index = libcalls.iter().take_while(|each| *each != call).count();
                        address_of(stubs + index * STUB_BYTES)
                    }
                    Symbol::Named(name) => *named.entry(name).or_insert_with(|| {
                        image.undefined.push(name.clone());
                        image.zeroed_address() + (image.zeroed_bytes() - SYMBOL_BYTES) as u64
                    }),
                };
                image.bytes[entry..][..8].copy_from_slice(&target.to_le_bytes());
                let site = start + u64::from(reloc.offset);
                image.relocate(reloc.kind, site, target, address_of(entry), reloc.addend)?;
                entry += 8;
            }
        }
        Ok(image)
    }

    /// Where the areas of undefined symbols start.
    pub fn zeroed_address(&self) -> u64 {
        address_of(self.bytes.len().next_multiple_of(DATA_UNIT))
    }

    pub fn zeroed_bytes(&self) -> usize {
        self.undefined.len() * SYMBOL_BYTES
    }

    /// The undefined symbol whose area holds `address`.
    pub fn undefined_at(&self, address: u64) -> Option<&str> {
        let offset = address.checked_sub(self.zeroed_address())?;
        self.undefined.get(offset as usize / SYMBOL_BYTES).map(String::as_str)
    }

    fn relocate(
        &mut self,
        kind: Reloc,
        site: u64,
        target: u64,
        entry: u64,
        addend: i64,
    ) -> Result<()> {
        use Reloc::*;
        let indirect = matches!(kind, X86GOTPCRel4 | Aarch64AdrGotPage21 | Aarch64Ld64GotLo12Nc);
        let value = (if indirect { entry } else { target } as i64).wrapping_add(addend);
        let distance = value.wrapping_sub(site as i64);
        let signed = |value: i64, bits: u32| {
            ensure!(matches!(value >> (bits - 1), 0 | -1), "a {kind:?} relocation is out of range");
            Ok(value as u64 & ((1 << bits) - 1))
        };
        // The bytes to change, the bits of them that are the field, and its value.
        let (len, mask, field) = match kind {
            Abs8 => (8, u64::MAX, value as u64),
            X86PCRel4 | X86CallPCRel4 | X86CallPLTRel4 | X86GOTPCRel4 => {
                (4, u64::MAX, signed(distance, 32)?)
            }
            Arm64Call => (4, 0x03ff_ffff, signed(distance >> 2, 26)?),
            Aarch64AdrGotPage21 | Aarch64AdrPrelPgHi21 => {
                let pages = signed((value >> 12) - (site as i64 >> 12), 21)?;
                (4, 0x60ff_ffe0, (pages & 3) << 29 | (pages >> 2) << 5)
            }
            Aarch64AddAbsLo12Nc => (4, 0xfff << 10, (value as u64 & 0xfff) << 10),
            Aarch64Ld64GotLo12Nc => (4, 0xfff << 10, (value as u64 & 0xff8) << 7),
            _ => bail!("code with a {kind:?} relocation cannot be run"),
        };
        let bytes = &mut self.bytes[(site - CODE_ADDRESS) as usize..][..len];
        for ((byte, mask), field) in
            bytes.iter_mut().zip(mask.to_le_bytes()).zip(field.to_le_bytes())
        {
            *byte = *byte & !mask | field;
        }
        Ok(())
    }
}

fn address_of(offset: usize) -> u64 {
    CODE_ADDRESS + offset as u64
}

/// Code that jumps through the pointer `distance` bytes before it.
fn stub(arch: Arch, distance: i32) -> Vec<u8> {
    match arch {
        // jmpq *-distance(%rip); ud2
        Arch::X86_64 => [&[0xff, 0x25], &(-distance - 6).to_le_bytes()[..], &[0x0f, 0x0b]].concat(),
        // ldr x16, -distance; br x16
        Arch::Aarch64 => {
            let load = 0x5800_0010 | ((-distance / 4) as u32 & 0x7ffff) << 5;
            [load, 0xd61f_0200].map(u32::to_le_bytes).concat()
        }
    }
}
