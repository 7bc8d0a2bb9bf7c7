//! A set of compiled functions, and what calling them does.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use cranelift_codegen::CompiledCode;
use cranelift_codegen::data_value::{DataValue, DisplayDataValues};
use cranelift_codegen::ir::{Function, Signature, TrapCode};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};

use crate::Arch;
use crate::link::{self, Image, Unit};
use crate::runner::{self, Entry, Reply, Request};
use crate::runtime;
use crate::trampoline::{self, SLOT};

/// The address of the data buffer. The gigabytes on both sides of it are unmapped.
pub const DATA_ADDRESS: u64 = 0x20_0000_0000;

/// The data buffer's size is a multiple of this, the largest page size.
pub const DATA_UNIT: usize = 1 << 16;

/// Something that compiles a function, or says why it cannot.
pub type Compile = fn(&Function, &dyn TargetIsa) -> Result<CompiledCode, String>;

/// A function of a [`Program`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionId(usize);

/// One call of a function.
#[derive(Clone, Debug)]
pub struct Call {
    /// The function to call.
    pub function: FunctionId,
    /// Its arguments.
    pub args: Vec<DataValue>,
    /// What a register holds above a narrow integer argument that its convention does not extend.
    pub upper_bits: u64,
}

impl Call {
    /// A call whose narrow arguments are neither zero- nor sign-extended.
    pub fn new(function: FunctionId, args: Vec<DataValue>) -> Self {
        Self { function, args, upper_bits: 0xdead_beef_a5c3_965a }
    }
}

/// How a call ended.
#[derive(Clone, Debug)]
pub enum Exit {
    /// It returned these values.
    Returned(Vec<DataValue>),
    /// An instruction with a trap record faulted.
    Trapped(TrapCode),
    /// It faulted anywhere else, or broke the calling convention, as described.
    Crashed(String),
    /// It used up its time.
    Hung,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Returned(values) if values.is_empty() => write!(f, "returned"),
            Self::Returned(values) => write!(f, "returned {}", DisplayDataValues(values)),
            Self::Trapped(code) => write!(f, "trapped with {code}"),
            Self::Crashed(how) => write!(f, "crashed: {how}"),
            Self::Hung => write!(f, "timed out"),
        }
    }
}

/// What a call did.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// How it ended.
    pub exit: Exit,
    /// The aligned 8-byte words of the data buffer that it changed: offset, and new value.
    pub writes: Vec<(u64, u64)>,
    /// How long it took, if it returned.
    pub time: Duration,
}

/// Compiled functions that may call each other by name, and a data buffer.
pub struct Program {
    arch: Arch,
    trampoline_isa: OwnedTargetIsa,
    compiler: Compile,
    units: Vec<Unit>,
    signatures: Vec<Signature>,
    data: Vec<u8>,
    timeout: Duration,
}

impl Program {
    /// An empty program for code compiled with `isa`. Each byte of its data buffer of one
    /// [`DATA_UNIT`] holds the low bits of its offset.
    pub fn new(isa: &dyn TargetIsa) -> Result<Self> {
        Ok(Self {
            arch: Arch::of_isa(isa)?,
            trampoline_isa: trampoline::isa_for(isa)?,
            compiler: trampoline::stock,
            units: Vec::new(),
            signatures: Vec::new(),
            data: Vec::from_iter(0..=u8::MAX).repeat(DATA_UNIT / 256),
            timeout: Duration::from_secs(5),
        })
    }

    /// Adds `code`, which was compiled from `func`. A reference to a name that several functions
    /// have goes to the last of them.
    pub fn add(&mut self, func: &Function, code: CompiledCode) -> FunctionId {
        let symbols = link::symbols(func, &code);
        self.units.push(Unit { name: func.name.to_string(), code, symbols });
        self.signatures.push(func.signature.clone());
        FunctionId(self.units.len() - 1)
    }

    /// Sets what the data buffer holds at the start of every call. Calls are quicker with none,
    /// since all of it is searched for changes after each.
    ///
    /// # Panics
    ///
    /// If the length is not a multiple of [`DATA_UNIT`].
    pub fn set_data(&mut self, data: Vec<u8>) {
        assert!(data.len().is_multiple_of(DATA_UNIT));
        self.data = data;
    }

    /// Sets what compiles the code that makes each call, and so whose conventions it follows. The
    /// default is stock Cranelift.
    pub fn set_compiler(&mut self, compiler: Compile) {
        self.compiler = compiler;
    }

    /// Sets the CPU time that one call may take. The default is five seconds.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// Makes the calls, in one process, and returns an outcome for each. No call sees another's
    /// effects. An error means that they could not be made at all.
    pub fn run(&self, calls: &[Call]) -> Result<Vec<Outcome>> {
        let (image, entries) = self.link(calls)?;
        let replies = runner::run(self.arch, &self.request(&image, &entries))?;
        Ok(calls
            .iter()
            .zip(replies)
            .map(|(call, reply)| self.outcome(&image, call, reply))
            .collect())
    }

