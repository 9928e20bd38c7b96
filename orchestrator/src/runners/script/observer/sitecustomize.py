"""Python imports this module at start-up. It loads the `sitecustomize` that it shadows, then starts the observer."""

import importlib
import os
import sys

import ci_run_script

# With this folder and this module out of the way, the same import finds the user's or the installation's module.
sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
_this_module = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
except ModuleNotFoundError as error:
    if error.name != __name__:
        raise
finally:
    # Python's import system expects to find a module of this name once this file has run.
    sys.modules.setdefault(__name__, _this_module)
    ci_run_script.observe()
