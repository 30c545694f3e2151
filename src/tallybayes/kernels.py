"""The one policy for compiling loops.

A kernel is a plain function on arrays. Loading Numba takes most of a second, so a process that does
little work runs its kernels uncompiled, and any other compiles them: lazily, free of the GIL, and
cached. The cache watches only a kernel's own file, so keep its helpers and constants there.
"""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

# In inner-loop steps of about a microsecond: past this, loading Numba would have been quicker.
_steps_left = int(os.environ.get("TALLYBAYES_UNCOMPILED_STEPS", 300_000))
_unregistered: list[Callable[..., Any]] = []
_lock = threading.Lock()
_announce: Callable[[], None] | None = None


def always_compile() -> None:
    """Compile from now on. For processes that will live long enough to gain by it."""
    global _steps_left
    _steps_left = -1


def announce_compiling(callback: Callable[[], None]) -> None:
    """Call `callback` once, if a kernel is about to be compiled and not merely read from the cache."""
    global _announce
    _announce = callback


def helper(function: Function) -> Function:
    """Let kernels call `function`, which stays plain Python for everyone else."""
    _unregistered.append(function)
    return function


def prefetch(array: Any, index: int) -> None:
    """In a compiled kernel, start bringing `array[index]` into the processor's cache. Any index is safe."""


class Kernel:
    """A loop called as `kernel(steps, *arguments)`, where `steps` is roughly how much it has to do."""

    def __init__(self, function: Callable[..., Any], fastmath: set[str] | bool = False) -> None:
        self._function = function
        self._fastmath = fastmath
        self._compiled: Callable[..., Any] | None = None

    def __call__(self, steps: int, *arguments: Any) -> Any:
        global _steps_left
        if self._compiled is not None:
            return self._compiled(*arguments)
        _steps_left -= steps + 1
        if _steps_left >= 0:
            import numpy as np  # here, so that `mail filter` can start even if NumPy is broken

            with np.errstate(all="ignore"):  # hashes wrap round, as they do when compiled
                return self._function(*arguments)
        with _lock:
            if self._compiled is None:
                self._compiled = self._compile()
        return self._compiled(*arguments)

    def _compile(self) -> Callable[..., Any]:
        numba = _load_numba()
        while _unregistered:
            numba.extending.register_jitable(error_model="numpy")(_unregistered.pop())
        options = {"nogil": True, "error_model": "numpy", "fastmath": self._fastmath}
        try:
            return numba.njit(self._function, cache=True, **options)
        except RuntimeError:  # no folder is writable
            return numba.njit(self._function, **options)


kernel = Kernel


def summing_kernel(function: Callable[..., Any]) -> Kernel:
    """A kernel whose sums may be reordered, and so vectorised. NaN and infinity keep their meaning."""
    return Kernel(function, {"reassoc", "contract"})


@functools.cache
def _load_numba() -> Any:
    import numba
    from llvmlite import ir
    from numba.core import cgutils, event

    class Announcer(event.Listener):
        def on_start(self, _: object) -> None:
            global _announce
            callback = _announce
            _announce = None
            if callback:
                callback()

        def on_end(self, _: object) -> None:
            pass

    @numba.extending.type_callable(prefetch)
    def type_prefetch(_: object) -> Any:
        return lambda array, index: numba.void

    @numba.extending.lower_builtin(prefetch, numba.types.Array, numba.types.Integer)
    def lower_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        index = context.cast(builder, arguments[1], signature.args[1], numba.intp)
        offset = builder.mul(index, builder.extract_value(array.strides, 0))
        given = [cgutils.pointer_add(builder, array.data, offset, cgutils.voidptr_t)]
        given += map(cgutils.int32_t, (0, 3, 1))  # to read, to keep, and data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind), given)

    event.register("numba:compile", Announcer())
    return numba
