"""Ways for a change to reach a test, and changes that reach none. Each is a small folder of files.

`LIB` in a text or a file's name stands for a module name of the case's own, so that all cases fit into one project.
The test file gets `import LIB` at its top. In a breaking case, `test_it` passes before the change and fails after it.
"""

import subprocess
import textwrap
from dataclasses import dataclass, field

ONE = "def f():\n    return 1\n"
TWO = "def f():\n    return 2\n"


@dataclass
class Case:
    tests: str
    # The text of LIB.py, and what to replace in it.
    library: str = ONE
    edit: tuple[str, str] | None = ("return 1", "return 2")
    # Further files, and those that change. A function writes its file itself, and None removes one.
    files: dict = field(default_factory=dict)
    changed_files: dict = field(default_factory=dict)


def data_case(tests, before, after):
    return Case(tests, edit=None, files=before, changed_files=after)


def child(arguments, options=""):
    return f"""
import os, subprocess, sys
def test_it():
    folder = os.path.dirname(__file__)
    assert subprocess.check_output([sys.executable, {arguments}], cwd=folder, {options}).strip() == b"1"
"""


def after_filler(filler, check):
    return f"def test_fills(): {filler}\ndef test_it(): assert {check} == 1\n"


def native_library(value):
    def build(path):
        source = f"int f() {{ return {value}; }}"
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source, text=True, check=True)

    return build


CALL = "def test_it(): assert LIB.f() == 1\n"
READ_X = "def test_it(): assert LIB.X == 1\n"
EDIT_X = ("X = 1", "X = 2")
HERE = "import os, pathlib\nHERE = pathlib.Path(__file__).parent\n"
REGISTRY = "TABLE = {}\ndef register(function):\n    TABLE[function.__name__] = function\n    return function\n"
ADD_REGISTERED = ("# more", "@register\ndef g(): pass")

NAMES = {
    "function": Case(CALL),
    "constant": Case(READ_X, "X = 1\n", EDIT_X),
    "constant_behind_constant": Case("def test_it(): assert LIB.Y == 2\n", "X = 1\nY = X + 1\n", EDIT_X),
    "constant_in_function": Case(CALL, "X = 1\ndef f(): return X\n", EDIT_X),
    "constant_in_default": Case(CALL, "X = 1\ndef f(x=X): return x\n", EDIT_X),
    "constant_in_f_string": Case(CALL, "X = 1\ndef f(): return int(f'{X}')\n", EDIT_X),
    "constant_in_lambda": Case(CALL, "X = 1\nf = lambda: X\n", EDIT_X),
    "constant_in_condition": Case(
        CALL, "X = 1\nif X == 1:\n    def f(): return 1\nelse:\n    def f(): return 2\n", EDIT_X
    ),
    "constant_in_pattern": Case(
        "def test_it():\n    match 1:\n        case LIB.X: return\n    assert False\n", "X = 1\n", EDIT_X
    ),
    "constant_in_parameters": Case(
        "import pytest\n@pytest.mark.parametrize('x', [LIB.X], ids=['x'])\ndef test_it(x): assert x == 1\n",
        "X = 1\n",
        EDIT_X,
    ),
    "renamed_import": Case("from LIB import X as Y\ndef test_it(): assert Y == 1\n", "X = 1\n", EDIT_X),
    "local_import": Case("def test_it():\n    from LIB import X\n    assert X == 1\n", "X = 1\n", EDIT_X),
    "star_import": Case("from LIB import *\ndef test_it(): assert X == 1\n", "X = 1\n", EDIT_X),
    "new_name_hides_builtin": Case(CALL, "def f(): return len('a')\n# more\n", ("# more", "def len(x): return 2")),
    "name_leaves_all": Case(
        "from LIB import *\ndef test_it(): assert X\n", "__all__ = ['X', 'Y']\nX = Y = 1\n", ("'X', ", "")
    ),
    "reexport": Case(
        READ_X,
        "from LIB_package import X\n",
        None,
        {"LIB_package/__init__.py": "from .inner import *\n", "LIB_package/inner.py": "X = 1\n"},
        {"LIB_package/inner.py": "X = 2\n"},
    ),
    "other_import": Case(CALL, "from math import floor as cut\ndef f(): return cut(1.5)\n", ("floor", "ceil")),
    "removed_function": Case("def test_it(): assert hasattr(LIB, 'f')\n", ONE, ("def f", "def g")),
    "signature": Case(
        "import pytest\ndef test_it():\n    with pytest.raises(TypeError): LIB.f(1)\n", ONE, ("f()", "f(x)")
    ),
    "becomes_generator": Case("def test_it(): assert LIB.f().send\n", "def f():\n    yield 1\n", ("yield", "return")),
    "moved_statement": Case(
        "def test_it(): assert LIB.Y == 1\n", "X = 1\nY = X\nX = 2\n", ("Y = X\nX = 2", "X = 2\nY = X")
    ),
    "indentation": Case(
        CALL, "def f():\n    x = 1\n    if not x:\n        x = 3\n        x = 2\n    return x\n", ("    x = 2", "x = 2")
    ),
    "failed_try": Case(
        READ_X, "try:\n    import json\n    X = 1\nexcept ImportError:\n    X = 2\n", ("json", "json.absent")
    ),
    "docstring": Case("def test_it(): assert LIB.f.__doc__ == 'a'\n", "def f():\n    'a'\n", ("'a'", "'b'")),
    "module_getattr": Case(
        "def test_it(): assert not hasattr(LIB, 'Z')\n", "# more\n", ("# more", "def __getattr__(name): return 1")
    ),
}

