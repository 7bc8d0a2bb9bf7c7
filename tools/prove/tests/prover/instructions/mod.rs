//! Each vector instruction, assembled by the system's assembler and run, does what its specification
//! says. That the assembler takes it also shows that the specification allows no form that is none.

mod aarch64;
mod x64;

use std::fmt::Write;
use std::process::Command;

use extfold_harness::Arch;
use extfold_prove::Probe;

use crate::samples::vector;

/// Three registers of 256 bits, each with its low half first.
type Inputs = [[u128; 2]; 3];

struct Trial {
    inputs: Inputs,
    /// Reads the inputs at its first argument, and leaves 256 bits at its second.
    assembly: String,
    term: &'static str,
    operands: Vec<String>,
    /// What holds of the target's settings.
    setting: &'static str,
    /// How many bits of the result count.
    bits: u32,
    /// The size of its lanes, if they are floats of which any NaN will do.
    floats: Option<u32>,
}

fn inputs(row: usize) -> Inputs {
    [0, 1, 2].map(|reg| [0, 1].map(|half| vector(row, 2 * reg + half)))
}

fn register([low, high]: [u128; 2]) -> String {
    format!("(concat (low 128 {}) (low 128 {}))", high as i128, low as i128)
}

fn run(arch: Arch, header: &str, trials: &[Trial]) -> Vec<[u128; 2]> {
    let (mut code, mut data) = (format!("{header}\n.text\n"), String::new());
    for (index, Trial { inputs, assembly, .. }) in trials.iter().enumerate() {
        _ = writeln!(code, "trial{index}: {assembly}; ret");
        inputs.as_flattened().iter().for_each(|half| _ = writeln!(data, ".octa {half:#x}"));
        _ = writeln!(data, ".quad trial{index}, 0");
    }
    let main = format!(
        "#include <stdio.h>
        extern struct {{ char inputs[96]; void (*run)(void *, void *); long unused; }} trials[];
        int main(void) {{
            for (int i = 0; i < {}; i++) {{
                char result[32] = {{0}};
                trials[i].run(trials[i].inputs, result);
                fwrite(result, 32, 1, stdout);
            }}
        }}",
        trials.len()
    );
    let folder = tempfile::tempdir().unwrap();
    let source = format!("{code}.data\n.balign 16\n.globl trials\ntrials:\n{data}");
    std::fs::write(folder.path().join("trials.s"), source).unwrap();
    std::fs::write(folder.path().join("main.c"), main).unwrap();
    let output = |command: &mut Command| {
        let output = command.current_dir(folder.path()).output().unwrap();
        assert!(
            output.status.success(),
            "{command:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        output.stdout
    };
    let compiler = if arch.is_host() { "cc".to_owned() } else { format!("{arch}-linux-gnu-gcc") };
    output(Command::new(compiler).args(["-static", "-Wl,-z,noexecstack", "main.c", "trials.s"]));
    let bytes = match arch.is_host() {
        true => output(&mut Command::new(folder.path().join("a.out"))),
        false => output(Command::new(format!("qemu-{arch}")).args(["-cpu", "max", "a.out"])),
    };
    let halves = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u128::from_le_bytes));
    halves.as_chunks().0.to_vec()
}

impl Trial {
    fn allows(&self, probe: &mut Probe, claim: &str) -> bool {
        let operands = Vec::from_iter(self.operands.iter().map(String::as_str));
        let claim = format!("(and {} {claim})", self.setting);
        probe.allows_after(self.term, &operands, &claim).expect(&self.assembly)
    }
}

/// Leaves out the trials whose operands the specification does not take. Of each operation in
/// `wanted` some must remain.
fn compare(arch: Arch, header: &str, probe: &mut Probe, mut trials: Vec<Trial>, wanted: &[&str]) {
    trials.retain(|trial| trial.allows(probe, "true"));
    for op in wanted {
        assert!(
            trials.iter().any(|it| it.operands[0] == *op || it.term == *op),
            "{op} is not tried"
        );
    }
    println!("{arch}: {} trials", trials.len());
    let (results, mut wrong) = (run(arch, header, &trials), Vec::new());
    assert_eq!(results.len(), trials.len());
    for (trial @ Trial { bits, floats, .. }, result) in trials.iter().zip(results) {
        let is_like = match floats {
            Some(size) => format!(
                "(for and (i (/ {bits} {size})) (let ((x (lane {size} ours i)) (y (lane {size} real i)))
                   (or (= x y) (and (is_nan x) (is_nan y)))))"
            ),
            None => "(= ours real)".to_owned(),
        };
        let both = format!(
            "((ours (extend None {bits} result)) (real (low {bits} {})))",
            register(result)
        );
        if trial.allows(probe, &format!("(let {both} (not {is_like}))")) {
            wrong.push(format!("{} of {:x?}: {result:x?}", trial.assembly, trial.inputs));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
