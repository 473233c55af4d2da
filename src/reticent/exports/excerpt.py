"""Some of reticent's own source, as one file that runs where reticent is not installed.

An export thus reads a cell by the very rules that `predict` has, and no second set has to be kept in step.
"""

import ast
import copy
import inspect
import re
from collections import defaultdict
from functools import cache
from importlib import import_module
from types import ModuleType


@cache
def excerpt(module: ModuleType, heading: str) -> str:
    """All that the module defines, after whatever that uses of reticent. `heading` is the file's docstring."""
    imports: set[str] = set()
    definitions: list[str] = []
    homes: dict[str, str] = {}

    def include(home: str, name: str) -> None:
        statements, lines = _parsed(home)
        if name not in statements or (home, name) in included:
            return
        included.add((home, name))
        for statement in statements[name]:
            if isinstance(statement, ast.ImportFrom) and str(statement.module).startswith("reticent"):
                include(str(statement.module), name)
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                imports.add(ast.unparse(statement))
            else:
                if not name.startswith("_") and homes.setdefault(name, home) != home:
                    raise NameError(f"{home} and {homes[name]} both define {name}")
                for used in ast.walk(statement):
                    if isinstance(used, ast.Name):
                        include(home, used.id)
                first = min(part.lineno for part in (statement, *getattr(statement, "decorator_list", ())))
                definitions.append(_with_own_names("\n".join(lines[first - 1 : statement.end_lineno]), home))

    included: set[tuple[str, str]] = set()
    for name in _parsed(module.__name__)[0]:
        include(module.__name__, name)
    return "\n\n\n".join([f'"""{heading}"""', "\n".join(sorted(imports)), *dict.fromkeys(definitions)]) + "\n"


@cache
def _parsed(module: str) -> tuple[dict[str, list[ast.stmt]], list[str]]:
    """The statements that give each of a module's names its value, and the module's lines."""
    source, statements = inspect.getsource(import_module(module)), defaultdict[str, list[ast.stmt]](list)
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                alone = copy.copy(statement)
                alone.names = [alias]
                statements[alias.asname or alias.name.partition(".")[0]].append(alone)
        elif isinstance(statement, ast.FunctionDef | ast.ClassDef):
            statements[statement.name].append(statement)
        else:
            for target in getattr(statement, "targets", [getattr(statement, "target", ast.Pass())]):
                for name in (part.id for part in ast.walk(target) if isinstance(part, ast.Name)):
                    statements[name].append(statement)
    return dict(statements), source.split("\n")


def _with_own_names(text: str, module: str) -> str:
    """Two modules may use one private name, so each gets its module's name before it."""
    statements, prefix = _parsed(module)[0], "_" + module.rpartition(".")[2]
    return re.sub(r"(?<![\w.])_\w+", lambda name: prefix * (name[0] in statements) + name[0], text)