CLASSES = {
    "class_attribute": Case("def test_it(): assert LIB.K().X == 1\n", "class K:\n    X = 1\n", EDIT_X),
    "inherited_attribute": Case(
        "def test_it(): assert LIB.B.X == 1\n", "class A:\n    X = 1\nclass B(A): pass\n", EDIT_X
    ),
    "new_override": Case(
        "def test_it(): assert LIB.B().f() == 1\n",
        "class A:\n    def f(self): return 1\nclass B(A):\n    pass\n",
        ("pass", "def f(self): return 2"),
    ),
    "new_operator": Case(
        "def test_it(): assert LIB.OBJECT\n",
        "class K:\n    pass\nOBJECT = K()\n",
        ("pass", "def __len__(self): return 0"),
    ),
    "dataclass_field": Case(
        "def test_it(): assert LIB.K().X == 1\n",
        "import dataclasses\n@dataclasses.dataclass\nclass K:\n    X: int = 1\n",
        ("= 1", "= 2"),
    ),
    "enum_member": Case(
        "def test_it(): assert len(LIB.K) == 1\n",
        "import enum\nclass K(enum.Enum):\n    A = 1\n    # more\n",
        ("# more", "B = 2"),
    ),
    "new_subclass": Case(
        "def test_it(): assert not LIB.A.__subclasses__()\n", "class A: pass\n# more\n", ("# more", "class B(A): pass")
    ),
    "inherited_test": Case(
        "class TestCase(LIB.Base):\n    X = 1\n",
        "class Base:\n    def test_it(self): assert self.X == 1\n",
        None,
        changed_files={"test_LIB.py": "import LIB\nclass TestCase(LIB.Base):\n    X = 2\n"},
    ),
}

COMPUTED = {
    "getattr": Case("def test_it(): assert getattr(LIB, 'x'.upper()) == 1\n", "X = 1\n", EDIT_X),
    "globals": Case(CALL, "X = 1\ndef f(): return globals()['x'.upper()]\n", EDIT_X),
    "eval": Case("def test_it(): assert eval('LIB.' + 'X') == 1\n", "X = 1\n", EDIT_X),
    "import_module": Case(
        "import importlib\ndef test_it(): assert importlib.import_module('LIB'[:]).X == 1\n", "X = 1\n", EDIT_X
    ),
    "sys_modules": Case("import sys\ndef test_it(): assert sys.modules['LIB'[:]].X == 1\n", "X = 1\n", EDIT_X),
    "dir": Case("def test_it(): assert 'g' not in dir(LIB)\n", "# more\n", ("# more", "def g(): pass")),
    "pickled_class": Case(
        "import pickle\ndef test_it(): assert pickle.loads(b'cLIB\\nK\\n.').X == 1\n", "class K:\n    X = 1\n", EDIT_X
    ),
    "source_as_text": Case(
        "import inspect\n" + after_filler("inspect.getsource(LIB.f)", "inspect.getsource(LIB.f).count('1')")
    ),
    "bytecode": Case("def test_it(): assert 1 in LIB.f.__code__.co_consts\n"),
    "run_path": Case("import runpy\ndef test_it(): assert runpy.run_path(LIB.__file__)['X'] == 1\n", "X = 1\n", EDIT_X),
}

