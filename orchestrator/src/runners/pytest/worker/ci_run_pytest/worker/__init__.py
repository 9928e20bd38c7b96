"""A process that collects tests and runs those that ci-run orders. `startup.py` assembles it."""
