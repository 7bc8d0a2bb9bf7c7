//! The functions of this file are run twice: compiled, and from this text.

use anyhow::Result;

use super::run::{Oracle, Run};
use super::source::{Function, Source};
use super::value::{Int, Kind, Value};

#[derive(Clone, Copy, PartialEq)]
struct Pair {
    unsigned: u64,
    signed: i64,
}

impl Pair {
    fn step(mut self, by: u64) -> Self {
        let before = self;
        match by.checked_shr(by as u32 & 127) {
            Some(rest) if rest > 9 => return Self { signed: rest as i64, ..self },
            Some(_) => self.unsigned |= by,
            None => (self.unsigned, self.signed) = (by, !self.signed),
        }
        if self == before { Self { unsigned: 7, signed: -7 } } else { self }
    }
}

fn arithmetic(a: u64, b: u64) -> u64 {
    let (x, y, count) = (a as i64, b as i64, b as u32 & 63);
    let ends = a.saturating_add(b) ^ a.saturating_sub(b) >> 1;
    let signed_ends = x.saturating_add(y) ^ x.saturating_sub(y) >> count;
    let counts = u64::from(a.leading_zeros() + b.trailing_ones()) << count;
    let (wide, other) = (i128::from(x), i128::from(y | 1));
    let divided = wide / other - (wide % other).abs();
    (ends ^ signed_ends as u64 ^ counts).wrapping_add(divided as u64).wrapping_mul(a / b.max(1))
}

fn control(a: u64, b: u64) -> u64 {
    let (x, y) = (a as i64, b as i64);
    let corners = |k: i64| Some([x.checked_mul(k)?, y.checked_sub(k)?, 5].iter().max()? ^ 1);
    let factors = if a & 2 == 0 { [x, y, 3] } else { [y, 2, 9] };
    let sum = factors.into_iter().filter_map(corners).fold(0i64, i64::wrapping_add);
    let is_odd = (a <= b || x >= y && a != 1).then_some(sum).is_none_or(|it| it & 1 == 1);
    let pair = Pair { unsigned: a, signed: sum.min(y) }.step(b);
    pair.unsigned ^ pair.signed as u64 ^ u64::from(is_odd)
}

impl<'s> Oracle<'s> for () {
    fn call(_: &mut Run<'s, ()>, _: &'s Function, _: &[Value<'s>]) -> Result<Option<Value<'s>>> {
        Ok(None)
    }
}

#[test]
fn the_source_computes_what_the_compiled_code_does() {
    let mut source = Source::default();
    source.read("tests", include_str!("tests.rs")).unwrap();
    let edges = [0, 1, 3, 64, 77, 1 << 32, 0x9e37_79b9_7f4a_7c95, 1 << 63, !(1 << 63), !2, !0];
    for (name, compiled) in [("arithmetic", arithmetic as fn(_, _) -> _), ("control", control)] {
        let mut run = Run::new(&source, ());
        let vars = [0, 1].map(|number| run.terms.var(64, number));
        let args = vars.map(|var| Value::Int(Int(var, Kind::Unsigned))).to_vec();
        let result = run.call(source.function("tests", name).unwrap(), args).unwrap();
        for (a, b) in edges.into_iter().flat_map(|a| edges.map(|b: u64| (a, b))) {
            let values = [a, b].map(|value| run.terms.constant(64, value.into()));
            let mut map = vars.into_iter().zip(values).collect();
            let found = run.terms.substitute(result.int().unwrap().0, &mut map);
            assert_eq!(run.terms.value(found), Some(compiled(a, b).into()), "{name}({a}, {b})");
        }
    }
}
