"""The process that represents the whole session to plugins, and runs no test. `plugin.py` assembles it."""
