//! A plan, for people.

use super::text::{counted, one_line, time};
use crate::plan::format::{Layout, Part, Plan};

pub fn of_plan(plan: &Plan) -> String {
    let mut text = format!("{}: plan {}\n", one_line(&plan.stage), plan.layout.id);
    text += &of_layout(
        &plan.layout,
        plan.tests.values().filter(|test| test.guessed).count(),
    );
    let others = [
        (plan.waived.len(), "waived"),
        (plan.reused.len(), "reused"),
        (plan.unimportable.len(), "failed to import"),
        (plan.skipped.len(), "skipped at import"),
        (plan.elsewhere.len(), "in other splits"),
    ];
    let others: Vec<_> = others
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"))
        .collect();
    if !others.is_empty() {
        text += &format!("in no part: {}\n", others.join(", "));
    }
    text
}

/// `guessed` is the number of tests with no recorded time.
pub fn of_layout(layout: &Layout, guessed: usize) -> String {
    let row = |part: &Part| {
        format!(
            "{:<8}{:>9}  {}\n",
            part.name,
            time(part.estimate_s),
            counted(part.tests.len(), "test")
        )
    };
    let mut text: String = layout.parts.iter().map(row).collect();
    let set_by = layout
        .bound_by
        .as_ref()
        .map(|id| format!(", set by {}", one_line(id)))
        .unwrap_or_default();
    text += &format!("lower bound: {}{set_by}\n", time(layout.lower_bound_s));
    if guessed > 0 {
        text += &format!("estimated with no record: {}\n", counted(guessed, "test"));
    }
    text
}
