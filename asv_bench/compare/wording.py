"""Results as text, for the terminal and for the table in the docs."""

import statistics

from ..benchmarks.harness.cases import GEOMETRIC_MEAN_TARGETS, group_of, matching

_VERDICTS = {True: "met", False: "MISSED", None: ""}


def duration(seconds):
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} µs"


def times(ratio):
    if ratio is None:
        return ""
    return f"{ratio:.{2 if ratio < 2 else 1 if ratio < 20 else 0}f}x"


def goal(target):
    if target.speedup is None:
        return duration(target.seconds) if target.seconds else ""
    allowance = f" + {duration(target.seconds)}" if target.seconds else ""
    return f"{round(target.speedup, 2):g}x{allowance}"


def terminal_line(result):
    if result.seconds is None:
        reason = f"FAILED: {result.fault}" if result.fault else f"skipped: {result.skipped}"
        return f"{result.name:21} {reason}"
    ranking = sorted(result.rivals, key=result.rivals.get)
    rivals = ", ".join(f"{name} {duration(result.rivals[name])}" for name in ranking)
    return (
        f"{result.name:21} {result.shape:>25} {duration(result.seconds):>8} "
        f"{times(result.speedup):>6}  target {goal(result.case.target):10} "
        f"{_VERDICTS[result.meets_target]:6}  {rivals}"
        + (f"  UNFAIR: {result.fault}" if result.fault else "")
    )


def group_means(results):
    """A sentence for each wholly measured group that has a target for its geometric mean."""
    for group, target in GEOMETRIC_MEAN_TARGETS.items():
        speedups = [r.speedup for r in results if group_of(r.name) == group and r.speedup]
        if len(speedups) == len(matching(group)):
            mean = statistics.geometric_mean(speedups)
            yield f"The geometric mean of the `{group}` rows is {times(mean)} (target {target}x)."


def _table_row(result):
    rival = result.best_rival
    target = goal(result.case.target)
    cells = [
        f"`{result.name}`",
        result.case.work,
        result.shape,
        duration(result.seconds),
        f"{rival}, {duration(result.rivals[rival])}" if rival else "",
        times(result.speedup),
        f"{target}, **missed**" if result.meets_target is False else target,
    ]
    return f"| {' | '.join(cells)} |"


def markdown_table(results):
    header = [
        "| Case | Work | Queries x rows x width | numbaknn | Fastest rival | Speed-up | Target |",
        "| --- | --- | --- | ---: | --- | ---: | --- |",
    ]
    return "\n".join(header + [_table_row(result) for result in results])
