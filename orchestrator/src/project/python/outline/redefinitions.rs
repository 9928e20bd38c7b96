//! Finds the definitions that are lost because a later definition has the same name.

use std::collections::BTreeMap;

use super::scope::{Definition, Scope};

/// With one of these decorators, it is normal for a second definition to reuse the name.
const DECORATORS_THAT_SHARE_A_NAME: [&str; 7] = [
    "overload", "property", "setter", "getter", "deleter", "register", "expand",
];

/// Two definitions of one name, of which the later certainly replaces the earlier.
pub struct Redefinition<'s> {
    pub earlier: &'s Definition,
    pub later: &'s Definition,
}

/// Returns the redefinitions in the scope itself, not those inside its classes.
pub fn redefinitions(scope: &Scope) -> Vec<Redefinition<'_>> {
    let mut by_name: BTreeMap<&str, Vec<&Definition>> = BTreeMap::new();
    for definition in &scope.definitions {
        let namesakes = by_name.entry(&definition.name).or_default();
        namesakes.push(definition);
    }

    let mut redefinitions = Vec::new();
    for namesakes in by_name.values() {
        for (index, &earlier) in namesakes.iter().enumerate() {
            let replacement = namesakes[index + 1..]
                .iter()
                .find(|later| always_follows(later, earlier));
            if let Some(&later) = replacement
                && !stays_in_use(scope, earlier, later)
            {
                redefinitions.push(Redefinition { earlier, later });
            }
        }
    }
    redefinitions
}

/// Whether `later` is executed whenever `earlier` is, unlike the two branches of an `if`.
fn always_follows(later: &Definition, earlier: &Definition) -> bool {
    earlier
        .enclosing_blocks
        .starts_with(&later.enclosing_blocks)
}

/// Whether the earlier definition lives on under another name or as a base class, or the two
/// belong together, as the getter and setter of a property do.
fn stays_in_use(scope: &Scope, earlier: &Definition, later: &Definition) -> bool {
    let lines_between = earlier.location.line + 1..=later.location.line;
    let is_mentioned = scope
        .mentions
        .get(&earlier.name)
        .is_some_and(|lines| lines.iter().any(|line| lines_between.contains(line)));
    let is_base_class = scope
        .definitions
        .iter()
        .filter(|definition| lines_between.contains(&definition.location.line))
        .filter_map(|definition| definition.class.as_ref())
        .any(|class| class.bases.contains(&earlier.name));
    is_mentioned || is_base_class || may_share_its_name(earlier)
}

fn may_share_its_name(definition: &Definition) -> bool {
    definition.decorators.iter().any(|decorator| {
        let last_part = decorator.rsplit('.').next().unwrap_or(decorator);
        DECORATORS_THAT_SHARE_A_NAME.contains(&last_part)
    })
}
