//! Goes through the stored records from the newest, and chooses for each test whether it must run.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::checkout::Checkout;
use super::comparison::Comparison;
use super::decision::{Candidate, Choice, Decision, Mode, ReusedPass, Suspicion};
use super::names::Cause;
use super::record::{Conditions, Failures, Pass, Record, Use};

/// The search ends once it has seen this many passes for each test, on average.
const PASSES_PER_TEST: usize = 3;
/// Passes from further back than this many records are carried into a new one.
const RECORDS_BEFORE_CARRYING: usize = 20;

/// Makes a decision from records, which it must be given newest first.
pub struct Selector<'s> {
    candidates: &'s [Candidate<'s>],
    conditions: Conditions,
    checkout: &'s dyn Checkout,
    index_of: HashMap<&'s str, usize>,
    /// For each candidate, the choice so far.
    choices: Vec<Option<Choice>>,
    /// Whether older records can no longer change a candidate's choice.
    is_settled: Vec<bool>,
    /// The modules whose import must be shown to work, by path.
    doubts: BTreeMap<String, Doubt>,
    /// The paths of the modules that a pass which still counts has imported as they are now.
    proven: HashSet<String>,
    /// The reason for a test of which no usable record knows.
    reason_without_pass: String,
    records_seen: usize,
    passes_seen: usize,
    should_carry: bool,
}

/// A module that has changed since some passes, in a way that leaves them standing.
#[derive(Default)]
struct Doubt {
    /// For each candidate, whether it has been seen to import the module.
    is_importer: Vec<bool>,
    has_reused_importer: bool,
}

/// A decision, and what the store should learn from it.
pub struct Selection {
    pub decision: Decision,
    /// The reused passes lie so far back that they should be stored again.
    pub should_carry: bool,
    /// The paths of the modules that no test has imported as they are now.
    pub unproven: BTreeSet<String>,
    /// The conditions, with the hardware that the records had if it was unknown.
    pub conditions: Conditions,
}

