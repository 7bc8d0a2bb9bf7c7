use extfold_harness::Arch;
use extfold_prove::{Probe, Unit};

use super::{Trial, compare, inputs, register};
use crate::samples::ROWS;

/// The bits of a lane, and of them all.
#[derive(Clone, Copy)]
struct Lanes(u32, u32);

impl Lanes {
    fn letter(self) -> char {
        ['b', 'h', 's', 'd'][self.0.min(64).ilog2() as usize - 3]
    }

    fn of(self, reg: u8) -> String {
        format!("v{reg}.{}{}", self.1 / self.0, self.letter())
    }
}

/// The old result is in `v0`, and the operands are in `v1` and `v2`.
fn trials(unit: &Unit, lanes @ Lanes(size, span): Lanes, row: usize) -> Vec<Trial> {
    let (inputs, mut trials) = (inputs(row), Vec::new());
    let [old, a, b] = inputs.map(register);
    let ty = format!("I{size}X{}", span / size);
    let (wide, upper) = (Lanes(2 * size, 128), if span == 128 { "2" } else { "" });
    let [v0, v1, v2] = [0, 1, 2].map(|reg| lanes.of(reg));
    let (letter, index, other) =
        (lanes.letter(), row as u32 % (128 / size), (row as u32 / 2) % (128 / size));
    let count = row as u32 * 11 % (size + 1);
    let [at, from, by] = [index, other, count].map(|number| format!("(low 64 {number})"));

    let mut add = |term, operands: &[&str], text: String| {
        let op = operands[0];
        let is_exact = ["Fabs", "Fneg", "Fcm", "Fcvtz"].iter().any(|it| op.starts_with(it));
        let floats =
            (op.starts_with('F') && !is_exact).then_some(if op == "Fcvtl" { 64 } else { size });
        let result = if term == "lane_to_int" { "str x2, [x1]" } else { "str q0, [x1]" };
        trials.push(Trial {
            inputs,
            assembly: format!("ldr q0, [x0]; ldr q1, [x0, 32]; ldr q2, [x0, 64]; {text}; {result}"),
            term,
            operands: operands.iter().map(|&it| it.to_owned()).collect(),
            setting: "true",
            bits: if term == "lane_to_int" { 64 } else { 128 },
            floats,
        });
    };
    for old in ["Fresh", &format!("(Over {old})")] {
        for op in unit.variants("VectorUnaryOp") {
            let name = op.to_lowercase();
            let text = match op {
                _ if let Some(name) = name.strip_suffix("zero") => format!("{name} {v0}, {v1}, 0"),
                _ if op.ends_with("lp") => format!("{name} {}, {v1}", Lanes(2 * size, span).of(0)),
                "Addv" | "Uminv" => format!("{name} {letter}0, {v1}"),
                "Xtn" | "Sqxtn" | "Uqxtn" | "Sqxtun" | "Fcvtn" => {
                    format!("{name}{upper} {v0}, {}", wide.of(1))
                }
                "Fcvtl" => format!("{name}{upper} {}, {v1}", wide.of(0)),
                _ => format!("{name} {v0}, {v1}"),
            };
            add("vector_unary", &[op, &ty, old, &a], text);
        }
        for op in unit.variants("VectorBinaryOp") {
            let text = match op {
                "Tbl" => format!("tbl {v0}, {{v1.16b}}, {v2}"),
                _ if op.ends_with("dot") => format!("{op} {}, {v1}, {v2}", Lanes(32, span).of(0)),
                _ => format!("{op} {v0}, {v1}, {v2}"),
            };
            add("vector_binary", &[op, &ty, old, &a, &b], text);
        }
        for op in unit.variants("LongOp") {
            let first = if op.ends_with('w') { wide.of(1) } else { v1.clone() };
            for (ext, sign) in [("Sign", 's'), ("Zero", 'u')] {
                let text = format!("{sign}{op}{upper} {}, {first}, {v2}", wide.of(0));
                add("vector_long", &[op, ext, &ty, old, &a, &b], text);
            }
        }
        for op in unit.variants("ByLaneOp") {
            add(
                "by_lane",
                &[op, &ty, old, &a, &b, &at],
                format!("{op} {v0}, {v1}, v2.{letter}[{index}]"),
            );
        }
        for op in unit.variants("VectorShiftOp") {
            let dst = if op.ends_with("ll") {
                format!("{upper} {}", wide.of(0))
            } else {
                format!(" {v0}")
            };
            add("vector_shift", &[op, &ty, old, &a, &by], format!("{op}{dst}, {v1}, {count}"));
        }
    }

    let (lane, memory) =
        (format!("v1.{letter}[{index}]"), format!("(record (ty I{size}) (data {a}))"));
    if size == 8 {
        add("window", &[&ty, &a, &b, &at], format!("ext {v0}, {v1}, {v2}, {index}"));
        add("look_up", &[&old, &a, &b], "tbl v0.16b, {v0.16b, v1.16b}, v2.16b".to_owned());
    }
    add("duplicate", &[&ty, &a, &at], format!("dup {v0}, {lane}"));
    add("insert_lane", &[&ty, &old, &from, &a, &at], format!("ins v0.{letter}[{other}], {lane}"));
    add(
        "lane_to_int",
        &["Zero", &ty, &a, &at],
        format!("umov {}2, {lane}", if size == 64 { 'x' } else { 'w' }),
    );
    add("lane_to_int", &["Sign", &ty, &a, &at], format!("smov x2, {lane}"));
    add("lane_to_float", &[&ty, &a, &at], format!("dup {letter}0, {lane}"));
    add("load_all", &[&ty, &memory], format!("add x0, x0, 32; ld1r {{{v0}}}, [x0]"));
    add(
        "load_lane",
        &[&old, &at, &memory],
        format!("add x0, x0, 32; ld1 {{v0.{letter}}}[{index}], [x0]"),
    );
    trials
}

#[test]
fn aarch64_vector_instructions_do_what_their_specifications_say() {
    let unit = crate::unit("aarch64");
    let shapes = [(8, 64), (8, 128), (16, 64), (16, 128), (32, 64), (32, 128), (64, 128)];
    let cases = shapes
        .into_iter()
        .flat_map(|(size, span)| (0..ROWS).map(move |row| (Lanes(size, span), row)));
    let all = cases.flat_map(|(lanes, row)| trials(&unit, lanes, row)).collect();
    let kinds = ["VectorUnaryOp", "VectorBinaryOp", "LongOp", "VectorShiftOp"];
    let moves =
        "by_lane window look_up duplicate insert_lane lane_to_int lane_to_float load_all load_lane";
    let wanted =
        Vec::from_iter(kinds.into_iter().flat_map(|it| unit.variants(it)).chain(moves.split(' ')));
    compare(Arch::Aarch64, ".arch armv8.6-a", &mut Probe::new(&unit).unwrap(), all, &wanted);
}
