"""The one policy for compiling loops.

A kernel is a plain function on arrays. Loading Numba takes most of a second, so a process that does
little work runs its kernels uncompiled, and any other compiles them: lazily, free of the GIL, and
cached. The cache watches only a kernel's own file, so keep its helpers and constants there.
"""

import atexit
import functools
import os
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

# In inner-loop steps of about a microsecond: past this, loading Numba would have been quicker.
_STEPS_VARIABLE = "TALLYBAYES_UNCOMPILED_STEPS"
_steps_left = int(os.environ.get(_STEPS_VARIABLE, 300_000))
_MOST_STEPS_MEANWHILE = 200_000  # a longer call waits for the compiler
_STEPS_BEFORE_BACKGROUND = 30_000  # a few predictions: a script that makes only those never loads Numba
_CACHE_FAULTS = (OSError, EOFError, pickle.UnpicklingError)  # which no kernel raises itself
_unregistered: list[Callable[..., object]] = []
_lock = threading.Lock()
_announce: Callable[[], None] | None = None
_background: _BackgroundCompiler | None = None


def always_compile() -> None:
    """Compile from now on. For processes that will live long enough to gain by it."""
    global _steps_left
    _steps_left = -1


def compile_in_background() -> None:
    """From now on, run short calls uncompiled while another thread compiles them. For processes that answer requests.

    The two forms of a kernel may differ in the last digit, so this does nothing once Numba is loaded.
    """
    global _steps_left, _background
    if _background is None and not _load_numba.cache_info().currsize and _STEPS_VARIABLE not in os.environ:
        _steps_left = _STEPS_BEFORE_BACKGROUND
        _background = _BackgroundCompiler()


def wait_for_compiler() -> None:
    """Return once nothing is being compiled in the background."""
    if _background is not None:
        _background.wait()


def announce_compiling(callback: Callable[[], None]) -> None:
    """Call `callback` once, if a kernel is about to be compiled and not merely read from the cache."""
    global _announce
    _announce = callback


def helper[Function: Callable[..., object]](function: Function) -> Function:
    """Let kernels call `function`, which stays plain Python for everyone else."""
    _unregistered.append(function)
    return function


def prefetch(array: object, index: int) -> None:
    """In a compiled kernel, start bringing `array[index]` into the processor's cache. Any index is safe."""


class Kernel:
    """A loop called as `kernel(steps, *arguments)`, where `steps` is roughly how much it has to do."""

    def __init__(self, function: Callable[..., object], fastmath: set[str] | bool = False) -> None:
        self._function = function
        self._options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
        self._dispatcher: Any = None
        self._is_ready = False

    def __call__(self, steps: int, *arguments: object) -> Any:
        global _steps_left
        if not self._is_ready:
            _steps_left -= steps + 1
            if _steps_left >= 0:
                return self._run_uncompiled(arguments)
            if _background is not None and steps < _MOST_STEPS_MEANWHILE:
                _background.request(self, arguments)
                return self._run_uncompiled(arguments)
            self.compile(arguments)
        try:
            return self._dispatcher(*arguments)
        except _CACHE_FAULTS:  # met in compiling for other types
            self.compile(arguments)
            return self._dispatcher(*arguments)

    def compile(self, arguments: tuple[object, ...]) -> None:
        """Compile for the types of these arguments, or read that from the cache, without running anything."""
        with _lock:
            numba = _load_numba()
            while _unregistered:
                numba.extending.register_jitable(error_model="numpy")(_unregistered.pop())
            types = tuple(map(numba.typeof, arguments))
            try:
                dispatcher = self._dispatcher or numba.njit(self._function, cache=True, **self._options)
                with suppress(*_CACHE_FAULTS):
                    dispatcher.compile(types)
                if types not in dispatcher.signatures:
                    dispatcher.recompile()  # empties a damaged cache
                    dispatcher.compile(types)
            except (RuntimeError, *_CACHE_FAULTS):  # no folder is writable, or the disk is full
                dispatcher = numba.njit(self._function, **self._options)
                dispatcher.compile(types)
            self._dispatcher = dispatcher
            self._is_ready = True

    def _run_uncompiled(self, arguments: tuple[object, ...]) -> object:
        import numpy as np  # here, so that `mail filter` can start even if NumPy is broken

        with np.errstate(all="ignore"):  # hashes wrap round, as they do when compiled
            return self._function(*arguments)


class _BackgroundCompiler:
    """A thread that lives only while kernels wait for it."""

    def __init__(self) -> None:
        self._waiting: dict[Kernel, tuple[object, ...]] = {}
        self._thread: threading.Thread | None = None
        self._turn = threading.Lock()
        # Neither a fork nor the interpreter's exit is safe in the middle of compiling.
        atexit.register(self._stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._stop)

    def request(self, kernel: Kernel, arguments: tuple[object, ...]) -> None:
        with self._turn:
            self._waiting.setdefault(kernel, arguments)
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="tallybayes compiler", daemon=True)
                self._thread.start()

    def wait(self) -> None:
        if thread := self._thread:
            thread.join()

    def _stop(self) -> None:
        with self._turn:
            self._waiting.clear()
        self.wait()

    def _work(self) -> None:
        while True:
            with self._turn:
                if not self._waiting:
                    self._thread = None
                    return
                kernel, arguments = self._waiting.popitem()
            kernel.compile(arguments)


kernel = Kernel


def summing_kernel(function: Callable[..., object]) -> Kernel:
    """A kernel whose sums may be reordered, and so vectorised. NaN and infinity keep their meaning."""
    return Kernel(function, {"reassoc", "contract"})


@functools.cache
def _load_numba() -> ModuleType:
    import numba
    from llvmlite import ir
    from numba.core import cgutils, event
    from numba.core.base import BaseContext
    from numba.core.typing import Signature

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
    def type_prefetch(_: Any) -> Callable[..., object]:
        return lambda array, index: numba.void

    @numba.extending.lower_builtin(prefetch, numba.types.Array, numba.types.Integer)
    def lower_prefetch(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]
    ) -> None:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        index = context.cast(builder, arguments[1], signature.args[1], numba.intp)
        offset = builder.mul(index, builder.extract_value(array.strides, 0))
        given = [cgutils.pointer_add(builder, array.data, offset, cgutils.voidptr_t)]
        given += map(cgutils.int32_t, (0, 3, 1))  # to read, to keep, and data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind), given)

    event.register("numba:compile", Announcer())
    return numba
