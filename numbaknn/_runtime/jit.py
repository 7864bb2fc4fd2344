"""The ways in which this package's functions are compiled, all of them lazily.

`inline`           A small helper, folded into its compiled callers.
`kernel`           Compiled once, cached, and called through a symbol. Numba would otherwise copy
                   it into every caller and optimise it again. It cannot allocate.
`entry_kernel`     A kernel that Python calls too.
`parallel_kernel`  A kernel with a `prange`.
`driver`           Planning and allocation. From Python it runs as plain Python, so only the kernels
                   that it reaches are compiled and Ctrl-C gets through. From `@njit` the same
                   source is compiled.
`formula`          Arithmetic that Python runs and kernels inline. A `remembered_formula` keeps
                   Python's last answers.
`entry_driver`     A driver that is compiled for Python too.
`twin`             The compiled counterpart of a function that only Python can run.
"""

import functools
import importlib
import pickle
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

from numba.core import types
from numba.extending import models, overload, register_model

from numbaknn._runtime import cache, compat, unwinding  # noqa: F401  (It registers itself.)
from numbaknn._runtime.compat import imputils, require_on_load
from numbaknn._runtime.compiling import compiling
from numbaknn._runtime.cpu import TARGET_ATTRIBUTES

Function = TypeVar("Function", bound=Callable[..., Any])

# All explicit, since a callee inherits whatever it leaves unset from its first caller.
_OPTIONS = {
    "nopython": True,
    "fastmath": False,
    "error_model": "numpy",
    "forceinline": False,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "_nrt": False,
}
TWIN_OPTIONS = {"fastmath": False, "error_model": "numpy", "_nrt": True}

KERNELS: dict[str, "Kernel"] = {}


class _KernelType(types.Dispatcher):
    """Numba's own type holds the function's address as a value, which could not be cached."""


register_model(_KernelType)(models.OpaqueModel)
imputils.lower_constant(_KernelType)(lambda context, *_: context.get_dummy_value())


# Kernels' loops are vectorised by hand, and most run for a few turns. `optsize` keeps LLVM from
# unrolling them, whose set-up took longer than the loop itself, and far longer to compile.
_COMPILER = compat.compiler_with(["optsize", *TARGET_ATTRIBUTES])


class _Dispatcher(compat.CPUDispatcher):
    def __init__(self, function: Any, **options: Any) -> None:
        super().__init__(function, targetoptions=_OPTIONS | options, pipeline_class=_COMPILER)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        self.targetctx.refresh()  # The caller's compilation may be what imported this package.
        # Numba would compile a separate copy for each constant that is passed.
        arguments = [types.unliteral(argument) for argument in arguments]
        keywords = {name: types.unliteral(value) for name, value in dict(keywords).items()}
        return super().get_call_template(arguments, keywords)

    def emit_call(self, description: Any, context: Any, builder: Any, *call: Any) -> Any:
        result = imputils.user_function(description, ())(context, builder, *call)
        if self.targetoptions["_nrt"]:
            return result
        # This function counts no references, so a caller that does would free its result twice.
        return imputils.impl_ret_borrowed(context, builder, call[0].return_type, result)


class _NotForPython(_Dispatcher):
    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        """Numba would jump to a wrapper that has not been compiled."""
        raise TypeError(f"Python cannot call {self.__name__}; make it a formula or an entry_kernel")


class _Inline(_NotForPython):
    """A function that is folded into its callers, and has no machine code of its own."""

    def __init__(self, function: Any) -> None:
        super().__init__(function, forceinline=True)

    def add_overload(self, compiled: Any) -> None:
        def lower_call(context: Any, *call: Any) -> Any:
            context.add_linking_libs([compiled.library])
            return self.emit_call(compiled.fndesc, context, *call)

        arguments = compiled.signature.args
        self.overloads[arguments] = compiled
        compat.lower_calls_with(lower_call, self.get_overload(arguments), arguments)

    def get_overload(self, signature: Any) -> Any:
        return self, tuple(signature)


class Kernel(_Dispatcher):
    """A function that is cached on disk, and that compiled callers reach through a symbol."""

    def __init__(self, function: Any, **options: Any) -> None:
        super().__init__(function, **options)
        self.name = f"{function.__module__}.{function.__qualname__}"
        self.name += ".parallel" if options.get("parallel") else ""
        if "<" in self.name:  # A lambda, or a closure that would load its sibling's code.
            raise TypeError(f"{self.name} is cached by name, so give it a __qualname__ of its own")
        compat.set_cache(self, cache.KernelCache(self.name))
        self._links: dict[tuple[Any, ...], Link] = {}
        KERNELS[self.name] = self

    @property
    def _numba_type_(self) -> Any:
        return _KernelType(self)

    @compiling()
    def compile(self, signature: Any) -> Any:
        return super().compile(signature)

    @compiling()
    def link(self, arguments: tuple[Any, ...]) -> "Link":
        """Compile or load one specialisation, and publish its symbol."""
        if arguments not in self._links:
            self.compile(arguments)
            self._links[arguments] = Link(self, arguments)
        return self._links[arguments]

    def get_overload(self, signature: Any) -> Any:
        arguments = tuple(signature)
        if not cache.is_cacheable(arguments):
            return super().get_overload(signature)
        return self.link(arguments)


