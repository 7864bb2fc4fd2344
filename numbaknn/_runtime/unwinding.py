"""Carry a refusal out of compiled code, the user's included, without losing it or leaking.

Numba returns from a function at the first error, and frees none of its arrays. In a `prange` loop
it also skips that thread's other iterations, and drops the error. So, in any function that Numba
compiles, each call that can refuse is followed by a branch:

    in a `prange` loop   keep the first error, go on to the next iteration, and raise after the loop
    anywhere else        raise from a block of its own, where Numba frees what the function holds

A function can refuse if it is ours and raises a `ValueError`, or if it calls one that can. No other
function is changed. So a new public function needs only to be a `driver` or an overload that
refuses with `raise InputError(...)`. Inside `try`, Numba takes the error before the branch sees
it. An error raised inside `objmode` is not carried.
"""

import functools
from typing import Any, NamedTuple

import numba
from llvmlite.ir import Ret
from numba.core import cgutils, types
from numba.extending import intrinsic

from numbaknn._runtime import compat
from numbaknn._runtime.compat import ir, ir_utils
from numbaknn._runtime.pointers import stack_cell

# A do-nothing action on load. It is the one mark that a function keeps in Numba's cache.
_CAN_REFUSE = functools.partial(str, "numbaknn can refuse")
_NO_ERROR, _ERROR_IN_SLOT = cgutils.int32_t(0), cgutils.int32_t(1)  # Numba's status codes.
_PARALLEL_RANGES = numba.prange, numba.pndindex, compat.internal_prange  # Or a comprehension's.
_OPERATIONS = ir.Expr, ir.SetItem, ir.StaticSetItem, ir.SetAttr