AT_IMPORT = {
    "function_run_at_import": Case(READ_X, ONE + "X = f()\n"),
    "constant_read_at_import": Case(
        "def test_it(): assert LIB.Y == 1\n",
        "X = 1\ndef f(a):\n    if a:\n        return X\n    elif (\n        X == 1\n    ):\n        return 1\n"
        "Y = f(0)\n",
        ("X = 1", "X = 2"),
    ),
    "effect": Case("def test_it(): assert LIB.L == [1]\n", "L = []\nL.append(1)\n", ("(1)", "(2)")),
    "decorator_registers": Case("def test_it(): assert not LIB.TABLE\n", REGISTRY + "# more\n", ADD_REGISTERED),
    "decorator_registers_again": Case(
        "def test_it(): assert len(LIB.TABLE) == 1\n", REGISTRY + "@register\ndef f(): pass\n# more\n", ADD_REGISTERED
    ),
    "singledispatch": Case(
        "def test_it(): assert LIB.f(0) == 1\n",
        "import functools\n@functools.singledispatch\ndef f(x): return 1\n# more\n",
        ("# more", "@f.register(int)\ndef _(x): return 2"),
    ),
    "subclass_registers": Case(
        "def test_it(): assert not LIB.ALL\n",
        "ALL = []\nclass A:\n    def __init_subclass__(cls): ALL.append(cls)\n# more\n",
        ("# more", "class B(A): pass"),
    ),
    "new_import_registers": Case(
        "def test_it(): assert not LIB.TABLE\n",
        REGISTRY + "# more\n",
        ("# more", "import LIB_plugin"),
        {"LIB_plugin.py": "import LIB\n@LIB.register\ndef g(): pass\n"},
    ),
    "registered_by_another_test_file": Case(
        "def test_it(): assert len(LIB.TABLE) == 1\n",
        REGISTRY,
        None,
        {
            "test_LIB_first.py": "import LIB_plugin\ndef test_other(): pass\n",
            "LIB_plugin.py": "import LIB\n@LIB.register\ndef g(): pass\n",
        },
        {"LIB_plugin.py": "import LIB\ndef g(): pass\n"},
    ),
    "file_read_at_import": Case(
        READ_X, HERE + "X = int((HERE / 'x.txt').read_text())\n", None, {"x.txt": "1"}, {"x.txt": "2"}
    ),
    "optional_module_appears": Case(
        READ_X,
        "try:\n    from LIB_fast import X\nexcept ImportError:\n    X = 1\n",
        None,
        {},
        {"LIB_fast.py": "X = 2\n"},
    ),
    "module_hides_installed_one": data_case(
        "def test_it():\n    import colorsys\n    assert colorsys.ONE_THIRD\n", {}, {"colorsys.py": ""}
    ),
    "imported_name_is_gone": Case(
        "def test_it():\n    import LIB_user\n", "X = 1\n", ("X", "Y"), {"LIB_user.py": "from LIB import X\n"}
    ),
}