class _InnerKernel(Kernel, _NotForPython):
    """A kernel that only compiled code calls."""


class Link:
    """One specialisation of a kernel. A cached caller stores it, and so loads the kernel first."""

    def __init__(self, kernel: Kernel, arguments: tuple[Any, ...]) -> None:
        self._kernel, self._arguments = kernel, arguments
        symbol = f"{kernel.name}.{cache.digest(*map(str, arguments))}"
        self.address, self._description = compat.publish(kernel.overloads[arguments], symbol)
        self.return_type = self._description.restype
        compat.lower_calls_with(self._lower_call, self, arguments)

    def declare(self, context: Any, builder: Any) -> Any:
        """The kernel as an LLVM function of the module that is being built."""
        require_on_load(context, self)
        return context.declare_function(builder.module, self._description)

    def _lower_call(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        self.declare(context, builder)
        return self._kernel.emit_call(self._description, context, builder, signature, values)

    def __call__(self) -> None:
        """Numba calls this when it loads a caller. Unpickling has done the work by then."""

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_link, (cache.fingerprint(), identify(self._kernel, self._arguments))


def identify(kernel: Kernel, arguments: tuple[Any, ...]) -> bytes:
    """Name one specialisation of a kernel for another process."""
    return compat.dumps((kernel.py_func.__module__, kernel.name, arguments))


def restore_link(fingerprint: str, identity: bytes) -> Link:
    """Load a kernel for a cached caller. Users' caches name this function, so it must not move."""
    if fingerprint != cache.fingerprint():
        # Numba takes this error for a cache miss, and compiles the caller again.
        raise FileNotFoundError("compiled against another build of numbaknn")
    module, name, arguments = pickle.loads(identity)
    importlib.import_module(module)
    return KERNELS[name].link(arguments)


def inline(function: Function) -> Function:
    """Compile a helper into its callers."""
    return cast(Function, _Inline(function))


def kernel(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, _InnerKernel(function))


def entry_kernel(function: Function) -> Function:
    """Compile a function that Python calls too. It releases the GIL."""
    return cast(Function, Kernel(function, no_cpython_wrapper=False, nogil=True))


def parallel_kernel(function: Function) -> Function:
    """Compile a function's `prange` for the thread pool. Call it only inside the launch gate."""
    return cast(Function, _InnerKernel(function, parallel=True, _nrt=True))


def formula(function: Function) -> Function:
    """Like `driver`, for a few lines of arithmetic that kernels use too. It cannot allocate."""
    return _compiled_as(function, _Inline(function))


def remembered_formula(function: Function) -> Function:
    """A formula of integers that is slow in Python, such as the size of an arena."""
    return _compiled_as(cast(Function, functools.lru_cache(function)), _Inline(function))


def driver(function: Function) -> Function:
    """Run as Python when Python calls it, and compiled when `@njit` code does.

    Refuse with `raise InputError(template, *values)`. `unwinding` then frees the arguments and
    carries the error out of a user's `prange`, so a public function needs nothing more.
    """
    return _compiled_as(function, _InnerKernel(without_keyword_only(function), _nrt=True))


def twin(function: Callable[..., Any]) -> Callable[[Function], Function]:
    """Register a function of argument types that returns the compiled form of `function`."""
    return cast(Any, overload(function, jit_options=TWIN_OPTIONS, strict=False))


def entry_driver(function: Function) -> Function:
    """Compile a driver for Python too, where planning in Python would take longer than the work."""
    return cast(Function, Kernel(function, no_cpython_wrapper=False, nogil=True, _nrt=True))


def _compiled_as(function: Function, dispatcher: _Dispatcher) -> Function:
    vars(function)["_numba_type_"] = types.Dispatcher(dispatcher)
    vars(function)["_dispatcher"] = dispatcher  # The type holds only a weak reference.
    return function


def without_keyword_only(function: Any) -> Any:
    """A copy whose keyword-only parameters are ordinary ones, which is all that Numba takes."""
    code = function.__code__
    code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    plain = FunctionType(code, function.__globals__, None, defaults, function.__closure__)
    functools.update_wrapper(plain, function, updated=())
    del vars(plain)["__wrapped__"]
    return plain
