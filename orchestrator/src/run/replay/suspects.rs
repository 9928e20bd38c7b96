//! What came before a test in its part, and the workers that run it after only some of that.

use std::collections::BTreeSet;

use super::Plan;
use super::history::Worker;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Suspect<'h> {
    worker: usize,
    pub deed: Deed<'h>,
}

/// Ordered as they happen in a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deed<'h> {
    Import(&'h str),
    Test { position: usize, id: &'h str },
}

pub struct Suspects<'h> {
    plan: &'h Plan,
    /// Up to the victim's own.
    workers: &'h [Worker],
    victim: &'h str,
    /// The likeliest first. The latest test has the last word on any state, and a test brings its file's import
    /// along, so in each worker the imports come first and then the tests from last to first.
    all: Vec<Suspect<'h>>,
}

impl<'h> Suspects<'h> {
    /// `None` if no worker had the victim.
    pub fn new(plan: &'h Plan, workers: &'h [Worker], victim: &'h str) -> Option<Self> {
        let own = workers
            .iter()
            .position(|worker| worker.tests().any(|id| id == victim))?;
        let mut all = Vec::new();
        for (index, worker) in workers[..=own].iter().enumerate().rev() {
            let before = worker.started.iter().take_while(|id| *id != victim).count();
            let came_with_it =
                |file: &&String| index == own && *file == plan.test_id(victim).file();
            let imports = worker.imports.iter().filter(|file| !came_with_it(file));
            let tests = (0..before).rev().map(|position| Deed::Test {
                position,
                id: &worker.started[position],
            });
            let deeds = imports.map(|file| Deed::Import(file)).chain(tests);
            all.extend(deeds.map(|deed| Suspect {
                worker: index,
                deed,
            }));
        }
        Some(Self {
            plan,
            workers: &workers[..=own],
            victim,
            all,
        })
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// How many shared the victim's process.
    pub fn near(&self) -> usize {
        self.all
            .iter()
            .take_while(|suspect| self.is_near(suspect))
            .count()
    }

    pub fn is_near(&self, suspect: &Suspect) -> bool {
        suspect.worker + 1 == self.workers.len()
    }

    /// Those of these numbers, in the order in which they happened.
    pub fn chosen(&self, numbers: &[usize]) -> Vec<Suspect<'h>> {
        let mut chosen: Vec<_> = numbers.iter().map(|&number| self.all[number]).collect();
        chosen.sort();
        chosen
    }

    /// Workers that do only what these suspects did, and then run the victim. One with no test left is dropped.
    pub fn trial(&self, numbers: &[usize]) -> Vec<Worker> {
        let mut kept = vec![(BTreeSet::new(), Vec::new()); self.workers.len()];
        let victim = Suspect {
            worker: self.workers.len() - 1,
            deed: Deed::Test {
                position: 0,
                id: self.victim,
            },
        };
        for Suspect { worker, deed } in self.chosen(numbers).into_iter().chain([victim]) {
            let (files, tests) = &mut kept[worker];
            files.insert(match deed {
                Deed::Import(file) => file,
                Deed::Test { id, .. } => {
                    tests.push(id.to_owned());
                    &id[..self.plan.test_id(id).file().len()]
                }
            });
        }
        let (mut workers, mut fresh_servers) = (Vec::new(), Vec::new());
        for ((files, started), original) in kept.into_iter().zip(self.workers) {
            fresh_servers.extend_from_slice(&original.fresh_servers);
            if !started.is_empty() {
                let imports = files.into_iter().map(str::to_owned).collect();
                let fresh_servers = std::mem::take(&mut fresh_servers);
                workers.push(Worker {
                    fresh_servers,
                    imports,
                    started,
                    unstarted: Vec::new(),
                });
            }
        }
        workers
    }
}
