//! The keys of a durations file, and how they relate to test ids.
//!
//! A key does not say which runner its test belongs to, so these functions go by its text alone.

/// The test id that a key stands for.
///
/// TensorRT-LLM runs each `unittest/` entry through one wrapper test, and records the time under
/// the wrapper's id, with the entry as its parameter. Any other key is the id itself.
pub fn without_wrapper(key: &str) -> &str {
    key.strip_prefix("test_unittests.py::test_unittests_v2[")
        .and_then(|rest| rest.strip_suffix(']'))
        .unwrap_or(key)
}

/// Every name that a group around this test, such as its file or class, could have: each prefix of
/// the id that ends before a `::` or a space, and the id itself.
pub fn possible_groups(id: &str) -> impl Iterator<Item = &str> {
    id.match_indices("::")
        .chain(id.match_indices(' '))
        .map(|(end, _)| &id[..end])
        .chain([id])
}

/// The file that a pytest node id starts with. pytest-split uses node ids as its keys.
pub fn file_of_node_id(node_id: &str) -> &str {
    node_id.split_once("::").map_or(node_id, |(file, _)| file)
}

pub fn is_server_group(group: &str) -> bool {
    group.starts_with("server:")
}
