"""Validates the numpydoc docstring of every public function, class, method and property.

It reads the live objects, because shared keywords are filled in at import. Arguments narrow the
report to names that contain one of them.
"""

import importlib
import inspect
import sys
from collections.abc import Iterator
from functools import cached_property
from types import ModuleType

from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

MODULES = ("treesketch", "treesketch.plot", "treesketch.sklearn")
IGNORED = {
    "GL01",  # The summary follows the opening quotes on their line.
    "SS05",  # It may be a noun phrase.
    *("ES01", "SA01", "EX01"),  # An extended summary, See Also and Examples are optional.
}


def is_ours(thing: object) -> bool:
    name = thing.__name__ if inspect.ismodule(thing) else getattr(thing, "__module__", "")
    return name.partition(".")[0] == "treesketch"


def public_names(module: ModuleType) -> Iterator[tuple[str, object]]:
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    for name in getattr(module, "__all__", own):
        thing, path = getattr(module, name), f"{module.__name__}.{name}"
        if name.startswith("_") or not is_ours(thing):
            continue
        if inspect.ismodule(thing):
            yield from public_names(thing)
        elif inspect.isclass(thing):
            yield path, thing
            yield from ((f"{path}.{name}", member) for name, member in public_members(thing))
        elif inspect.isfunction(thing):
            yield path, thing


def public_members(cls: type) -> Iterator[tuple[str, object]]:
    for name in dir(cls):
        member = inspect.getattr_static(cls, name)
        function = member.fget if isinstance(member, property) else member
        function = member.func if isinstance(member, cached_property) else function
        function = getattr(function, "__func__", function)
        if not name.startswith("_") and inspect.isfunction(function) and is_ours(function):
            yield name, function


def faults(name: str, thing: object) -> list[str]:
    ignored = set(IGNORED)
    if inspect.isclass(thing) and is_result(thing):
        ignored.add("PR01")
    return [f"{code} {text}" for code, text in validate(name)["errors"] if code not in ignored]


def is_result(cls: type) -> bool:
    """Whether the library makes the class for its users, who read Attributes and pass nothing."""
    sections = NumpyDocString(inspect.getdoc(cls) or "")
    return bool(sections["Attributes"]) and not sections["Parameters"]


def main(wanted: list[str]) -> int:
    names = {}  # An inherited method is checked once.
    for module in MODULES:
        for name, thing in public_names(importlib.import_module(module)):
            if not wanted or any(part in name for part in wanted):
                names.setdefault(thing, name)
    found = [f"{name}: {fault}" for thing, name in names.items() for fault in faults(name, thing)]
    print(*found, f"{len(found)} faults in {len(names)} docstrings", sep="\n")
    return int(bool(found) or not names)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
