//! Copies passes that still count from old records into a new one, for the files as they are now.
//!
//! A decision then finds them among the newest records, however long ago the tests last ran.

use std::collections::{BTreeSet, HashMap};

use super::checkout::Checkout;
use super::record::{
    Aspect, Group, GroupIndex, ModuleIndex, Pass, Record, RecordBuilder, RecordedModule, UseIndex,
};

/// Adds the passes of the tests for whose id `is_wanted` holds. `unproven` has the paths of the
/// modules that no test has imported as they are now.
pub fn carry(
    record: &Record,
    is_wanted: impl Fn(&str) -> bool,
    unproven: &BTreeSet<String>,
    checkout: &dyn Checkout,
    builder: &mut RecordBuilder,
) {
    let passes: Vec<_> = record
        .tests
        .iter()
        .filter(|(id, _)| is_wanted(id))
        .collect();
    let is_reached = record.reachable(passes.iter().map(|(_, pass)| pass.group));
    let reached: Vec<_> = record
        .groups
        .indices()
        .filter(|&group| is_reached[group])
        .collect();
    let first_group = builder.groups.next_idx();
    let new_group = |old: &GroupIndex| first_group + reached.partition_point(|group| group < old);

    let mut copier = UseCopier {
        record,
        unproven,
        checkout,
        copies: HashMap::new(),
    };
    for &old in &reached {
        let old = &record.groups[old];
        let group = Group {
            uses: old
                .uses
                .iter()
                .map(|&used| copier.copy(used, builder))
                .collect(),
            links: old.links.iter().map(new_group).collect(),
            is_import: old.is_import,
        };
        builder.groups.push(group);
    }
    for (id, pass) in passes {
        let pass = Pass {
            group: new_group(&pass.group),
            ..pass.clone()
        };
        builder.tests.insert(id.clone(), pass);
    }
}

struct UseCopier<'c> {
    record: &'c Record,
    unproven: &'c BTreeSet<String>,
    checkout: &'c dyn Checkout,
    copies: HashMap<UseIndex, UseIndex>,
}

impl UseCopier<'_> {
    fn copy(&mut self, old: UseIndex, builder: &mut RecordBuilder) -> UseIndex {
        if let Some(&copy) = self.copies.get(&old) {
            return copy;
        }
        let mut used = self.record.uses[old].clone();
        if let Some(module) = used.module_mut() {
            *module = self.copy_module(&self.record.modules[*module], builder);
        }
        let copy = builder.add_use(used);
        self.copies.insert(old, copy);
        copy
    }

    fn copy_module(&self, old: &RecordedModule, builder: &mut RecordBuilder) -> ModuleIndex {
        let entry = builder.modules.entry(old.path.clone());
        let index = ModuleIndex::new(entry.index());
        let module = entry.or_insert_with(|| self.present_version(old));
        module.names.extend(old.names.iter().cloned());
        index
    }

    fn present_version(&self, old: &RecordedModule) -> RecordedModule {
        let state = self.checkout.state(Aspect::Content, &old.path);
        let mut module = old.clone();
        if state != old.state
            && let Some(Some(definitions)) = self.checkout.definitions(&[&old.path]).pop()
        {
            module = RecordedModule::new(&old.path, state, &definitions);
        }
        module.is_unproven = self.unproven.contains(&old.path);
        module
    }
}