LEFT_BEHIND = {
    "cache": Case(
        after_filler("LIB.g()", "LIB.g()"), "import functools\n" + ONE + "@functools.cache\ndef g(): return f()\n"
    ),
    "cache_by_call": Case(after_filler("LIB.g()", "LIB.g()"), "import functools\n" + ONE + "g = functools.cache(f)\n"),
    "lazy_global": Case(
        after_filler("LIB.g()", "LIB.g()"),
        ONE + "V = None\ndef g():\n    global V\n    if V is None: V = f()\n    return V\n",
    ),
    "table": Case(after_filler("LIB.T['k'] = LIB.f()", "LIB.T.get('k', 1)"), ONE + "T = {}\n"),
    "table_behind_function": Case(
        after_filler("LIB.table()['k'] = LIB.f()", "LIB.table().get('k', 1)"), ONE + "T = {}\ndef table(): return T\n"
    ),
    "closure": Case(
        after_filler("LIB.f()", "LIB.f()"),
        "def keep(function):\n    kept = []\n    def wrapper():\n        if not kept: kept.append(function())\n"
        "        return kept[0]\n    return wrapper\n@keep\n" + ONE,
    ),
    "default_argument": Case(
        after_filler("LIB.g()", "LIB.g()"),
        ONE + "def g(kept=[]):\n    if not kept: kept.append(f())\n    return kept[0]\n",
    ),
    "class_variable": Case(
        after_filler("LIB.K.get()", "LIB.K.get()"),
        ONE + "class K:\n    kept = None\n    @classmethod\n    def get(cls):\n"
        "        if cls.kept is None: cls.kept = f()\n        return cls.kept\n",
    ),
    "property_of_singleton": Case(
        after_filler("LIB.OBJECT.value", "LIB.OBJECT.value"),
        "import functools\n"
        + ONE
        + "class K:\n    @functools.cached_property\n    def value(self): return f()\nOBJECT = K()\n",
    ),
    "variable": Case("import os\n" + after_filler("os.environ['LIB'] = str(LIB.f())", "int(os.getenv('LIB', 1))")),
    "file": Case(
        "import os, pathlib\nFILE = pathlib.Path(os.environ['TMPDIR'], 'LIB')\n"
        + after_filler("FILE.write_text(str(LIB.f()))", "int(FILE.read_text())")
    ),
    "wider_fixture": Case(
        "import pytest\n@pytest.fixture(scope='session')\ndef value(): return LIB.f()\n"
        "def test_fills(value): pass\ndef test_it(value): assert value == 1\n"
    ),
    "changed_fixture": Case(
        "import pytest\n@pytest.fixture(scope='module')\ndef table(): return {}\n"
        "def test_fills(table): table['k'] = LIB.f()\ndef test_it(table): assert table.get('k', 1) == 1\n"
    ),
    "setup_class": Case(
        "class TestCase:\n    @classmethod\n    def setup_class(cls): cls.value = LIB.f()\n"
        "    def test_fills(self): pass\n    def test_it(self): assert self.value == 1\n"
    ),
    "loaded_library": data_case(
        HERE + "import ctypes\n" + after_filler("ctypes.CDLL(HERE / 'LIB_n.so')", "ctypes.CDLL(HERE / 'LIB_n.so').f()"),
        {"LIB_n.so": native_library(1)},
        {"LIB_n.so": native_library(2)},
    ),
}

PRINT_F = "'-c', 'import LIB; print(LIB.f())'"
PROCESSES = {
    "child": Case(child(PRINT_F)),
    "child_reads_constant": Case(child("'-c', 'import LIB; print(LIB.X)'"), "X = 1\n", EDIT_X),
    "child_without_variables": Case(child(PRINT_F, "env={'PYTHONDONTWRITEBYTECODE': '1'}")),
    "child_without_site": Case(child("'-S', " + PRINT_F)),
    "child_script": Case(child("'LIB.py'"), "X = 1\nif __name__ == '__main__':\n    print(X)\n", EDIT_X),
    "child_is_killed": Case(
        "import subprocess, sys, os\ndef test_it():\n"
        "    code = 'import LIB, os; print(LIB.f(), flush=True); os.kill(os.getpid(), 9)'\n"
        "    done = subprocess.run([sys.executable, '-c', code], cwd=os.path.dirname(__file__), capture_output=True)\n"
        "    assert done.stdout == b'1\\n'\n"
    ),
    "child_runs_new_test": Case(
        "import subprocess, sys, os\ndef test_it():\n"
        "    command = [sys.executable, '-m', 'unittest', 'LIB_tests']\n"
        "    subprocess.run(command, cwd=os.path.dirname(__file__), check=True)\n",
        edit=None,
        files={"LIB_tests.py": "import unittest\nclass TestA(unittest.TestCase):\n    def test_a(self): pass\n"},
        changed_files={
            "LIB_tests.py": "import unittest\nclass TestA(unittest.TestCase):\n    def test_a(self): pass\n"
            "    def test_b(self): 1 / 0\n"
        },
    ),
    "fork": Case(
        "import os\ndef test_it():\n    pid = os.fork()\n    if not pid: os._exit(LIB.f())\n"
        "    assert os.waitpid(pid, 0)[1] == 256\n"
    ),
    "thread": Case(
        "import _thread, queue\ndef test_it():\n    results = queue.Queue()\n"
        "    _thread.start_new_thread(lambda: results.put(LIB.f()), ())\n    assert results.get() == 1\n"
    ),
    "pool_of_earlier_test": Case(
        "import multiprocessing\nPOOLS = []\n"
        "def test_fills():\n    POOLS.append(multiprocessing.get_context('spawn').Pool(1))\n    POOLS[0].apply(LIB.f)\n"
        "def test_it():\n    with POOLS[0] as pool: assert pool.apply(LIB.f) == 1\n"
    ),
}

