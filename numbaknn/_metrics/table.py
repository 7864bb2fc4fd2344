"""The table of metrics. To add one, write its kernels in a file beside this one, and add a row."""

import functools
import math
from typing import Any, NamedTuple

from numba import typeof
from numba.core import types
from numba.extending import intrinsic

from numbaknn._metrics import (
    correlation,
    cosine,
    custom,
    hamming,
    haversine,
    jensenshannon,
    mahalanobis,
    nan_euclidean,
    norms,
    ratios,
    weighted,
    yes_or_no,
)
from numbaknn._metrics.metric import BOTH_BOUNDS, NO_PARAMETERS, KernelMetric, Kernels, Traits
from numbaknn._metrics.norms import minkowski_traits
from numbaknn._rows.domains import FINITE, FINITE_OR_NAN, NOT_NEGATIVE
from numbaknn._runtime.indirect import emit_kernel_address, kernel_address
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.pointers import INT64, Reference
from numbaknn._simd.contract import GAP, LARGEST_GAP, PRODUCT
from numbaknn._simd.widen import LANES


class Definition(NamedTuple):
    """One row of the table."""

    name: str
    reference: Any
    traits: Traits = Traits()
    transform: Any = None
    embedding: Any = None
    across: Any = None
    parameters: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    needs: str = ""  # A parameter without which the name is refused.


DEFAULT_P = 2.0
_OF_NORMS = "w", "box"
_LENGTH = Traits(BOTH_BOUNDS, is_length=True, cycles_per_pair=10.0, cycles_per_column=0.2)
_LINEAR = _LENGTH._replace(is_length=False, embeds_linearly=True)
_NORM = _LENGTH._replace(sparse_lanes=LANES)
_ANGLE = _LENGTH._replace(square_factor=2.0, has_unit_points=True)


def _yes_or_no(name: str, fraction: int, *aliases: str) -> Definition:
    traits = Traits(fraction=fraction, cycles_per_pair=15.0, cycles_per_column=0.4)
    ignores_zeros = fraction in (yes_or_no.JACCARD, yes_or_no.DICE, yes_or_no.SOKAL_SNEATH)
    traits = traits._replace(sparse_lanes=int(ignores_zeros))
    return Definition(name, yes_or_no.from_counts, traits, aliases=aliases)


def _unbounded(per_pair: float, per_column: float, domain: int = FINITE) -> Traits:
    lanes = 0 if domain == FINITE_OR_NAN else LANES  # Shared zeros are columns that are present.
    return Traits(
        sparse_lanes=lanes,
        domain=domain,
        cycles_per_pair=float(per_pair),
        cycles_per_column=float(per_column),
    )


TABLE = (
    Definition(
        "euclidean",
        norms.euclidean,
        _NORM,
        across=norms.squares_across,
        parameters=_OF_NORMS,
        aliases=("l2",),
    ),
    Definition(
        "sqeuclidean",
        norms.sqeuclidean,
        _NORM._replace(square_factor=1.0),
        across=norms.squares_across,
        parameters=_OF_NORMS,
    ),
    Definition("cosine", cosine.cosine, _ANGLE._replace(sparse_lanes=LANES), cosine.to_unit_length),
    Definition(
        "inner_product",
        norms.inner_product,
        _NORM._replace(operation=PRODUCT, can_be_negative=True),
    ),
    Definition(
        "manhattan",
        norms.manhattan,
        _NORM._replace(operation=GAP),
        across=norms.manhattan_across,
        parameters=_OF_NORMS,
        aliases=("l1", "cityblock"),
    ),
    Definition(
        "chebyshev", norms.chebyshev, _NORM._replace(operation=LARGEST_GAP), parameters=_OF_NORMS
    ),
    Definition("minkowski", norms.minkowski, parameters=("p", *_OF_NORMS)),
    Definition("seuclidean", None, _LINEAR, parameters=("V",), needs="V"),
    Definition(
        "mahalanobis",
        mahalanobis.mahalanobis,
        _LINEAR,
        mahalanobis.to_pivot_order,
        mahalanobis.to_whitened,
        parameters=("VI",),
        needs="VI",
    ),
    Definition(
        "nan_euclidean",
        nan_euclidean.nan_euclidean,
        _unbounded(20, 0.4, FINITE_OR_NAN),
        across=nan_euclidean.nan_euclidean_across,
    ),
    Definition(
        "braycurtis", ratios.braycurtis, _unbounded(15, 0.4), across=ratios.braycurtis_across
    ),
    Definition("canberra", ratios.canberra, _unbounded(15, 1.2), across=ratios.canberra_across),
    Definition(
        "jensenshannon",
        jensenshannon.jensenshannon,
        _unbounded(20, 8, NOT_NEGATIVE),
        jensenshannon.to_shares,
        across=jensenshannon.jensenshannon_across,
    ),
    Definition("correlation", cosine.cosine, _ANGLE, correlation.to_centred_unit_length),
    Definition(
        "haversine",
        haversine.haversine,
        Traits(BOTH_BOUNDS, required_width=2, extra_coordinates=1, cycles_per_pair=150.0),
        embedding=haversine.to_unit_sphere,
    ),
    _yes_or_no("hamming", yes_or_no.HAMMING)._replace(across=hamming.hamming_across),
    _yes_or_no("jaccard", yes_or_no.JACCARD, "tanimoto"),
    _yes_or_no("dice", yes_or_no.DICE),
    _yes_or_no("rogerstanimoto", yes_or_no.ROGERS_TANIMOTO),
    _yes_or_no("russellrao", yes_or_no.RUSSELL_RAO),
    _yes_or_no("sokalsneath", yes_or_no.SOKAL_SNEATH),
    _yes_or_no("yule", yes_or_no.YULE),
)
NAMES = tuple(definition.name for definition in TABLE)
NUMBERS = {name: number for number, row in enumerate(TABLE) for name in (row.name, *row.aliases)}
EUCLIDEAN, INNER_PRODUCT = NUMBERS["euclidean"], NUMBERS["inner_product"]
# These have no names: a user's function, and any norm that is given weights or a box.
CUSTOM, WEIGHTED, PERIODIC = range(len(TABLE), len(TABLE) + 3)

