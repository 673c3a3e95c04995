"""Makes the module paths of old releases importable, as `pickle` needs them to be."""

import functools
import sys
from importlib.machinery import PathFinder
from types import ModuleType

from stream_elm.formats.old_pickles.stand_ins import OLD_MODULES, stand_in

_PACKAGE = "stream_elm"


def install() -> None:
    """Put a module of stand-ins at each old path where there is no real module.

    They go straight into `sys.modules`. An import hook would not do: Python asks no hook for
    `stream_elm.model.trainer` once it has seen that `stream_elm.model` is not a package.
    """
    packages = {name.rpartition(".")[0] for name in OLD_MODULES}
    for name in OLD_MODULES | packages:
        if name not in sys.modules and not _is_real(name):
            sys.modules[name] = _module_of_stand_ins(name)


def _is_real(name: str) -> bool:
    """Whether `stream_elm` has a module of this full name. Nothing is imported to find out."""
    folders = list(sys.modules[_PACKAGE].__path__)
    for part in name.split(".")[1:]:
        spec = PathFinder.find_spec(part, folders)
        # A folder with no `__init__.py` has no origin. An upgrade can leave one with old bytecode.
        if spec is None or spec.origin is None:
            return False
        folders = spec.submodule_search_locations or []
    return True


def _module_of_stand_ins(name: str) -> ModuleType:
    """Each class is made when a pickle first asks for it."""
    module = ModuleType(name, "Stand-ins for the classes that old pickles name.")
    vars(module)["__getattr__"] = functools.partial(stand_in, name)
    return module
