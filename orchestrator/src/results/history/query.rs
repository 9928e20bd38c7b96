//! Answers the questions of `ci-run history`, both as text and as JSON.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::analysis;
use super::hosts::Hosts;
use super::imports::Imports;
use super::newly_red::NewlyRedTests;
use super::store::{BUSY_TIMEOUT, History, TestHistory};
use crate::error::{Diagnostic, Result};
use crate::plan::select::narrow::pattern_selects;
use crate::project::Project;
use crate::project::config::Config;
use crate::project::lists::waivers::StageWaivers;
use crate::project::syntax::nearest::{nearest, suggest};
use crate::results::report::history as render;
use crate::results::store::ProjectStore;
use crate::runners::test_id::TestId;

/// The version of the JSON that `ci-run history --json` prints.
const JSON_VERSION: u32 = 1;
/// How many similar ids to suggest for a pattern that matches no test.
const SUGGESTIONS: usize = 3;

/// What the user wants to see.
pub struct Query {
    /// A pattern that selects tests. If `stage` is not set, this may be a stage's name instead.
    pub test: Option<String>,
    /// One split, or a stage with all its splits.
    pub stage: Option<String>,
    pub ranking: Option<Ranking>,
    /// How many tests to show, and how many commits of each.
    pub limit: usize,
}

/// An order in which to rank the tests, in place of listing their results.
#[derive(Clone, Copy)]
pub enum Ranking {
    Flakiest,
    Slowest,
}

/// The answer to a query, in both of its forms.
pub struct Answer {
    pub json: Value,
    /// The text is empty if no results match.
    pub text: String,
}

/// Gives a ranking, the results of the selected tests, or else each stage's totals by commit.
pub fn answer(project: &Project, mut query: Query) -> Result<Answer> {
    let config = &project.config;
    if query.stage.is_none() {
        query.stage = query.test.take_if(|name| config.stage(name).is_ok());
    }
    let history = match ProjectStore::open(Some(project))? {
        Some(store) => History::in_memory(&store.history()?)?,
        None => History::open(&project.state_dir()?, BUSY_TIMEOUT)?,
    };
    let search = Search {
        history,
        config,
        query: &query,
        // A mistake in the waivers file is no reason to withhold the history.
        waivers: project.waivers().unwrap_or_default().for_scopes(&[]),
    };
    match (query.ranking, &query.test) {
        (Some(ranking), _) => search.ranked_tests(ranking),
        (None, Some(pattern)) => search.results_by_test(pattern),
        (None, None) => search.totals_by_commit(),
    }
}

/// A query, with what is needed to answer it.
struct Search<'q> {
    history: History,
    config: &'q Config,
    query: &'q Query,
    /// The waivers that apply to every stage.
    waivers: StageWaivers,
}

struct RankedTest {
    id: String,
    runs: usize,
    /// The number of flakes, or the mean duration in seconds.
    score: f64,
}

