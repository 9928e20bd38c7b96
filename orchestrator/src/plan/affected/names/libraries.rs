//! What is known of Python's own modules and of common libraries. Whatever is missing here is
//! taken to have effects, so the lists can only be too short, which runs more tests.

/// Modules of the standard library whose import changes nothing else.
const PLAIN_MODULES: &str = "\
    __future__ abc argparse array ast asyncio base64 bisect builtins collections concurrent \
    contextlib contextvars copy csv ctypes dataclasses datetime decimal difflib enum errno fnmatch \
    fractions functools gc glob gzip hashlib heapq html http importlib inspect io ipaddress \
    itertools json logging math multiprocessing numbers operator os pathlib pickle platform pprint \
    queue random re secrets shlex shutil signal socket statistics string struct subprocess sys \
    tarfile tempfile textwrap threading time traceback types typing typing_extensions unicodedata \
    unittest urllib uuid warnings weakref zipfile zlib";

/// Calling or subclassing these, or anything in them, only gives a value.
const PLAIN_CALLABLES: &str = "\
    abc attr attrs collections contextlib contextvars copy dataclasses datetime decimal enum \
    fractions functools hypothesis importlib.metadata importlib.util.find_spec itertools json \
    logging.getLogger math msgspec numpy operator os.environ.get os.getenv os.path packaging \
    parameterized pathlib pydantic pytest.approx pytest.mark pytest.param re string struct textwrap \
    threading torch.device torch.enable_grad torch.inference_mode torch.nn torch.no_grad \
    torch.tensor triton types typing typing_extensions unittest weakref";

/// Methods of strings and containers that only read.
const READING_METHODS: &str =
    "copy format get items join keys lower replace split strip upper values";

const BUILTINS_WITH_EFFECTS: &str =
    "__import__ delattr eval exec exit filter input map next open print quit setattr";

pub fn is_plain_module(name: &str) -> bool {
    is_listed(PLAIN_MODULES, name)
}

pub fn is_plain_callable(name: &str) -> bool {
    is_listed(PLAIN_CALLABLES, name)
}

/// Whether a call of this may give an object in which one test leaves something for the next.
pub fn makes_changing_object(name: &str) -> bool {
    !is_plain_callable(name)
        && !name.to_lowercase().contains("logger")
        && !name.starts_with("pytest.")
}

pub fn is_reading_method(name: &str) -> bool {
    is_listed(READING_METHODS, name)
}

pub fn is_plain_builtin(name: &str) -> bool {
    !is_listed(BUILTINS_WITH_EFFECTS, name)
}

/// Whether pytest looks for this name in a test file or a `conftest.py`.
pub fn is_read_by_pytest(name: &str) -> bool {
    let name = name.to_lowercase();
    let starts = [
        "pytest",
        "setup",
        "teardown",
        "collect_ignore",
        "load_tests",
        "__test__",
    ];
    starts.iter().any(|start| name.starts_with(start))
}

/// Whether the name is in the list, or inside something that is.
fn is_listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| {
        let rest = name.strip_prefix(listed);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    })
}
