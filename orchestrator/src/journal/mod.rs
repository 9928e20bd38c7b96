//! What each part did, written as it happens. Verdicts, reports and `repro` read nothing else.

pub mod record;
