//! Shares the functions out among threads, and saves the failures.
//!
//! A function, its arguments and its settings depend only on the seed and its number.

use std::num::NonZero;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use extfold::Pass;
use extfold_harness::{Arch, Compile};
use fastrand::Rng;

use crate::check::{Finding, Kind, check};
use crate::settings::Settings;
use crate::{Tally, census, filetest, generate, shrink};

/// How many functions share one process, whose start is slow under an emulator.
const BATCH: usize = 200;

/// How many findings are shrunk and saved. One bug tends to cause many.
const MAX_SAVED: usize = 12;

/// A run of the fuzzer.
pub struct Campaign {
    /// Chooses the functions, their arguments and their settings.
    pub seed: u64,
    /// The numbers of the functions.
    pub functions: Range<u32>,
    /// Each function runs on each of these.
    pub targets: Vec<Arch>,
    /// The passes that never run, to tell whether a failure comes from them.
    pub disabled: Vec<Pass>,
    /// How many threads to use.
    pub jobs: NonZero<usize>,
    /// The folder for the filetests of failures.
    pub save: PathBuf,
    /// Whether to also save the functions on which only stock's code differs from the interpreter.
    pub save_disputes: bool,
    /// Whether the first mismatch is an error, and is not shrunk.
    pub fails_fast: bool,
    /// Whether every compilation records its folds, and not just some.
    pub explain: bool,
    /// What compiles in place of the two backends that the fuzzer is built with.
    pub compilers: Option<Compilers>,
}

/// The two backends on another version of Cranelift.
#[derive(Clone, Copy)]
pub struct Compilers {
    /// extfold, with no hints and with options of its own.
    pub ours: Compile,
    /// Stock Cranelift.
    pub stock: Compile,
}

impl Campaign {
    /// Runs all the functions, and prints each failure as it is found. An error means that the
    /// fuzzer itself could not work.
    pub fn run(&self) -> Result<Tally> {
        let starts = Mutex::new(self.functions.clone().step_by(BATCH));
        let next = || starts.lock().expect("taking a number cannot panic").next();
        let saved = AtomicUsize::new(0);
        let work = || -> Result<Tally> {
            let mut tally = Tally::default();
            while let Some(start) = next() {
                let end = self.functions.end.min(start.saturating_add(BATCH as u32));
                self.batch(start..end, &saved, &mut tally)?;
            }
            Ok(tally)
        };
        thread::scope(|scope| {
            let mut total = Tally::default();
            for worker in Vec::from_iter((0..self.jobs.get()).map(|_| scope.spawn(work))) {
                total.add(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            Ok(total)
        })
    }

    fn batch(&self, numbers: Range<u32>, saved: &AtomicUsize, tally: &mut Tally) -> Result<()> {
        let mut cases = Vec::new();
        for number in numbers {
            let mut rng = Rng::with_seed(Rng::with_seed(self.seed).u64(..) ^ u64::from(number));
            let case = generate::case(&mut rng, &format!("f{number}"), tally);
            cases.push((case.with_context(|| format!("cannot generate function {number}"))?, rng));
        }
        tally.functions += cases.len();
        for feature in cases.iter().flat_map(|(case, _)| census::features(case)) {
            *tally.features.entry(feature).or_default() += 1;
        }

        for &arch in &self.targets {
            let choose =
                |(case, rng): &(_, Rng)| Settings::choose(&mut rng.clone(), arch, case, self);
            let settings = cases.iter().map(choose).collect::<Result<Vec<_>>>()?;
            let jobs = Vec::from_iter(cases.iter().map(|(case, _)| case).zip(&settings));
            for (finding, (case, settings)) in check(&jobs, tally)?.into_iter().zip(jobs) {
                let Some(finding) = finding else { continue };
                let failed = finding.kind != Kind::Dispute;
                tally.mismatches += usize::from(failed);
                if !failed && !self.save_disputes {
                    continue;
                }
                let name = &case.main().name.to_string()[1..];
                println!("{name} on {arch}: {}", finding.description);
                ensure!(!(failed && self.fails_fast), "stopped at the first mismatch");
                if saved.fetch_add(1, Ordering::Relaxed) < MAX_SAVED {
                    let (case, finding) = shrink::shrink(case, settings, finding)?;
                    self.write(
                        &format!("{name}-{arch}"),
                        &finding,
                        &filetest::text(&case, settings, &finding),
                    )?;
                }
            }
        }
        Ok(())
    }

    fn write(&self, name: &str, finding: &Finding, text: &str) -> Result<()> {
        let kind = if finding.kind == Kind::Dispute { "dispute" } else { "failure" };
        let path = self.save.join(format!("{kind}-{}-{name}.clif", self.seed));
        let written = fs::create_dir_all(&self.save).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        println!("saved {}", path.display());
        Ok(())
    }
}
