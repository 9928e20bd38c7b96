//! What each part did, written as it happens. Verdicts, reports and `repro` read nothing else.

pub mod file;
pub mod record;
pub mod stitch;

use std::path::PathBuf;

use record::{Begin, Line};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Journal {
    /// The part's folder, which also holds its logs.
    pub folder: PathBuf,
    /// The default, of version 0, where the first line could not be read.
    pub begin: Begin,
    /// The lines after the first. Damage to the file stands among them as a fault.
    pub lines: Vec<Line>,
}
