//! What a test's id says about the set-up that it shares.

/// The file of a pytest id, or the binary id of a nextest id (`BINARY-ID mod::test`).
pub fn file(id: &str) -> &str {
    let head = id.split_once("::").map_or(id, |(head, _)| head);
    // A file has an extension. Cargo allows no dot in a package's name, nor Rust in a module's.
    if head.contains('.') {
        return head;
    }
    id.split_once(' ').map(|(binary, _)| binary).filter(|binary| !binary.contains('[')).unwrap_or(head)
}

/// `file::Class`, with the outermost class where they nest.
pub fn class(id: &str) -> Option<&str> {
    let file = file(id);
    let (name, _) = function(id)[file.len()..].strip_prefix("::")?.split_once("::")?;
    Some(&id[..file.len() + "::".len() + name.len()])
}

/// The id without its parameters, which may hold anything.
pub fn function(id: &str) -> &str {
    let start = file(id).len();
    id[start..].find('[').map_or(id, |bracket| &id[..start + bracket])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_taken_apart() {
        for (id, its_file, its_class) in [
            ("a.py::test", "a.py", None),
            ("d/a.py::K::test[1]", "d/a.py", Some("d/a.py::K")),
            ("a.py::Outer::Inner::test", "a.py", Some("a.py::Outer")),
            ("a.py::test[x::y] z::]]", "a.py", None),
            ("a.py::K::test[x::[y]", "a.py", Some("a.py::K")),
            ("my dir/[id]/a b.py::K::test[c d]", "my dir/[id]/a b.py", Some("my dir/[id]/a b.py::K")),
            ("Makefile::check[a b]", "Makefile", None),
            ("script.py", "script.py", None),
            ("engine top_level", "engine", None),
            ("engine cache::tests::evicts", "engine", None),
            ("engine::bin/serve http::reads::a.txt", "engine::bin/serve", None),
            ("", "", None),
        ] {
            assert_eq!((file(id), class(id)), (its_file, its_class), "{id}");
        }
    }
}
