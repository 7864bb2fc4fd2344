"""Every private interface of Numba that this package uses, and what differs between releases.

Other modules take only `numba`, `numba.extending`, and `types`, `cgutils` and `errors` from
`numba.core`. So a new release of Numba is checked against this file, which holds for 0.61 onwards.
"""

import copy
import functools
import pickle
import sys
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import binding
from numba.core import callconv, imputils, ir, ir_utils, serialize, types
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.caching import IndexDataCacheFile, NullCache
from numba.core.codegen import CodeLibrary, JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.rewrites import Rewrite, register_rewrite
from numba.core.runtime import rtsys
from numba.core.typed_passes import NativeLowering, NopythonRewrites
from numba.core.typing.templates import AttributeTemplate
from numba.misc.appdirs import AppDirs
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype
from numba.parfors.parfor import internal_prange

__all__ = [
    "AttributeTemplate",
    "CPUDispatcher",
    "NullCache",
    "as_dtype",
    "compute_cfg_from_blocks",
    "global_compiler_lock",
    "imputils",
    "internal_prange",
    "ir",
    "ir_utils",
    "populate_array",
]

dumps: Callable[[Any], bytes] = serialize.dumps  # Unlike pickle's, it takes every Numba type.


def compile_target() -> tuple[str, str, str]:
    """The triple, the CPU and the features that Numba compiles for."""
    return cpu_target.target_context.codegen().magic_tuple()


def user_cache_folder() -> str:
    return AppDirs(appname="numba", appauthor=False).user_cache_dir


def openmp_library() -> str:
    """The file of Numba's OpenMP layer, once that has started."""
    return str(sys.modules["numba.np.ufunc.omppool"].__file__)


def refresh_types() -> None:
    """Let a compilation that is under way see what has just been registered."""
    if global_compiler_lock.is_locked():
        cpu_target.typing_context.refresh()


# Compiled functions


def freeze(compiled: Any) -> bytes:
    """A compiled function as bytes."""
    actions = list(_load_actions(compiled.library) | set(compiled.reload_init))
    return dumps(compiled._replace(type_annotation=None, reload_init=actions)._reduce())


def thaw(context: Any, frozen: bytes) -> Any:
    # Numba's own cache first imports all that compiling needs, which takes longer than loading.
    rtsys.initialize(context)
    return CompileResult._rebuild(context, *pickle.loads(frozen))


def publish(compiled: Any, symbol: str) -> tuple[int, Any]:
    """Give a compiled function a symbol. Return its address, and a description for callers."""
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    binding.add_symbol(symbol, address)
    description = copy.copy(compiled.fndesc)
    description.mangled_name = symbol
    return address, description


def set_cache(dispatcher: Any, cache: Any) -> None:
    dispatcher._cache = cache


def lower_calls_with(lower: Callable[..., Any], key: Any, arguments: tuple[Any, ...]) -> None:
    """Say how to emit a call to the specialisation that a dispatcher names by `key`."""
    cpu_target.target_context._defns[key].append(lower, arguments)


def launches_threads(compiled: Any) -> bool:
    """Whether a compiled function, or any that it calls, has a parallel loop."""
    functions = compiled.library._get_module_for_linking().functions
    return any(function.name == "numba_parallel_for" for function in functions)


def callees_of(state: Any, operation: Any) -> Iterator[Any]:
    """The compiled functions that a typed expression or statement may run.

    A builtin or an intrinsic has none.
    """
    signature = state.calltypes.get(operation)
    if signature and getattr(operation, "op", None) == "call":
        for dispatcher in _dispatchers_in(state.typingctx, state.typemap.get(operation.func.name)):
            if isinstance(dispatcher, CPUDispatcher):
                yield from filter(None, [dispatcher.overloads.get(signature.as_function().args)])
    for operand in operation.list_vars():
        for member in _members_run(state.typemap.get(operand.name), operation):
            yield from getattr(member, "overloads", {}).values()


def _members_run(operand: Any, operation: Any) -> Iterator[Any]:
    """Those of a jitclass that run without a call by name: properties and special methods."""
    if isinstance(operand, types.ClassType):
        yield operand.jit_methods.get("__init__")
    elif not isinstance(operand, types.ClassInstanceType):
        return
    elif isinstance(operation, ir.SetAttr) or getattr(operation, "op", None) == "getattr":
        yield from operand.jit_props.get(operation.attr, {}).values()
    else:
        special = (name for name in operand.jit_methods if name[:2] == "__" and name != "__init__")
        yield from map(operand.jit_methods.get, special)


