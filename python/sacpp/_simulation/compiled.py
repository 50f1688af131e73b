"""Fields and samplers that are C functions, from `numba.cfunc` or `ctypes`."""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sacpp import _core
from sacpp._common.options import whole
from sacpp._common.public import public

_POINTERS = (ctypes.POINTER(ctypes.c_double), ctypes.c_void_p)
_WIDE = (ctypes.c_uint64, ctypes.c_int64)


def is_compiled(function: Any) -> bool:
    return isinstance(getattr(function, "ctypes", function), ctypes._CFuncPtr)  # type: ignore[attr-defined]


def _signature(function: Any) -> tuple[int, Any, list[Any]]:
    pointer = getattr(function, "ctypes", function)
    address = ctypes.cast(pointer, ctypes.c_void_p).value
    if not address:
        raise ValueError("a compiled function must not be a null pointer")
    return address, pointer.restype, list(pointer.argtypes or ())


def compiled_field(function: Any, has_w: bool) -> _core.Callbacks:
    address, result, arguments = _signature(function)
    scalars = result is ctypes.c_double and set(arguments) == {ctypes.c_double}
    pointers = result is ctypes.c_int and all(argument in _POINTERS for argument in arguments)
    extra = len(arguments) - (2 if scalars else 3)
    if not (scalars or pointers) or not 0 <= extra <= has_w:
        w = ", w" if has_w else ""
        raise TypeError(
            f"a compiled field must be double f(theta, x{w}) on doubles, or int f(theta, x{w}, h) "
            "on pointers to doubles, returning 0 on failure"
        )
    return _core.Callbacks.compiled(address, scalars, extra == 1)


class _Hook:
    """A link in the chain behind `sys.unraisablehook`, for the run on one thread."""

    lock = threading.Lock()

    def __init__(self, callbacks: _core.Callbacks) -> None:
        self.callbacks, self.thread = callbacks, threading.get_ident()
        self.outer: Any = sys.unraisablehook

    def __call__(self, event: Any) -> None:
        own = threading.get_ident() == self.thread
        if not (own and self.callbacks.fail(event.exc_value or event.exc_type())):
            self.outer(event)

    def unlink(self) -> None:
        """Runs on several threads may end in any order."""
        if sys.unraisablehook is self:
            sys.unraisablehook = self.outer
        inner: Any = sys.unraisablehook
        while isinstance(inner, _Hook):
            if inner.outer is self:
                inner.outer = self.outer
            inner = inner.outer


@contextmanager
def hidden_errors(callbacks: _core.Callbacks) -> Iterator[None]:
    """Ends a run when one of its compiled functions raises.

    An exception cannot pass through C. ctypes, numba and Cython give it to `sys.unraisablehook`,
    and return a value that means nothing.
    """
    with _Hook.lock:
        hook = sys.unraisablehook = _Hook(callbacks)
    try:
        yield
    finally:
        with _Hook.lock:
            hook.unlink()


@public
@dataclass(frozen=True)
class CompiledSampler:
    """A C function that writes n draws of `width` numbers each, and returns 0 on failure.

    For scalar draws, pass the function itself as `sample`.

    Parameters
    ----------
    function : numba.cfunc or ctypes function
        ``int f(uint64 seed, int64 n, double* x)`` for `find_root`. For a learner, it takes
        ``double* w`` before x.
    width : int, default 1
        The numbers in one draw.
    """

    function: Any
    width: int = 1

    def _attach(self, callbacks: _core.Callbacks, has_w: bool) -> None:
        address, result, arguments = (
            _signature(self.function) if is_compiled(self.function) else (0, None, [])
        )
        allowed = [_WIDE, _WIDE, *[_POINTERS] * (1 + has_w)]
        fits = len(arguments) == len(allowed) and all(map(tuple.__contains__, allowed, arguments))
        if result is not ctypes.c_int or not fits:
            w = "double* w, " if has_w else ""
            raise TypeError(f"a compiled sampler must be int f(uint64 seed, int64 n, {w}double* x)")
        if whole(self.width, "width", 1) > 2**16:
            raise ValueError(f"width can be at most {2**16}, got {self.width}")
        callbacks.use_compiled_sampler(address, int(self.width), has_w)
