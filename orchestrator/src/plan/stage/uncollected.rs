//! Records in a plan the files that failed to import or skipped themselves, and their entries.

use std::collections::BTreeMap;

use super::planner::Planner;
use crate::plan::format::{KnownResult, Plan};
use crate::plan::select::selection::{IncompleteEntry, NeededFile};
use crate::project::lists::waivers::StageWaivers;

/// The rows that the uncollected files of all entries produce.
#[derive(Default)]
struct Rows<'s> {
    /// The entries that need a file whose import failed, each with the error message.
    unimportable: Vec<(&'s str, String)>,
    skipped_entries: Vec<KnownResult>,
    /// The reason for each file that skipped itself.
    skipped_files: BTreeMap<&'s str, &'s str>,
    /// The reason of the `SKIP` waiver for each entry or file that has one.
    waived: BTreeMap<&'s str, Option<&'s str>>,
}

impl Planner<'_> {
    /// The first split reports the uncollected files. The other splits only record the failed
    /// imports as faults, because they may lack tests of those files.
    pub(super) fn add_uncollected_files(&self, waivers: &StageWaivers, plan: &mut Plan) {
        let mut rows = Rows::default();
        for entry in &self.selection.incomplete_entries {
            if self.narrowing.keeps_incomplete(entry) {
                self.add_rows_of_entry(entry, waivers, &mut rows);
            }
        }
        if self.is_first_split() {
            rows.add_to(plan);
            return;
        }
        for (_, message) in rows.unimportable {
            plan.import_faults.push(message);
        }
        plan.import_faults.sort();
        plan.import_faults.dedup();
    }

    fn add_rows_of_entry<'s>(
        &self,
        entry: &'s IncompleteEntry,
        waivers: &'s StageWaivers,
        rows: &mut Rows<'s>,
    ) {
        let mut first_import_error = None;
        let mut skip_reason = None;
        for file in &entry.uncollected {
            let NeededFile {
                name, uncollected, ..
            } = file;
            let waiver = entry.skip_waiver(name, waivers);
            if self.narrowing.run_waived {
                if waiver.is_none() {
                    continue;
                }
            } else if let Some(waiver) = waiver {
                // An entry that has other tests is not waived as a whole, so the row is the file's.
                let row_id = if entry.has_tests { name } else { &entry.id };
                rows.waived.insert(row_id, waiver.reason);
                continue;
            }

            if uncollected.skipped {
                let earlier_reason = rows.skipped_files.insert(name, &uncollected.reason);
                skip_reason = Some(earlier_reason.unwrap_or(&uncollected.reason));
            } else if first_import_error.is_none() {
                first_import_error = Some(file.import_error());
            }
        }

        if let Some(message) = first_import_error {
            rows.unimportable.push((&entry.id, message));
        } else if skip_reason.is_some()
            && !entry.has_tests
            && !rows.waived.contains_key(entry.id.as_str())
        {
            rows.skipped_entries
                .push(KnownResult::new(&entry.id, skip_reason));
        }
    }
}

impl Rows<'_> {
    fn add_to(self, plan: &mut Plan) {
        for (entry, message) in self.unimportable {
            plan.unimportable
                .push(KnownResult::new(entry, Some(&message)));
        }
        plan.skipped.extend(self.skipped_entries);
        for (file, reason) in self.skipped_files {
            plan.skipped_files
                .push(KnownResult::new(file, Some(reason)));
        }
        for (id, reason) in self.waived {
            plan.waived.push(KnownResult::new(id, reason));
        }
    }
}