def _dispatchers_in(typing: Any, callee: Any) -> Iterator[Any]:
    """Those behind a function, an overload, or a method of an extension type or a jitclass."""
    if isinstance(callee, types.Dispatcher):
        yield callee.dispatcher
    elif isinstance(callee, types.Function):
        for template in callee.templates:
            if hasattr(template, "_overload_func"):
                yield from (dispatcher for dispatcher, _ in template._impl_cache.values())
    elif isinstance(callee, types.BoundFunction):
        if hasattr(callee.template, "_overload_func"):
            function = typing.resolve_value_type(callee.template._overload_func)
            yield from _dispatchers_in(typing, function)
        elif isinstance(callee.this, types.ClassInstanceType):
            yield from callee.this.jit_methods.values()


def error_slot(context: Any, builder: Any) -> Any:
    """Where the function being built leaves the description of an error, for its caller."""
    return context.call_conv._get_excinfo_argument(builder.function)


def free_error(context: Any, builder: Any, error: Any) -> None:
    """Free the description of an error that will never be raised."""
    fields = builder.load(error)
    count = builder.extract_value(fields, callconv.ALLOC_FLAG_IDX)
    with builder.if_then(builder.icmp_signed(">", count, count.type(0))):
        values = builder.extract_value(fields, callconv.HASH_BUF_IDX)
        context.nrt.free(builder, values)
        context.nrt.free(builder, builder.bitcast(error, values.type))


# What must happen before cached code is loaded


def require_on_load(context: Any, action: Callable[[], None]) -> None:
    """Have `action` run before the function now being compiled is loaded from any cache."""
    vars(context.active_code_library).setdefault("_reload_init", set()).add(action)


def _load_actions(library: Any) -> set[Any]:
    actions: set[Any] = set()
    libraries, waiting = {library}, [library]
    while waiting:
        library = waiting.pop()
        actions.update(getattr(library, "_reload_init", ()))
        waiting += set(library._linking_libraries) - libraries
        libraries.update(waiting)
    return actions


class _LinkedActions:
    """Pickles as the actions of all that a function links, which Numba 0.61 does not gather."""

    def __init__(self, state: Any) -> None:
        self._state = state

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (_run_each, _load_actions(self._state.library))


def _run_each(actions: set[Any]) -> None:
    for action in actions:
        action()


def inherit_load_actions(state: Any, callees: list[Any]) -> None:
    """Numba forgets the actions of a callee that came from its cache."""
    state.reload_init.extend({action for callee in callees for action in callee.reload_init})
    if "_reload_init" not in CodeLibrary.__init__.__code__.co_names:
        state.reload_init.append(_LinkedActions(state))


def forget_signatures_of_other_releases() -> None:
    """Make a cache miss of a user's cache whose signatures name classes that we no longer have.

    The Numba type of an `Index` names every tuple within it, and Numba would raise on reading one.
    """
    load = IndexDataCacheFile._load_index

    def load_or_forget(file: Any) -> Any:
        try:
            return load(file)
        except (AttributeError, ImportError) as error:
            if "'numbaknn." not in str(error):
                raise
            return {}

    IndexDataCacheFile._load_index = load_or_forget


# The compiler


def after_type_inference(edit: Callable[[Any], None]) -> None:
    """Have `edit` see the state of every function that Numba compiles from now on.

    To add blocks it must replace `state.func_ir.blocks`, since Numba is going through the old ones.
    """

    @register_rewrite("after-inference")
    class WholeFunction(Rewrite):
        def __init__(self, state: Any) -> None:
            edit(state)


def index_definitions(function: Any) -> None:
    function._definitions = ir_utils.build_definitions(function.blocks)


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module do this work again."""
        module.data_layout = self._codegen._data_layout


class _InlineLibrary(_KernelLibrary):
    """Code that runs only inside its callers, so that it needs no machine code of its own."""

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


def compiler_with(attributes: list[str]) -> Any:
    """Numba's compiler, less the work that kernels do not need, giving them LLVM `attributes`."""

    class AttributedLower(Lower):
        def post_lower(self) -> None:
            super().post_lower()
            for function in self.module.functions:
                if function is self.function or function.linkage == "internal":
                    set.update(function.attributes, attributes)  # llvmlite knows only a few.

    @register_pass(mutates_CFG=True, analysis_only=False)
    class Lowering(NativeLowering):
        _name = "numbaknn_lowering"
        lowering_class = AttributedLower

        def run_pass(self, state: Any) -> bool:
            library = _InlineLibrary if state.flags.no_compile else _KernelLibrary
            state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
            state.library.enable_object_caching()
            return super().run_pass(state)

    class KernelCompiler(Compiler):
        def define_pipelines(self) -> Any:
            self.state.flags.no_compile = self.state.flags.forceinline
            (pipeline,) = super().define_pipelines()
            pipeline.passes = [
                (Lowering if step is NativeLowering else step, description)
                for step, description in pipeline.passes
                if self.state.flags.nrt or step is not NopythonRewrites  # They concern new arrays.
            ]
            pipeline.finalize()
            return [pipeline]

    return KernelCompiler