_DEFINITIONS = (
    *TABLE,
    Definition("", custom.call_users_metric, Traits(can_be_negative=True)),
    Definition(
        "",
        weighted.weighted_norm,
        embedding=weighted.to_scaled_columns,
        across=weighted.squares_across,
        needs="w",
    ),
    Definition(
        "",
        weighted.periodic_norm,
        transform=weighted.to_one_period,
        embedding=weighted.to_squares,
        needs="box",
    ),
)
_TRAITS = tuple(definition.traits for definition in _DEFINITIONS)
_MINKOWSKI, _MANHATTAN, _CHEBYSHEV = (NUMBERS[name] for name in ("minkowski", "l1", "chebyshev"))


@functools.cache
def _signatures() -> tuple[tuple[Any, ...], ...]:
    """The argument types of the four kernels, as `metric` and `across` define them."""
    metric = Reference(
        typeof(KernelMetric(0, Kernels(0, 0, 0, 0), Traits(), 2.0, NO_PARAMETERS, 0, NO_PARAMETERS))
    )
    return tuple((metric, *[types.int64] * count) for count in (5, 2, 2, 7))


def _kernels_in(definition: Definition) -> Any:
    kernels = definition.reference, definition.transform, definition.embedding, definition.across
    return zip(kernels, _signatures(), strict=True)


def _addresses(number: int) -> tuple[int, ...]:
    """From Python, only the metric in use is compiled."""
    kernels = _kernels_in(_DEFINITIONS[number])
    return tuple(
        kernel_address(kernel, arguments) if kernel else 0 for kernel, arguments in kernels
    )


@intrinsic
def _linked_addresses(_: Any, number: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = [INT64(0)] * len(Kernels._fields)
        for row, definition in enumerate(_DEFINITIONS):
            if definition.needs:  # It comes only in a public Metric, which Python builds.
                continue
            is_row = builder.icmp_signed("==", values[0], INT64(row))
            for place, (kernel, arguments) in enumerate(_kernels_in(definition)):
                if kernel:
                    address = emit_kernel_address(context, builder, kernel, arguments)
                    chosen[place] = builder.select(is_row, address, chosen[place])
        return context.make_tuple(builder, signature.return_type, chosen)

    return types.UniTuple(types.int64, len(Kernels._fields))(types.int64), build


twin(_addresses)(lambda number: lambda number: _linked_addresses(number))


@driver
def metric_for(number: int, p: float, function: int) -> KernelMetric:
    """The metric in a row of the table, or CUSTOM with the address of the user's function."""
    if number == _MINKOWSKI and (p == 1 or p == 2 or p == math.inf):
        number = _MANHATTAN if p == 1 else EUCLIDEAN if p == 2 else _CHEBYSHEV
    traits = minkowski_traits(p) if number == _MINKOWSKI else _TRAITS[number]
    kernels = Kernels(*_addresses(number))
    return KernelMetric(number, kernels, traits, p, NO_PARAMETERS, function, NO_PARAMETERS)
