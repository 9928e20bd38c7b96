//! Tests of how journals become outcomes, faults and a verdict.

mod outcomes;
mod properties;
mod whole_runs;