impl<'s> Selector<'s> {
    pub fn new(
        candidates: &'s [Candidate<'s>],
        conditions: Conditions,
        checkout: &'s dyn Checkout,
    ) -> Self {
        let choices: Vec<_> = candidates
            .iter()
            .map(|candidate| candidate.must_run.map(Choice::run))
            .collect();
        Self {
            candidates,
            conditions,
            checkout,
            index_of: candidates
                .iter()
                .enumerate()
                .map(|(index, candidate)| (candidate.id, index))
                .collect(),
            is_settled: choices.iter().map(Option::is_some).collect(),
            choices,
            doubts: BTreeMap::new(),
            proven: HashSet::new(),
            reason_without_pass: "no pass of it is recorded".to_owned(),
            records_seen: 0,
            passes_seen: 0,
            should_carry: false,
        }
    }

    /// Whether older records are worth reading.
    pub fn wants_more(&self) -> bool {
        self.passes_seen < PASSES_PER_TEST * self.candidates.len()
            && self.is_settled.contains(&false)
    }

    /// Whether any record so far had a pass of a candidate.
    pub fn has_seen_passes(&self) -> bool {
        self.passes_seen > 0
    }

    pub fn add_failures(&mut self, failures: &Failures) {
        for id in &failures.tests {
            if let Some(&index) = self.index_of.get(id.as_str()) {
                self.is_settled[index] = true;
                self.choices[index].get_or_insert_with(|| Choice::Run {
                    reason: "it was red or flaky when it last ran".into(),
                    suspicion: Suspicion::FailedLast,
                });
            }
        }
    }

    /// `place` identifies the record in the decision.
    pub fn add_record(&mut self, place: usize, record: &Record) {
        if let Some(what) = self.differing_condition(&record.conditions) {
            if self.records_seen == 0 {
                self.reason_without_pass = format!("{what} changed");
            }
            return;
        }
        // Where the hardware is unknown, the newest record stands for it.
        self.conditions
            .hardware
            .clone_from(&record.conditions.hardware);
        self.reason_without_pass = "no pass of it is recorded".to_owned();
        let is_far_back = self.records_seen >= RECORDS_BEFORE_CARRYING
            || self.passes_seen >= self.candidates.len();
        self.records_seen += 1;

        let tests = record.tests.iter();
        let mut passes: Vec<(usize, &Pass)> = tests
            .filter_map(|(id, pass)| Some((*self.index_of.get(id.as_str())?, pass)))
            .collect();
        self.passes_seen += passes.len();
        passes.retain(|&(index, _)| !self.is_settled[index]);
        if passes.is_empty() {
            return;
        }

        let comparison = Comparison::new(record, &self.conditions, self.checkout);
        for &(index, pass) in &passes {
            let candidate = &self.candidates[index];
            if let Some(cause) = &comparison.causes[pass.group] {
                let suspicion = suspicion(candidate.id, cause, comparison.is_direct[pass.group]);
                self.choices[index].get_or_insert(Choice::Run {
                    reason: cause.text.clone(),
                    suspicion,
                });
            } else if candidate.timeout_s != pass.timeout_s {
                self.choices[index].get_or_insert_with(|| Choice::run("its timeout changed"));
            } else {
                let reused = ReusedPass {
                    record: place,
                    seconds: pass.seconds,
                    commit: pass.commit.clone(),
                };
                self.choices[index] = Some(Choice::Reuse(reused));
                self.is_settled[index] = true;
                self.should_carry |= is_far_back;
            }
        }
        self.note_imports(record, &comparison, &passes);
    }

    fn differing_condition(&self, then: &Conditions) -> Option<String> {
        let now = &self.conditions;
        let mut names = then.settings.keys().chain(now.settings.keys());
        if let Some(name) = names.find(|&name| then.settings.get(name) != now.settings.get(name)) {
            return Some(name.clone());
        }
        let is_other_hardware = now.hardware.is_some() && now.hardware != then.hardware;
        (is_other_hardware || now.is_degraded != then.is_degraded)
            .then(|| "the hardware".to_owned())
    }

    /// Of these passes, the settled ones are those that are reused.
    fn note_imports(
        &mut self,
        record: &Record,
        comparison: &Comparison,
        passes: &[(usize, &Pass)],
    ) {
        for &module in &comparison.in_doubt {
            let importers = comparison.importers(record, module);
            let doubt = self
                .doubts
                .entry(record.modules[module].path.clone())
                .or_default();
            doubt.is_importer.resize(self.candidates.len(), false);
            for &(index, _) in passes
                .iter()
                .filter(|(_, pass)| importers[pass.group].is_some())
            {
                doubt.is_importer[index] = true;
                doubt.has_reused_importer |= self.is_settled[index];
            }
        }

        let reused = passes.iter().filter(|&&(index, _)| self.is_settled[index]);
        let is_reached = record.reachable(reused.map(|(_, pass)| pass.group));
        for (group, _) in record
            .groups
            .iter()
            .zip(is_reached)
            .filter(|(_, is_reached)| *is_reached)
        {
            for &used in &group.uses {
                if let Use::Import(module) = &record.uses[used]
                    && !comparison.in_doubt.contains(module)
                {
                    self.proven.insert(record.modules[*module].path.clone());
                }
            }
        }
    }

    pub fn finish(self, mode: Mode) -> Selection {
        let without_pass = Choice::Run {
            reason: self.reason_without_pass.into(),
            suspicion: Suspicion::Edited,
        };
        let choices = self.choices.into_iter();
        let mut choices: Vec<Choice> = choices
            .map(|choice| choice.unwrap_or(without_pass.clone()))
            .collect();
        run_ties_whole(self.candidates, &mut choices);

        let mut unproven = BTreeSet::new();
        for (path, doubt) in self.doubts {
            if doubt.has_reused_importer && !self.proven.contains(&path) {
                run_one_importer(&path, &doubt, &mut choices);
                unproven.insert(path);
            }
        }
        run_ties_whole(self.candidates, &mut choices);

        let ids = self
            .candidates
            .iter()
            .map(|candidate| candidate.id.to_owned());
        Selection {
            decision: Decision {
                mode,
                choices: ids.zip(choices).collect(),
            },
            should_carry: self.should_carry,
            unproven,
            conditions: self.conditions,
        }
    }
}

fn suspicion(id: &str, cause: &Cause, is_direct: bool) -> Suspicion {
    let file_name = cause.path.rsplit('/').next().unwrap_or_default();
    let own_file = id.split("::").next().unwrap_or(id);
    if own_file.rsplit('/').next() == Some(file_name) {
        Suspicion::Edited
    } else if is_direct {
        Suspicion::NearChange
    } else {
        Suspicion::Other
    }
}

/// Makes the quickest test that imports the module run, unless one runs anyway.
fn run_one_importer(path: &str, doubt: &Doubt, choices: &mut [Choice]) {
    let mut quickest: Option<(usize, f64)> = None;
    for (index, choice) in choices
        .iter()
        .enumerate()
        .filter(|&(index, _)| doubt.is_importer[index])
    {
        let Choice::Reuse(pass) = choice else {
            return;
        };
        if quickest.is_none_or(|(_, seconds)| pass.seconds < seconds) {
            quickest = Some((index, pass.seconds));
        }
    }
    if let Some((index, _)) = quickest {
        choices[index] = Choice::run(format!(
            "one test must show that {path} can still be imported"
        ));
    }
}

fn run_ties_whole(candidates: &[Candidate], choices: &mut [Choice]) {
    let mut running_member = HashMap::new();
    for (candidate, choice) in candidates.iter().zip(&*choices) {
        if let (Some(tie), Choice::Run { .. }) = (candidate.tie, choice) {
            running_member.entry(tie).or_insert(candidate.id);
        }
    }
    for (candidate, choice) in candidates.iter().zip(choices) {
        if let Choice::Reuse(_) = choice
            && let Some(member) = candidate.tie.and_then(|tie| running_member.get(&tie))
        {
            *choice = Choice::run(format!("it is tied to {member}, which runs"));
        }
    }
}
