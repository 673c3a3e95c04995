"""A numba pipeline whose kernels borrow their arguments' arrays.

Numba gives each array that comes from Python a reference count of its own, on the heap. With the
thirty arrays of a model, that costs as much as predicting a row. The caller holds them for the
whole call, so a kernel that returns no array can do without.
"""

from typing import Any

from numba.core import compiler, compiler_machinery, lowering, typed_passes, types

_register: Any = compiler_machinery.register_pass


class _Lower(lowering.Lower):
    """Generates a kernel's code, and leaves reference counts out of its entry from Python."""

    context: Any

    def create_cpython_wrapper(self, release_gil: bool = False) -> None:
        usual_context = self.context
        if not _holds_array(self.fndesc.restype):
            self.context = usual_context.subtarget(enable_nrt=False)
        super().create_cpython_wrapper(release_gil)  # type: ignore[no-untyped-call]
        self.context = usual_context


def _holds_array(result: Any) -> bool:
    """Return whether a kernel's result, a numba type, is more than numbers, booleans and None."""
    parts: Any = result if isinstance(result, types.BaseTuple) else [result]
    plain = types.Number | types.Boolean | types.NoneType
    return not all(isinstance(part, plain) for part in parts)


@_register(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "borrowing_lowering"
    lowering_class = _Lower


class Borrowing(compiler.Compiler):
    """Numba's usual passes, with ours in place of the one that generates code."""

    def define_pipelines(self) -> Any:
        (manager,) = super().define_pipelines()  # type: ignore[no-untyped-call]
        manager.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, title)
            for step, title in manager.passes
        ]
        return [manager]