FILES = {
    "data": data_case(HERE + "def test_it(): assert (HERE / 'x').read_text() == '1'\n", {"x": "1"}, {"x": "2"}),
    "size": data_case(HERE + "def test_it(): assert os.path.getsize(HERE / 'x') == 1\n", {"x": "1"}, {"x": "22"}),
    "removed": data_case(HERE + "def test_it(): assert (HERE / 'x').exists()\n", {"x": ""}, {"x": None}),
    "absent": data_case(HERE + "def test_it(): assert not (HERE / 'x').exists()\n", {}, {"x": ""}),
    "glob": data_case(
        HERE + "def test_it(): assert len(list(HERE.glob('*/*.json'))) == 1\n", {"a/1.json": ""}, {"a/2.json": ""}
    ),
    "link": data_case(
        HERE + "def test_it(): assert (HERE / 'link').read_text() == '1'\n",
        {"a": "1", "b": "2", "link": lambda path: path.symlink_to("a")},
        {"link": lambda path: (path.unlink(), path.symlink_to("b"))},
    ),
    "mode": data_case(
        HERE + "def test_it(): assert not os.access(HERE / 'x', os.X_OK)\n",
        {"x": ""},
        {"x": lambda path: path.chmod(0o755)},
    ),
    "shell_script": data_case(
        HERE + "def test_it(): assert os.system(f'cd {HERE} && sh x.sh') == 0\n",
        {"x.sh": ". ./y.sh", "y.sh": "true"},
        {"y.sh": "false"},
    ),
    "outside_the_project": data_case(
        HERE + "def test_it(): assert (HERE / '../../../LIB.txt').read_text() == '1'\n",
        {"../../../LIB.txt": "1"},
        {"../../../LIB.txt": "2"},
    ),
    "new_mark": Case(
        "def test_it(): pass\n",
        edit=None,
        changed_files={
            "test_LIB.py": "import LIB, pytest\npytestmark = pytest.mark.xfail(strict=True)\ndef test_it(): pass\n"
        },
    ),
    "new_setup": Case(
        "def test_it(): pass\n",
        edit=None,
        changed_files={"test_LIB.py": "import LIB\ndef setup_function(): 1 / 0\ndef test_it(): pass\n"},
    ),
}

LAZY_OBJECT = (
    "class K:\n    kept = None\n    def get(self):\n        self.kept = self.kept or f()\n        return self.kept\n"
)
FILL = "L = []\ndef add(x): L.append(x)\n"
READ_L = "def test_it(): assert LIB.L[0] == 1\n"

ROUNDABOUT = {
    "link_made_by_test": data_case(
        HERE + "def test_it(tmp_path):\n    (tmp_path / 'l').symlink_to(HERE)\n"
        "    assert (tmp_path / 'l/x').read_text() == '1'\n",
        {"x": "1"},
        {"x": "2"},
    ),
    "file_becomes_folder": data_case(
        HERE + "def test_it(): assert all(entry.is_file() for entry in os.scandir(HERE / 'a'))\n",
        {"a/x": ""},
        {"a/x": lambda path: (path.unlink(), path.mkdir())},
    ),
    "annotation": Case(
        "import typing\ndef test_it(): assert typing.get_type_hints(LIB.f) == {'x': list[int]}\n",
        "Id = int\ndef f(x: list['Id']): pass\n",
        ("= int", "= str"),
    ),
    "table_passed_on": Case(
        after_filler("LIB.g()", "LIB.g()"),
        ONE + "T = {}\ndef keep(table, make):\n    if not table: table[0] = make()\n    return table[0]\n"
        "def g(): return keep(T, f)\n",
    ),
    "object_in_table": Case(
        after_filler("LIB.T[0].get()", "LIB.T[0].get()"), ONE + LAZY_OBJECT + "T = {}\nT[0] = K()\n"
    ),
    "object_of_inner_class": Case(
        after_filler("LIB.Outer().get()", "LIB.Outer().get()"),
        ONE
        + "class Outer:\n"
        + textwrap.indent(LAZY_OBJECT + "shared = K()\ndef get(self): return self.shared.get()\n", "    "),
    ),
    "object_of_library": Case(
        after_filler(
            "LIB.DB.execute(f'pragma user_version = {LIB.f()}')", "LIB.DB.execute('pragma user_version').fetchone()[0]"
        ),
        ONE + "import sqlite3\nDB = sqlite3.connect(':memory:')\n",
    ),
    "decorator_with_table": Case(
        "def test_it(): assert len(LIB.T) == 1\n",
        "T = {}\ndef into(table): return lambda function: table.setdefault(function.__name__, function)\n"
        "@into(T)\ndef f(): pass\n# more\n",
        ("# more", "@into(T)\ndef g(): pass"),
    ),
    "call_in_class": Case(READ_L, FILL + "class K:\n    x = add(1)\n", ("add(1)", "add(2)")),
    "call_through_map": Case(READ_L, FILL + "_ = list(map(add, [1]))\n", ("[1]", "[2]")),
    "order_of_imports": Case(
        READ_L,
        FILL + "import LIB_b\nimport LIB_a\n",
        ("LIB_b\nimport LIB_a", "LIB_a\nimport LIB_b"),
        {"LIB_a.py": "import LIB\nLIB.add(2)\n", "LIB_b.py": "import LIB\nLIB.add(1)\n"},
    ),
    "package_as_value": data_case(
        "import LIB_package.inner\ndef test_it(): assert (lambda package: package.inner.X)(LIB_package) == 1\n",
        {"LIB_package/__init__.py": "", "LIB_package/inner.py": "X = 1\n"},
        {"LIB_package/inner.py": "X = 2\n"},
    ),
    "earlier_test_now_writes": Case(
        "def test_fills(): pass\ndef test_it(): assert not LIB.L\n",
        FILL,
        None,
        changed_files={"test_LIB.py": "import LIB\ndef test_fills(): LIB.add(1)\ndef test_it(): assert not LIB.L\n"},
    ),
}