impl Search<'_> {
    fn ranked_tests(&self, ranking: Ranking) -> Result<Answer> {
        let mut ranked = Vec::new();
        let mut hosts = Hosts::default();
        self.visit_selected_tests(|test| {
            if matches!(ranking, Ranking::Flakiest) {
                hosts.add(&test.results);
            }
            if let Some(score) = ranking.score(&test) {
                ranked.push(RankedTest {
                    id: test.id,
                    runs: test.results.len(),
                    score,
                });
            }
        })?;
        ranked.sort_by(|left, right| {
            let highest_score_first = right.score.total_cmp(&left.score);
            highest_score_first.then_with(|| left.id.cmp(&right.id))
        });
        ranked.truncate(self.query.limit);

        let mut entries = Vec::new();
        // These lines are comments, since the text may be appended to the waivers file.
        let mut text = render::hosts(&hosts.finish(), "# ");
        for RankedTest { id, runs, score } in ranked {
            match ranking {
                Ranking::Flakiest => {
                    let flakes = score as usize;
                    entries.push(json!({"id": id, "runs": runs, "flakes": flakes}));
                    text += &render::flaky_test_line(&id, flakes, runs, self.is_waived(&id));
                }
                Ranking::Slowest => {
                    entries.push(json!({"id": id, "runs": runs, "mean_s": score}));
                    text += &render::slow_test_line(&id, score, runs);
                }
            }
        }
        Ok(Answer {
            json: json!({"version": JSON_VERSION, "tests": entries}),
            text,
        })
    }

    fn results_by_test(&self, pattern: &str) -> Result<Answer> {
        let mut results_by_id = BTreeMap::new();
        let mut imports = self.imports()?;
        self.visit_selected_tests(|mut test| {
            imports.complete(&mut test);
            results_by_id.insert(test.id, test.results);
        })?;
        if results_by_id.is_empty() {
            return Err(self.explain_unknown_test(pattern)?.into());
        }
        let mut entries = Vec::new();
        for (id, results) in &results_by_id {
            let failing = analysis::failure_onsets(results);
            entries.push(json!({"id": id, "results": results, "failing": failing}));
        }
        Ok(Answer {
            json: json!({"version": JSON_VERSION, "tests": entries}),
            text: render::by_test(&results_by_id, self.query.limit),
        })
    }

    fn totals_by_commit(&self) -> Result<Answer> {
        let mut commits = render::Commits::default();
        let mut newly_red = NewlyRedTests::default();
        let mut hosts = Hosts::default();
        let mut imports = self.imports()?;
        self.visit_selected_tests(|mut test| {
            hosts.add(&test.results);
            for result in &test.results {
                commits.add(result);
            }
            imports.complete(&mut test);
            newly_red.add(&test.id, &test.results);
        })?;
        let newly_red = newly_red.finish();
        let hosts = hosts.finish();
        let limit = self.query.limit;
        Ok(Answer {
            json: json!({
                "version": JSON_VERSION,
                "commits": commits.latest(limit),
                "newly_red": newly_red,
                "hosts": hosts,
            }),
            text: commits.text(limit)
                + &render::newly_red(&newly_red, limit)
                + &render::hosts(&hosts, ""),
        })
    }

    fn visit_selected_tests(&self, visit: impl FnMut(TestHistory)) -> Result<()> {
        self.history.read(
            |id| self.is_selected_test(id),
            |split| self.selected_stage_of(split),
            visit,
        )
    }

    fn imports(&self) -> Result<Imports> {
        Imports::read(&self.history, self.config, |split| {
            self.selected_stage_of(split)
        })
    }

    fn is_waived(&self, id: &str) -> bool {
        let id = TestId::in_project(self.config, id);
        self.waivers.for_first_of(id.covering_names()).is_some()
    }

    fn is_selected_test(&self, id: &str) -> bool {
        match &self.query.test {
            Some(pattern) => pattern_selects(pattern, &TestId::in_project(self.config, id)),
            None => true,
        }
    }

    /// The stage that a split belongs to, or `None` if the query does not select the split.
    ///
    /// Tests move between the splits of a stage, so results are listed by stage and not by split.
    fn selected_stage_of(&self, split: &str) -> Option<String> {
        let stage = self.config.base_name(split);
        let is_selected = match &self.query.stage {
            Some(wanted) => wanted == split || wanted == stage,
            None => true,
        };
        is_selected.then(|| stage.to_owned())
    }

    /// The error for a pattern that matches no test, with the most similar ids of any stage.
    fn explain_unknown_test(&self, pattern: &str) -> Result<Diagnostic> {
        let mut all_ids = Vec::new();
        self.history.read(
            |_| true,
            |split| Some(split.to_owned()),
            |test| all_ids.push(test.id),
        )?;
        let similar_ids = nearest(pattern, all_ids.iter().map(String::as_str), SUGGESTIONS);
        let help = suggest(
            &similar_ids,
            "a pattern covers a whole id, and only * is special",
        );
        Ok(Diagnostic::new(format!("the history has no result of `{pattern}`")).help(help))
    }
}

impl Ranking {
    /// The value to rank a test by, or `None` if the test does not belong in this ranking.
    fn score(self, test: &TestHistory) -> Option<f64> {
        match self {
            Self::Flakiest => {
                let flakes = analysis::count_flakes(&test.results);
                (flakes > 0).then_some(flakes as f64)
            }
            Self::Slowest => analysis::mean_pass_duration_s(&test.results),
        }
    }
}