@intrinsic
def _begin_call(_: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.blocks_before_call = len(builder.function.blocks)

    return types.none(), build


@intrinsic
def _end_call(_: Any, *held: Any) -> Any:
    """The status of the call since `_begin_call`, whose early returns now lead here instead.

    It takes the call's arguments so that Numba frees them after this point, on either path.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        exits = builder.function.blocks[builder.blocks_before_call :]
        joined, statuses = builder.append_basic_block(), [(_NO_ERROR, builder.block)]
        builder.branch(joined)
        for block in exits:
            if isinstance(block.terminator, Ret):
                statuses.append((block.instructions.pop().return_value, block))
                block.terminator = None
                builder.position_at_end(block)
                builder.branch(joined)
        builder.position_at_end(joined)
        status = builder.phi(_NO_ERROR.type)
        for value, block in statuses:
            status.add_incoming(value, block)
        return status

    return types.int32(types.StarArgTuple.from_types(held)), build


@intrinsic
def _pass_on(_: Any, status: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.ret(values[0])
        builder.position_at_end(builder.append_basic_block())

    return types.none(types.int32), build


@intrinsic
def _keep_first(_: Any, cell: Any, status: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        with builder.if_then(builder.icmp_signed("<", values[1], _ERROR_IN_SLOT)):
            builder.ret(values[1])  # An error from the interpreter is Numba's to handle.
        slot = compat.error_slot(context, builder)
        error, none = builder.load(slot), slot.type.pointee(None)
        swap = builder.cmpxchg(builder.inttoptr(values[0], slot.type), none, error, "monotonic")
        with builder.if_then(builder.not_(builder.extract_value(swap, 1))):
            compat.free_error(context, builder, error)
        builder.store(none, slot)

    return types.none(types.int64, types.int32), build


@intrinsic
def _status_kept(_: Any, cell: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        slot = compat.error_slot(context, builder)
        error = builder.load(builder.inttoptr(values[0], slot.type))
        builder.store(error, slot)
        return builder.select(cgutils.is_null(builder, error), _NO_ERROR, _ERROR_IN_SLOT)

    return types.int32(types.int64), build


class _Iteration(NamedTuple):
    """Where an error in the body of a `prange` loop goes."""

    cell: Any
    header: int


class _Editor:
    """Adds typed statements and blocks to a function."""

    def __init__(self, state: Any) -> None:
        self.state, self.blocks = state, dict(state.func_ir.blocks)
        self.scope, self.loc = self.blocks[min(self.blocks)].scope, state.func_ir.loc

    def assign(self, body: list[Any], value: Any, value_type: Any) -> Any:
        variable = self.scope.redefine(ir_utils.mk_unique_var("$unwind"), self.loc)
        self.state.typemap[variable.name] = value_type
        body.append(ir.Assign(value, variable, self.loc))
        return variable

    def call(self, body: list[Any], function: Any, *arguments: Any) -> Any:
        typing, typemap = self.state.typingctx, self.state.typemap
        function_type = typing.resolve_value_type(function)
        name = self.assign(body, ir.Global(function.__name__, function, self.loc), function_type)
        call = ir.Expr.call(name, list(arguments), (), self.loc)
        signature = function_type.get_call_type(typing, [typemap[a.name] for a in arguments], {})
        self.state.calltypes[call] = signature
        return self.assign(body, call, signature.return_type)

    def add_block(self, body: list[Any]) -> int:
        label = max(self.blocks) + 1
        self.blocks[label] = ir.Block(self.scope, self.loc)
        self.blocks[label].body = body
        return label

    def branch_on(self, body: list[Any], status: Any, onward: int, loop: _Iteration | None) -> None:
        """End `body` by going to the block `onward`, unless `status` is an error."""
        failure: list[Any] = []
        if loop:
            self.call(failure, _keep_first, loop.cell, status)
            failure.append(ir.Jump(loop.header, self.loc))
        else:
            self.call(failure, _pass_on, status)
            failure.append(ir.StaticRaise(AssertionError, None, self.loc))  # Never reached.
        body.append(ir.Branch(status, self.add_block(failure), onward, self.loc))

    def guard(self, label: int, statement: Any, loop: _Iteration | None) -> None:
        """Split a block after a statement that can refuse."""
        block, models = self.blocks[label], self.state.targetctx.data_model_manager
        place = next(place for place, other in enumerate(block.body) if other is statement)
        block.body, rest = block.body[:place], block.body[place + 1 :]
        self.call(block.body, _begin_call)
        block.body.append(statement)
        held = [
            variable
            for variable in _operation_in(statement).list_vars()
            if models[self.state.typemap[variable.name]].contains_nrt_meminfo()
        ]
        status = self.call(block.body, _end_call, *held)
        self.branch_on(block.body, status, self.add_block(rest), loop)

    def raise_after(self, loop: Any, outer: _Iteration | None) -> Any:
        """Make a cell for the loop's first error, and raise what it holds once the loop is over."""
        (entry,), (onward,) = loop.entries, loop.exits
        before: list[Any] = []
        after: list[Any] = []
        cell = self.call(before, stack_cell, self.assign(before, ir.Const(0, self.loc), types.intp))
        self.blocks[entry].body[:0] = before
        self.branch_on(after, self.call(after, _status_kept, cell), onward, outer)
        check = self.add_block(after)
        for label in loop.body:
            end = self.blocks[label].terminator
            for field in "target", "truebr", "falsebr":
                if getattr(end, field, None) == onward:
                    setattr(end, field, check)
        return cell


def _operation_in(statement: Any) -> Any:
    return statement.value if isinstance(statement, ir.Assign) else statement


def _starts_prange(state: Any, block: Any) -> bool:
    callees = (state.typemap[call.func.name] for call in block.find_exprs("call"))
    keys = (getattr(callee, "typing_key", None) for callee in callees)
    return any(key is parallel for key in keys for parallel in _PARALLEL_RANGES)


def _parallel_loops(state: Any) -> list[Any]:
    """The loops that Numba will run on its threads, each before those inside it."""
    blocks = state.func_ir.blocks
    loops = compat.compute_cfg_from_blocks(blocks).loops().values()
    return [
        loop
        for loop in sorted(loops, key=lambda loop: -len(loop.body))
        if len(loop.entries) == len(loop.exits) == 1
        and _starts_prange(state, blocks[min(loop.entries)])
    ]


def _is_ours(module: str | None) -> bool:
    return str(module).startswith("numbaknn.")


def _refuses_by_itself(state: Any) -> bool:
    ends = (block.terminator for block in state.func_ir.blocks.values())
    return _is_ours(state.func_id.modname) and any(
        issubclass(getattr(end, "exc_class", None) or object, ValueError) for end in ends
    )


def _can_refuse(callee: Any) -> bool:
    return _CAN_REFUSE.args in (getattr(action, "args", ()) for action in callee.reload_init or ())


def _refusing_calls(state: Any) -> tuple[list[tuple[int, Any]], list[Any]]:
    """The statements that can refuse, each with the label of its block, and what they call."""
    operations = [
        (label, statement, operation)
        for label, block in state.func_ir.blocks.items()
        for statement in block.body
        if isinstance(operation := _operation_in(statement), _OPERATIONS)
    ]
    refusing = [list(filter(_can_refuse, compat.callees_of(state, o))) for *_, o in operations]
    callees = [callee for some in refusing for callee in some]
    results = {callee.signature.return_type for callee in callees}
    calls = [
        (label, statement)
        for (label, statement, operation), some in zip(operations, refusing, strict=True)
        if some or _resumes_one_of(results, state, operation)
    ]
    return calls, callees


def _resumes_one_of(results: set[Any], state: Any, operation: Any) -> bool:
    """A generator refuses when it is advanced, and not when it is made."""
    is_step = getattr(operation, "op", None) in ("iternext", "call")
    operands = (state.typemap.get(operand.name) for operand in operation.list_vars())
    return is_step and any(isinstance(one, types.Generator) and one in results for one in operands)


def _unwind(state: Any) -> None:
    if not state.flags.nrt:  # Kernels hold no references, and do not refuse.
        return
    calls, callees = _refusing_calls(state)
    if calls or _refuses_by_itself(state):
        state.reload_init.append(_CAN_REFUSE)
    if calls:
        # Ours are reached through links, each of which loads the rest.
        users_own = [callee for callee in callees if not _is_ours(callee.fndesc.modname)]
        compat.inherit_load_actions(state, users_own)
        _guard_calls(state, calls)


def _guard_calls(state: Any, calls: list[tuple[int, Any]]) -> None:
    editor = _Editor(state)
    iterations: dict[int, _Iteration] = {}
    for loop in _parallel_loops(state) if state.flags.auto_parallel.enabled else ():
        if any(label in loop.body for label, _ in calls):
            cell = editor.raise_after(loop, iterations.get(loop.header))
            iterations |= dict.fromkeys(loop.body, _Iteration(cell, loop.header))
    for label, statement in reversed(calls):
        editor.guard(label, statement, iterations.get(label))
    state.func_ir.blocks = ir_utils.rename_labels(editor.blocks)
    compat.index_definitions(state.func_ir)


compat.after_type_inference(_unwind)
