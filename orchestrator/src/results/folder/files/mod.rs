//! Reads and checks the JSON files in a folder of results, which may come from another machine.
