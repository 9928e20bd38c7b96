//! A part's jobs that have not started.

use std::collections::VecDeque;

use super::work::{Job, ServerIx, Work};

pub struct Queue<'w> {
    work: &'w Work,
    jobs: VecDeque<Job>,
    /// How many jobs need each server; asked before every test, so kept rather than counted.
    demand: Vec<usize>,
}

impl<'w> Queue<'w> {
    pub fn new(work: &'w Work, jobs: &[Job]) -> Self {
        let mut queue = Self {
            work,
            jobs: VecDeque::new(),
            demand: vec![0; work.servers.len()],
        };
        jobs.iter()
            .for_each(|job| queue.insert(queue.jobs.len(), job.clone()));
        queue
    }

    pub fn jobs(&self) -> &VecDeque<Job> {
        &self.jobs
    }

    pub fn demand(&self, server: ServerIx) -> usize {
        self.demand[server]
    }

    pub fn insert(&mut self, index: usize, job: Job) {
        self.work.tests[job.test]
            .servers
            .iter()
            .for_each(|&server| self.demand[server] += 1);
        self.jobs.insert(index, job);
    }

    pub fn pop(&mut self) -> Option<Job> {
        self.jobs.pop_front().inspect(|job| self.forget(job))
    }

    /// Removes the jobs for which `wanted(position, job)` holds, in order.
    pub fn take(&mut self, mut wanted: impl FnMut(usize, &Job) -> bool) -> Vec<Job> {
        let mut taken = Vec::new();
        for (position, job) in std::mem::take(&mut self.jobs).into_iter().enumerate() {
            if wanted(position, &job) {
                self.forget(&job);
                taken.push(job);
            } else {
                self.jobs.push_back(job);
            }
        }
        taken
    }

    fn forget(&mut self, job: &Job) {
        self.work.tests[job.test]
            .servers
            .iter()
            .for_each(|&server| self.demand[server] -= 1);
    }
}
