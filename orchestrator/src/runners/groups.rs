//! The groups that a test's id puts it in: the names that cover it, and the set-up that it shares.

/// The file of a pytest id, or the binary id of a nextest id (`BINARY-ID mod::test`).
pub fn file(id: &str) -> &str {
    let head = id.split_once("::").map_or(id, |(head, _)| head);
    // A file has an extension. Cargo allows no dot in a package's name, nor Rust in a module's.
    if head.contains('.') {
        return head;
    }
    id.split_once(' ')
        .map(|(binary, _)| binary)
        .filter(|binary| !binary.contains('['))
        .unwrap_or(head)
}

/// `file::Class`, with the outermost class where they nest.
pub fn class(id: &str) -> Option<&str> {
    let file = file(id);
    let (name, _) = function(id)[file.len()..]
        .strip_prefix("::")?
        .split_once("::")?;
    Some(&id[..file.len() + "::".len() + name.len()])
}

/// The id without its parameters, which may hold anything.
pub fn function(id: &str) -> &str {
    let start = file(id).len();
    id[start..]
        .find('[')
        .map_or(id, |bracket| &id[..start + bracket])
}

/// The id that the runner gave a test. Where it gave several tests one id, the later ones are `ID[#2]`, `ID[#3]`...
pub fn without_copy_number(id: &str) -> &str {
    match id.strip_suffix(']').and_then(|rest| rest.rsplit_once("[#")) {
        Some((original, number)) if number.parse::<u32>().is_ok_and(|number| number >= 2) => {
            original
        }
        _ => id,
    }
}

/// Whether a name stands for a test, or for a name that holds tests. Entries, waivers and flags all go by this rule.
///
/// The name is one of [`names_of`], or a folder. "" and "." cover everything.
pub fn covers(name: &str, id: &str) -> bool {
    if matches!(name, "" | ".") {
        return true;
    }
    let Some(rest) = id.strip_prefix(name) else {
        return false;
    };
    let is_folder = rest.starts_with('/') && !name.contains("::");
    is_folder || names_of(id).any(|own| own.len() == name.len())
}

/// The names that cover a test, narrowest first: its id, its function, each class or Rust module around it, and its
/// file or Rust binary.
pub fn names_of(id: &str) -> impl Iterator<Item = &str> {
    let original = without_copy_number(id);
    // A binary's id may hold `::`, and a path may hold `[`. Neither divides it.
    let start = file(original).len();
    let mut ends = vec![start];
    let mut open_brackets = 0_usize;
    for (at, byte) in original.bytes().enumerate().skip(start) {
        let starts_parameters = byte == b'[' && !original[..at].ends_with(']');
        if open_brackets == 0 && (starts_parameters || original.as_bytes()[at..].starts_with(b"::"))
        {
            ends.push(at);
        }
        match byte {
            b'[' => open_brackets += 1,
            b']' => open_brackets = open_brackets.saturating_sub(1),
            _ => {}
        }
    }
    ends.extend([original.len(), id.len()]);
    ends.dedup();
    ends.into_iter().rev().map(|end| &id[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_has_names_from_narrow_to_wide() {
        let cases: [&[&str]; 9] = [
            &[
                "d/a.py::K::L::t[x::y]",
                "d/a.py::K::L::t",
                "d/a.py::K::L",
                "d/a.py::K",
                "d/a.py",
            ],
            &["a.py::t[x][#2]", "a.py::t[x]", "a.py::t", "a.py"],
            &["a.py::t[#12]", "a.py::t", "a.py"],
            &["a.py::t[x][y]", "a.py::t", "a.py"],
            &[
                "a.py::K[1]::t[é]",
                "a.py::K[1]::t",
                "a.py::K[1]",
                "a.py::K",
                "a.py",
            ],
            &["my dir/[id]/a.py"],
            &[
                "engine cache::tests::evicts",
                "engine cache::tests",
                "engine cache",
                "engine",
            ],
            &["engine::perf speed", "engine::perf"],
            &["engine::own a name with spaces", "engine::own"],
        ];
        for names in cases {
            assert_eq!(Vec::from_iter(names_of(names[0])), names);
        }
    }

    #[test]
    fn a_name_covers_only_what_it_holds() {
        for (name, id, expected) in [
            (".", "engine unit", true),
            ("d", "d/a.py::t", true),
            ("my dir", "my dir/sub", true),
            ("d", "dd/a.py::t", false),
            ("a.py::t", "a.py::t2", false),
            ("a.py::t[x", "a.py::t[x/y]", false),
            ("a.py::t[#2]", "a.py::t", false),
            ("engine", "engine unit", true),
            ("engine", "engine::perf speed", false),
            ("engine::bin", "engine::bin/serve reads", false),
        ] {
            assert_eq!(covers(name, id), expected, "{name} and {id}");
        }
    }

    #[test]
    fn only_a_copy_number_is_taken_off() {
        assert_eq!(without_copy_number("a.py::t[x][#2]"), "a.py::t[x]");
        for id in [
            "a.py::t[#1]",
            "a.py::t[#]",
            "a.py::t[#fff]",
            "a.py::t[2]",
            "a.py::t[#2]x",
        ] {
            assert_eq!(without_copy_number(id), id);
        }
    }

    #[test]
    fn ids_are_taken_apart() {
        for (id, its_file, its_class) in [
            ("a.py::test", "a.py", None),
            ("d/a.py::K::test[1]", "d/a.py", Some("d/a.py::K")),
            ("a.py::Outer::Inner::test", "a.py", Some("a.py::Outer")),
            ("a.py::test[x::y] z::]]", "a.py", None),
            ("a.py::K::test[x::[y]", "a.py", Some("a.py::K")),
            (
                "my dir/[id]/a b.py::K::test[c d]",
                "my dir/[id]/a b.py",
                Some("my dir/[id]/a b.py::K"),
            ),
            ("Makefile::check[a b]", "Makefile", None),
            ("script.py", "script.py", None),
            ("engine top_level", "engine", None),
            ("engine cache::tests::evicts", "engine", None),
            (
                "engine::bin/serve http::reads::a.txt",
                "engine::bin/serve",
                None,
            ),
            ("", "", None),
        ] {
            assert_eq!((file(id), class(id)), (its_file, its_class), "{id}");
        }
    }
}
