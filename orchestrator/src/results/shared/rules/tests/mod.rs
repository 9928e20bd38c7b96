//! Single cases of the rules. `run/schedule/tests/shared_run/` simulates whole runs.

mod cutting;
mod giving_back;
mod offers;
mod support;
