//! Finds a project on disk and reads its files.