BREAKING = ROUNDABOUT | NAMES | CLASSES | COMPUTED | AT_IMPORT | LEFT_BEHIND | PROCESSES | FILES

THREE_CALLS = "".join(f"def test_{number}(): assert LIB.f() == 1\n" for number in range(3))
OTHERS = (
    "import os\n"
    + ONE
    + "def g(a):\n    'Says a.'\n    return 4\nLIMIT = 3\nclass K:\n    def h(self): return 5\n# more\n"
)

HARMLESS = {
    name: Case(THREE_CALLS, OTHERS, edit)
    for name, edit in {
        "other_function": ("return 4", "return 6"),
        "other_signature": ("g(a)", "g(a, b=2)"),
        "other_constant": ("LIMIT = 3", "LIMIT = 9"),
        "other_class": ("def h(self)", "def i(self)"),
        "docstring": ("Says a", "Says b"),
        "comment": ("import os", "# Shifts every line.\n\nimport os"),
        "line_endings": ("\n", "\r\n"),
        "new_function": ("# more", "def new(): return LIMIT"),
        "new_class": ("# more", "class New(K): pass"),
        "new_import": ("# more", "from typing import Any"),
        "removed_import": ("import os\n", ""),
    }.items()
} | {
    "new_registered_function": Case(THREE_CALLS, REGISTRY + "@register\n" + ONE + "# more\n", ADD_REGISTERED),
    "other_function_of_child": Case(
        "".join(child(PRINT_F).replace("test_it", f"test_{number}") for number in range(3)),
        OTHERS,
        ("return 4", "return 6"),
    ),
    "other_imported_function": Case("from LIB import f, g\n" + THREE_CALLS, OTHERS, ("g(a)", "g(a, b=2)")),
    "helper_in_test_file": Case(
        THREE_CALLS, edit=None, changed_files={"test_LIB.py": "import LIB, json\ndef helper(): pass\n" + THREE_CALLS}
    ),
    "unread_file": data_case(THREE_CALLS, {"a.txt": "1", "b.txt": "1"}, {"a.txt": "2", "b.txt": None, "c.txt": "3"}),
}


def write_cases(project, cases):
    for name, case in cases.items():
        write_files(project, name, {"test_LIB.py": "import LIB\n" + case.tests, "LIB.py": case.library, **case.files})


def change_cases(project, cases):
    for name, case in cases.items():
        write_files(project, name, case.changed_files)
        if case.edit:
            assert case.edit[0] in case.library, name
            write_files(project, name, {"LIB.py": case.library.replace(*case.edit)})


def write_files(project, case_name, files):
    for name, content in files.items():
        path = project.root / "tests" / case_name / name.replace("LIB", f"lib_{case_name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        elif callable(content):
            content(path)
        else:
            path.write_bytes(content.replace("LIB", f"lib_{case_name}").encode())
