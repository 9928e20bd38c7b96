"""Finds which Rust files import which, from their tokens, so that paths inside macros and functions count too."""

import re

COMMENT_OR_LITERAL = re.compile(
    r"""
      //[^\n]*
    | /\*.*?\*/
    | \bb?r(\#*)".*?"\1
    | "(?:\\.|[^"\\])*"
    | '(?:\\.[^']*|[^'\\])'
    """,
    re.S | re.X,
)
TOKEN = re.compile(r"\w+|::|\S")


def module_of(file):
    """The module path of a file under `src/`, such as ("host", "gpu") for host/gpu/mod.rs."""
    parts = file.with_suffix("").parts
    return parts[:-1] if parts[-1] in ("mod", "lib") else parts


def imported_files(sources):
    """For each file of `sources`, which maps a path under `src/` to its text, the other files that it names."""
    file_of_module = {module_of(file): file for file in sources}
    imports = {}
    for file, text in sources.items():
        module = module_of(file)
        imports[file] = set()
        for path in named_paths(text, module):
            if (*module, path[0]) in file_of_module:
                path = ("crate", *module, *path)
            if path[0] == "crate":
                imports[file].add(innermost_file(path[1:], file_of_module))
        imports[file] -= {file, None}
    return imports


def innermost_file(path, file_of_module):
    for length in range(len(path), -1, -1):
        if path[:length] in file_of_module:
            return file_of_module[path[:length]]
    return None


def named_paths(text, module):
    """Every path that the code names, as a tuple. Those inside this crate start with "crate" or with a child module."""
    tokens = TOKEN.findall(COMMENT_OR_LITERAL.sub(" ", text))
    imported_names = {}
    # The inline `mod NAME {` blocks that are open, with None for every other open brace.
    open_blocks = []
    paths = []
    position = 0
    while position < len(tokens):
        here = (*module, *filter(None, open_blocks))
        following = tokens[position + 1 : position + 2]
        if tokens[position] == "use" and following != ["<"]:
            end = tokens.index(";", position)
            for path, name in use_tree(tokens[position + 1 : end]):
                path = resolve(path, here, imported_names)
                imported_names[name] = path
                paths.append(path)
            position = end
        elif tokens[position].isidentifier() and following == ["::"]:
            path = [tokens[position]]
            while tokens[position + 1] == "::" and tokens[position + 2].isidentifier():
                position += 2
                path.append(tokens[position])
            paths.append(resolve(tuple(path), here, imported_names))
        elif tokens[position] == "{":
            is_module = tokens[position - 2] == "mod"
            open_blocks.append(tokens[position - 1] if is_module else None)
        elif tokens[position] == "}":
            open_blocks.pop()
        position += 1
    return paths


def use_tree(tokens):
    """The (path, local name) of each leaf of a `use` statement."""
    leaves = []
    prefixes = [()]
    path = ()
    alias = None
    for previous, token in zip(["", *tokens], [*tokens, ","]):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = ()
        elif token in (",", "}"):
            if path:
                whole = prefixes[-1] + path
                local_name = whole[-2] if whole[-1] == "self" else whole[-1]
                if whole[-1] in ("self", "*"):
                    whole = whole[:-1]
                leaves.append((whole, alias or local_name))
            path = ()
            alias = None
            if token == "}":
                prefixes.pop()
        elif previous == "as":
            alias = token
        elif token not in ("::", "as"):
            path += (token,)
    return leaves


def resolve(path, module, imported_names):
    """Spells out a leading `self`, `super` or imported name."""
    if path[0] in ("self", "super"):
        while path and path[0] in ("self", "super"):
            if path[0] == "super":
                module = module[:-1]
            path = path[1:]
        return ("crate", *module, *path)
    if path[0] in imported_names:
        return (*imported_names[path[0]], *path[1:])
    return path
