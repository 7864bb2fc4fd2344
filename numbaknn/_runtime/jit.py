"""The ways in which this package's functions are compiled, all of them lazily.

`inline`           A small helper, folded into its compiled callers.
`kernel`           Compiled once, cached, and called through a symbol. Numba would otherwise copy
                   it into every caller and optimise it again. It cannot allocate.
`entry_kernel`     A kernel that Python calls too.
`parallel_kernel`  A kernel with a `prange`.
`driver`           Planning and allocation. From Python it runs as plain Python, so only the kernels
                   that it reaches are compiled and Ctrl-C gets through. From `@njit` the same
                   source is compiled.
`formula`          Arithmetic that Python runs and kernels inline.
`twin`             The compiled counterpart of a function that only Python can run.
"""

import copy
import functools
import importlib
import pickle
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

from llvmlite import binding
from numba.core import imputils, serialize, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import models, overload, register_model

from numbaknn._runtime import cache
from numbaknn._runtime.compiling import interrupts_held
from numbaknn._runtime.pipeline import CompactCompiler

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


class _Dispatcher(CPUDispatcher):
    def __init__(self, function: Any, **options: Any) -> None:
        super().__init__(function, targetoptions=_OPTIONS | options, pipeline_class=CompactCompiler)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # Numba would compile a separate copy for each constant that is passed.
        arguments = [types.unliteral(argument) for argument in arguments]
        keywords = {name: types.unliteral(value) for name, value in dict(keywords).items()}
        return super().get_call_template(arguments, keywords)


class Kernel(_Dispatcher):
    """A function that is cached on disk, and that compiled callers reach through a symbol."""

    def __init__(self, function: Any, **options: Any) -> None:
        super().__init__(function, **options)
        self.name = f"{function.__module__}.{function.__qualname__}"
        self.name += ".parallel" if options.get("parallel") else ""
        self._cache = cache.KernelCache(self.name)
        self._links: dict[tuple[Any, ...], Link] = {}
        KERNELS[self.name] = self

    @property
    def _numba_type_(self) -> Any:
        return _KernelType(self)

    @global_compiler_lock
    @interrupts_held()
    def compile(self, signature: Any) -> Any:
        return super().compile(signature)

    @global_compiler_lock
    @interrupts_held()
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


class Link:
    """One specialisation of a kernel. A cached caller stores it, and so loads the kernel first."""

    def __init__(self, kernel: Kernel, arguments: tuple[Any, ...]) -> None:
        compiled = kernel.overloads[arguments]
        self._identity = kernel.py_func.__module__, kernel.name, arguments
        self.address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        self._description = copy.copy(compiled.fndesc)
        self._description.mangled_name = f"{kernel.name}.{cache.digest(*map(str, arguments))}"
        binding.add_symbol(self._description.mangled_name, self.address)
        kernel.targetctx._defns[self].append(self._lower_call, arguments)

    def declare(self, context: Any, builder: Any) -> Any:
        """The kernel as an LLVM function of the module that is being built."""
        require_on_load(context, self)
        return context.declare_function(builder.module, self._description)

    def _lower_call(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        self.declare(context, builder)
        return imputils.user_function(self._description, ())(context, builder, signature, values)

    def __call__(self) -> None:
        """Numba calls this when it loads a caller. Unpickling has done the work by then."""

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_link, (cache.fingerprint(), serialize.dumps(self._identity))


def restore_link(fingerprint: str, identity: bytes) -> Link:
    """Load a kernel for a cached caller. Users' caches name this function, so it must not move."""
    if fingerprint != cache.fingerprint():
        # Numba takes this error for a cache miss, and compiles the caller again.
        raise FileNotFoundError("compiled against another build of numbaknn")
    module, name, arguments = pickle.loads(identity)
    importlib.import_module(module)
    return KERNELS[name].link(arguments)


def require_on_load(context: Any, action: Callable[[], None]) -> None:
    """Have `action` run before the function now being compiled is loaded from any cache."""
    context.active_code_library._reload_init.add(action)


def inline(function: Function) -> Function:
    """Compile a helper into its callers."""
    return cast(Function, _Dispatcher(function, forceinline=True))


def kernel(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, Kernel(function))


def entry_kernel(function: Function) -> Function:
    """Compile a function that Python calls too. It releases the GIL."""
    return cast(Function, Kernel(function, no_cpython_wrapper=False, nogil=True))


def parallel_kernel(function: Function) -> Function:
    """Compile a function's `prange` for the thread pool. Call it only inside the launch gate."""
    return cast(Function, Kernel(function, parallel=True, _nrt=True))


def formula(function: Function) -> Function:
    """Like `driver`, for a few lines of arithmetic that kernels use too.

    It counts no references, so it must not return an array that owns its memory.
    """
    return _compiled_as(function, _Dispatcher(function, forceinline=True))


def driver(function: Function) -> Function:
    """Run as Python when Python calls it, and compiled when `@njit` code does."""
    return _compiled_as(function, Kernel(without_keyword_only(function), _nrt=True))


def twin(function: Callable[..., Any]) -> Callable[[Function], Function]:
    """Register a function of argument types that returns the compiled form of `function`."""
    return cast(Any, overload(function, jit_options=TWIN_OPTIONS, strict=False))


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
