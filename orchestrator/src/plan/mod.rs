//! Which part runs which test, and in what order. No files, clock or processes.
