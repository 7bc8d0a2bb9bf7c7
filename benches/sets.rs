//! The sets of kernels. Each has a mean of its own.

use std::fmt::Write;

pub struct Set {
    pub name: &'static str,
    /// Its files are in `benches/FOLDER`.
    pub folder: &'static str,
    /// Whether LLVM may vectorize and unroll.
    pub has_vectors: bool,
    /// How often the inner loop goes round, if not as the file says.
    trips: Option<i32>,
}

pub const SETS: [Set; 6] = [
    Set::scalar("kernels"),
    Set::scalar("held-out"),
    Set::scalar("runtimes"),
    Set::arrays("arrays", None),
    Set::arrays("17-trips", Some(17)),
    Set::arrays("3-trips", Some(3)),
];

/// The line of an array kernel that is marked `; trips` subtracts from this, which it has loaded.
const LENGTH: i32 = 1024;
/// The line marked `; rounds` shifts the units of work right. Short loops get more rounds.
const SHORT_ROUNDS_SHIFT: i32 = 3;

impl Set {
    const fn scalar(name: &'static str) -> Self {
        Self { name, folder: name, has_vectors: false, trips: None }
    }

    const fn arrays(name: &'static str, trips: Option<i32>) -> Self {
        Self { name, folder: "arrays", has_vectors: true, trips }
    }

    /// Whether it has the same loops as another set, and so says nothing new of size or compile time.
    pub fn is_variant(&self) -> bool {
        self.trips.is_some()
    }

    /// A kernel as this set runs it: each marked line gets a constant for its last operand.
    pub fn adapt(&self, text: &str) -> String {
        let Some(trips) = self.trips else { return text.to_owned() };
        let mut adapted = String::new();
        for (line, number) in text.lines().zip(1000..) {
            let constant = match line.rsplit_once(" ; ") {
                Some((_, "trips")) => Some(LENGTH - trips),
                Some((_, "rounds")) => Some(SHORT_ROUNDS_SHIFT),
                _ => None,
            };
            _ = match constant.zip(line.split_once(',')) {
                Some((constant, (start, _))) => {
                    writeln!(adapted, "v{number} = iconst.i32 {constant}\n{start}, v{number}")
                }
                None => writeln!(adapted, "{line}"),
            };
        }
        adapted
    }
}
