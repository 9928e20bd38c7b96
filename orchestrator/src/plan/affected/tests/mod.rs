mod python_edits;
mod selection;
mod support;
