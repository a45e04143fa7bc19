"""Reports import cycles in a Rust source tree: import_cycles.py SOURCE_DIRECTORY.

A file depends on the file that defines each item it names, through any number of re-exports.
Declaring a child module or re-exporting its items is not a dependency, and test code is ignored.
Cycles are reported between the files of each top-level module, and between top-level modules.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

type ModulePath = tuple[str, ...]
# For each node, its dependencies, each with the name of one imported item.
type Graph = dict[str, dict[str, str]]

COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | \bb?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.[^']*|[^'\\])'""",
    re.DOTALL | re.VERBOSE,
)
TEST_ATTRIBUTE = re.compile(r"#\[cfg\((?:all\()?test\b[^\]]*\]")
USE_DECLARATION = re.compile(r"\buse\s+([\w:*{][^;]*);")
MOD_DECLARATION = re.compile(r"\bmod\s+(\w+)\s*;")
QUALIFIED_PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")


@dataclass
class Module:
    file: Path
    # The source without comments, literals, tests, and `use` and `mod` declarations.
    body: str
    # The path that each `use` binds to a name.
    imports: dict[str, ModulePath] = field(default_factory=dict)
    glob_imports: list[ModulePath] = field(default_factory=list)


def strip_test_items(source: str) -> str:
    while attribute := TEST_ATTRIBUTE.search(source):
        depth = 0
        end = len(source)
        for token in re.compile(r"[{};]").finditer(source, attribute.end()):
            depth += {"{": 1, "}": -1, ";": 0}[token[0]]
            if depth <= 0:
                # A negative depth means that the attribute was on a field or a variant.
                end = token.end() if depth == 0 else token.start()
                break
        source = source[: attribute.start()] + source[end:]
    return source


def expand_use_tree(tree: str) -> Iterator[tuple[str, ModulePath]]:
    """Yields the name and the path of each import in a tree such as `a::{b, c as d}`."""
    prefixes: list[ModulePath] = [()]
    for text, delimiter in re.findall(r"([^{},]*)([{},]|$)", tree):
        path_text, _, alias = text.strip().partition(" as ")
        path = (*prefixes[-1], *re.findall(r"\w+|\*", path_text))
        if delimiter == "{":
            prefixes.append(path)
        elif path_text:
            path = path[:-1] if path[-1] == "self" else path
            yield alias or path[-1], path
        if delimiter == "}":
            prefixes.pop()


def load_modules(file: Path, path: ModulePath, modules: dict[ModulePath, Module]) -> None:
    """Adds the module in `file` and its descendants to `modules`."""
    source = strip_test_items(COMMENT_OR_LITERAL.sub(" ", file.read_text()))
    module = Module(file, MOD_DECLARATION.sub("", USE_DECLARATION.sub("", source)))
    modules[path] = module
    for tree in USE_DECLARATION.findall(source):
        for name, target in expand_use_tree(tree):
            if name == "*":
                module.glob_imports.append(target[:-1])
            else:
                module.imports[name] = target
    directory = file.parent if file.stem in ("lib", "main", "mod") else file.with_suffix("")
    for name in MOD_DECLARATION.findall(source):
        for child in (directory / f"{name}.rs", directory / name / "mod.rs"):
            if child.exists():
                load_modules(child, (*path, name), modules)


def resolve_path(
    modules: dict[ModulePath, Module], scope: ModulePath, path: ModulePath
) -> ModulePath | None:
    """Returns the module that defines `path` as seen from `scope`, or None for another crate."""
    for index, segment in enumerate(path):
        imported = modules[scope].imports.get(segment)
        if segment == "crate":
            scope = ()
        elif segment == "super":
            scope = scope[:-1]
        elif (*scope, segment) in modules:
            scope = (*scope, segment)
        elif imported and imported[0] != segment:
            return resolve_path(modules, scope, imported + path[index + 1 :])
        elif segment != "self":
            return scope if index > 0 and not imported else None
    return scope


def find_dependencies(
    modules: dict[ModulePath, Module], scope: ModulePath
) -> Iterator[tuple[ModulePath, str]]:
    """Yields each module that `scope` depends on, with the name of the item that it uses."""
    module = modules[scope]
    identifiers = set(re.findall(r"\w+", module.body))
    paths = [tuple(text.split("::")) for text in QUALIFIED_PATH.findall(module.body)]
    paths += module.glob_imports
    for name, path in module.imports.items():
        target = resolve_path(modules, scope, path)
        is_from_child = target is not None and target[: len(scope)] == scope
        if name in identifiers or not is_from_child:
            paths.append(path)
    for path in paths:
        target = resolve_path(modules, scope, path)
        if target is not None and target != scope:
            yield target, path[-1]


def find_cycles(graph: Graph) -> Iterator[str]:
    """Yields a description of each cycle, and removes its edges from `graph`."""
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            edges = list(pairwise(reversed(error.args[1])))
            yield "\n".join(f"  {a} -> {b} ({graph[a][b]})" for a, b in edges)
            for source, target in edges:
                del graph[source][target]
        else:
            return


def check_crate(root_file: Path) -> list[str]:
    modules: dict[ModulePath, Module] = {}
    load_modules(root_file, (), modules)
    file_names = {path: str(m.file.relative_to(root_file.parent)) for path, m in modules.items()}
    file_graph: Graph = defaultdict(dict)
    top_level_graph: Graph = defaultdict(dict)
    for source in modules:
        for target, item in find_dependencies(modules, source):
            if source[:1] == target[:1]:
                file_graph[file_names[source]][file_names[target]] = item
            elif source and target:
                top_level_graph[source[0]][target[0]] = f"{item} in {file_names[source]}"
    return [*find_cycles(top_level_graph), *find_cycles(file_graph)]


def main() -> None:
    source_directory = Path(sys.argv[1])
    cycles = check_crate(source_directory / "lib.rs") + check_crate(source_directory / "main.rs")
    for cycle in cycles:
        print(f"import cycle:\n{cycle}")
    sys.exit(1 if cycles else 0)


if __name__ == "__main__":
    main()
