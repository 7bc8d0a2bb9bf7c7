//! Calls both backends' code with the same arguments, and compares what happens.

use cranelift_codegen::CompiledCode;
use cranelift_codegen::data_value::{DataValue, DisplayDataValues};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::isa::TargetIsa;
use extfold_harness::{Call, Exit, Outcome, Program};

use crate::cases::{Case, Form};
use crate::values;

pub struct Batch {
    /// Ours, then stock's.
    sides: [(Program, Vec<Call>); 2],
    /// The case of each call.
    called: Vec<&'static Case>,
    canonical_nans: bool,
}

impl Batch {
    pub fn new(isa: &dyn TargetIsa, has_data: bool) -> Self {
        let side = |()| {
            let mut program = Program::new(isa).unwrap();
            if !has_data {
                program.set_data(Vec::new());
            }
            (program, Vec::new())
        };
        let canonical_nans = isa.flags().enable_nan_canonicalization();
        Self { sides: [(); 2].map(side), called: Vec::new(), canonical_nans }
    }

    /// Both sides call stock's code for the functions after the first.
    pub fn add(&mut self, case: &'static Case, ours: CompiledCode, stock: Vec<CompiledCode>) {
        let limit = match case.form {
            Form::Register => 200,
            Form::Constant => 16,
            Form::Memory => 6,
        };
        let arguments = values::arguments(&case.operands, limit);
        self.called.extend(arguments.iter().map(|_| case));
        for (side, code) in [ours, stock[0].clone()].into_iter().enumerate() {
            let (program, calls) = &mut self.sides[side];
            for (callee, code) in case.functions.iter().zip(&stock).skip(1) {
                program.add(callee, code.clone());
            }
            let id = program.add(&case.functions[0], code);
            calls.extend(arguments.iter().map(|args| {
                let call = Call::new(id, args.clone());
                // Stock's narrow atomics on AArch64 read the bits above their operands.
                if side == 0 { call } else { Call { upper_bits: 0, ..call } }
            }));
        }
    }

    /// For each call, how the two sides agree or else how they differ.
    pub fn run(&self) -> Vec<(&'static Case, Result<&'static str, String>)> {
        let [ours, stock] =
            self.sides.each_ref().map(|(program, calls)| program.run(calls).unwrap());
        let judge = |(index, &case)| {
            let describe = || {
                let Call { args, .. } = &self.sides[0].1[index];
                let [ours, stock]: [&Outcome; 2] = [&ours[index], &stock[index]];
                let [ours, stock] = [ours, stock].map(|o| format!("{} {:x?}", o.exit, o.writes));
                format!("on {}, ours {ours} and stock's {stock}", DisplayDataValues(args))
            };
            (case, self.compare(case, &ours[index], &stock[index]).ok_or_else(describe))
        };
        self.called.iter().enumerate().map(judge).collect()
    }

    /// How two outcomes agree, if they do.
    fn compare(&self, case: &Case, ours: &Outcome, stock: &Outcome) -> Option<&'static str> {
        use Opcode::{Debugtrap, Fadd, Fma, Fmax, Fmin, Fmul, Store};
        let same_writes = ours.writes == stock.writes;
        match (&ours.exit, &stock.exit) {
            (Exit::Returned(ours), Exit::Returned(stock)) if same_writes => {
                if ours.iter().map(bits).eq(stock.iter().map(bits)) {
                    return Some("calls that return the same");
                }
                // CLIF leaves open which NaN comes out, and the order of operands decides it.
                let open =
                    matches!(case.op, Fadd | Fmul | Fma | Fmin | Fmax) && !self.canonical_nans;
                let ty = case.functions[0].signature.returns[0].value_type;
                (open && values::differ_in_nans(ty, bits(&ours[0]), bits(&stock[0])))
                    .then_some("calls that return the same but for another quiet NaN")
            }
            (Exit::Trapped(code), Exit::Trapped(stock)) if code == stock => match same_writes {
                true => Some("calls that trap with the same code"),
                false => (case.op == Store && ours.writes.is_empty())
                    .then_some("calls that trap alike, where only stock's stores half an i128"),
            },
            (Exit::Crashed(ours), Exit::Crashed(stock)) if case.op == Debugtrap => {
                let stops = [ours, stock].iter().all(|how| how.starts_with("SIGTRAP"));
                stops.then_some("calls that stop at a breakpoint")
            }
            _ => None,
        }
    }
}

fn bits(value: &DataValue) -> u128 {
    let mut bytes = [0; 16];
    value.write_to_slice_le(&mut bytes);
    u128::from_le_bytes(bytes)
}