    /// Makes one call under QEMU, and counts the instructions that ran in the program's functions.
    pub fn count_instructions(&self, call: &Call) -> Result<(Outcome, u64)> {
        let (image, entries) = self.link(std::slice::from_ref(call))?;
        let last = self.units.len() - 1;
        let end = image.addresses[last] + self.units[last].code.code_buffer().len() as u64;
        let (reply, count) =
            runner::trace(self.arch, &self.request(&image, &entries), image.addresses[0]..end)?;
        Ok((self.outcome(&image, call, reply), count))
    }

    fn request<'a>(&'a self, image: &'a Image, entries: &'a [Entry]) -> Request<'a> {
        let pins_register = self.trampoline_isa.flags().enable_pinned_reg();
        Request { image, data: &self.data, timeout: self.timeout, pins_register, entries }
    }

    fn link(&self, calls: &[Call]) -> Result<(Image, Vec<Entry>)> {
        let mut trampolines = Vec::new();
        let mut unit_of = HashMap::new();
        for call in calls {
            let signature = &self.signatures[call.function.0];
            if !unit_of.contains_key(signature) {
                unit_of.insert(signature, self.units.len() + trampolines.len());
                let code = trampoline::compile(signature, &*self.trampoline_isa, self.compiler)?;
                let symbols = link::symbols(&Function::new(), &code);
                trampolines.push(Unit { name: "a trampoline".into(), code, symbols });
            }
        }
        let mut image =
            Image::link(self.arch, &Vec::from_iter(self.units.iter().chain(&trampolines)))?;
        for ((unit, signature), &start) in
            self.units.iter().zip(&self.signatures).zip(&image.addresses)
        {
            image.facts.extend(runtime::facts(&unit.code, signature.call_conv, start));
        }

        let entry = |call: &Call| {
            let FunctionId(index) = call.function;
            let signature = &self.signatures[index];
            let (params, returns) = (signature.params.len(), signature.returns.len());
            ensure!(
                call.args.len() == params,
                "{} takes {params} arguments",
                self.units[index].name
            );
            let mut values = call.upper_bits.to_le_bytes().repeat(params.max(returns) * SLOT / 8);
            for (arg, slot) in call.args.iter().zip(values.chunks_mut(SLOT)) {
                arg.write_to_slice_le(slot);
            }
            let trampoline = image.addresses[unit_of[signature]];
            Ok(Entry { trampoline, callee: image.addresses[index], values })
        };
        let entries = calls.iter().map(entry).collect::<Result<_>>()?;
        Ok((image, entries))
    }

    fn outcome(&self, image: &Image, call: &Call, reply: Reply) -> Outcome {
        let exit = match reply.end {
            runner::End::Returned { clobbered } => match self.clobbered_register(clobbered) {
                Some(name) => Exit::Crashed(format!("callee-saved register {name} was changed")),
                None => {
                    let slots = reply.values.chunks(SLOT);
                    let results = self.signatures[call.function.0].returns.iter().zip(slots);
                    let values =
                        results.map(|(r, slot)| DataValue::read_from_slice_le(slot, r.value_type));
                    Exit::Returned(values.collect())
                }
            },
            runner::End::Faulted { signal, pc, address } => self.fault(image, signal, pc, address),
            runner::End::Uncaught => Exit::Crashed("an exception was not caught".into()),
            runner::End::TimedOut => Exit::Hung,
            runner::End::Died(status) => Exit::Crashed(format!("the process ended ({status})")),
        };
        Outcome { exit, writes: reply.writes, time: reply.time }
    }

    /// The first register in `mask`, whose bits are in the order of the runner's `enter`.
    fn clobbered_register(&self, mask: u64) -> Option<&'static str> {
        let (names, pinned) = match self.arch {
            Arch::X86_64 => ("rbx rbp r12 r13 r14 r15", "r15"),
            Arch::Aarch64 => {
                ("x19 x20 x21 x22 x23 x24 x25 x26 x27 x28 d8 d9 d10 d11 d12 d13 d14 d15", "x21")
            }
        };
        let is_pinned = |name| name == pinned && self.trampoline_isa.flags().enable_pinned_reg();
        let changed = names.split(' ').zip(0..).filter(|(_, bit)| mask >> bit & 1 == 1);
        changed.map(|(name, _)| name).find(|name| !is_pinned(*name))
    }

    fn fault(&self, image: &Image, signal: &str, pc: u64, address: u64) -> Exit {
        if let Some(name) = image.undefined_at(pc) {
            return Exit::Crashed(format!("called {name}, which is not defined"));
        }
        let mut place = format!("{pc:#x}");
        for (unit, &start) in self.units.iter().zip(&image.addresses) {
            let offset = pc.wrapping_sub(start);
            if offset < unit.code.code_buffer().len() as u64 {
                let mut traps = unit.code.buffer.traps().iter();
                if let Some(trap) = traps.find(|trap| u64::from(trap.offset) == offset) {
                    return Exit::Trapped(trap.code);
                }
                place = format!("{}+{offset:#x}, which has no trap record", unit.name);
            }
        }
        let access =
            if address == pc { String::new() } else { format!(" on address {address:#x}") };
        Exit::Crashed(format!("{signal}{access} at {place}"))
    }
}
