"""Shortens the start and the exit of the thousands of Python processes that scratch projects run.

ci/setup-speedups installs this module in .venv. Python imports it at start-up if SCRATCH_BYTECODE is set, which the
`project` fixture does. The tests of the pytest worker itself turn it off with `Project.disable_speedups`.
"""

import _imp
import atexit
import gc
import marshal
import os
import sys
from importlib.machinery import SourceFileLoader

CACHE_FOLDER = os.environ["SCRATCH_BYTECODE"]
# Each run unpacks these packages into a new folder, so Python's own cache, which goes by path, never has them.
EMBEDDED_PACKAGES = ("ci_run_pytest", "ci_run_script")
# A pytest worker imports this module after pytest, and before any code of the project.
FIRST_WORKER_MODULE = "ci_run_pytest.worker.startup"

compile_source = SourceFileLoader.source_to_code


def compile_or_reuse(loader, source, path, *args, **options):
    """Takes the bytecode of an embedded module from the cache, if it was compiled from exactly this source."""
    if not loader.name.startswith(EMBEDDED_PACKAGES):
        return compile_source(loader, source, path, *args, **options)
    if loader.name == FIRST_WORKER_MODULE:
        # pytest's own objects are no garbage, so later collections need not walk them.
        gc.freeze()
    cache_file = f"{CACHE_FOLDER}/{loader.name}.{sys.flags.optimize}"
    cached_source, code = read_cache(cache_file)
    if cached_source == source:
        # The workers recognise their own frames by file name. Python corrects a moved .pyc file with the same call.
        _imp._fix_co_filename(code, path)
    else:
        code = compile_source(loader, source, path, *args, **options)
        write_cache(cache_file, source, code)
    return code


def read_cache(file):
    try:
        with open(file, "rb") as stream:
            return marshal.loads(stream.read())
    except OSError:
        return None, None


def write_cache(file, source, code):
    """Replaces the file atomically, because other processes read it meanwhile."""
    # At the top of the file, this import would slow down every process that needs no cache.
    from contextlib import suppress

    draft = f"{file}.{os.urandom(8).hex()}"
    # Some tests run as another user, or with a limit on the size of files.
    with suppress(OSError):
        os.makedirs(CACHE_FOLDER, exist_ok=True)
        with open(draft, "wb") as stream:
            marshal.dump((source, code), stream)
        os.replace(draft, file)


def skip_last_garbage_collections():
    """At its exit, Python would walk all of pytest's objects several times, only to free memory."""
    if "ci_run_pytest" in sys.modules:
        gc.freeze()


SourceFileLoader.source_to_code = compile_or_reuse
atexit.register(skip_last_garbage_collections)
