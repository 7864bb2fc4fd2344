"""The README's chart: one headline case of each kind, and our worst row against a peer."""

from ..benchmarks.harness.cases import group_of
from . import wording

HEADLINES = {
    "fashion/float32": "Images (Fashion-MNIST)",
    "real/sentences": "Sentence embeddings",
    "real/graph": "Their kNN graph",
    "real/hidden_states": "GPT-2 hidden states",
    "narrow/cities": "World cities",
    "knn/w128": "Gaussian rows",
    "index/q1": "One query on an Index",
    "matrix/w128": "Distance matrix",
}
AHEAD, BEHIND = "#2a6fb0", "#c8552b"


def _bars(results):
    """(label, result) for each bar, from the top."""
    by_name = {result.name: result for result in results if result.speedup}
    bars = [(label, by_name[name]) for name, label in HEADLINES.items() if name in by_name]
    if sweep := [result for name, result in by_name.items() if group_of(name) == "sweep"]:
        worst = min(sweep, key=lambda result: result.speedup)
        bars.append((f"Worst untuned shape: {worst.case.work}", worst))
    return bars


def draw(results, hardware, path):
    from matplotlib import rc_context  # only --write needs matplotlib
    from matplotlib.figure import Figure

    bars = _bars(results)
    speedups = [result.speedup for _, result in bars]
    figure = Figure(figsize=(8.5, 1.1 + 0.4 * len(bars)), layout="constrained")
    axes = figure.subplots()
    colours = [AHEAD if speedup >= 1 else BEHIND for speedup in speedups]
    drawn = axes.barh([f"{label}\n{r.shape}" for label, r in bars], speedups, 0.62, color=colours)
    notes = [f"{wording.times(result.speedup)} {result.best_rival}" for _, result in bars]
    axes.bar_label(drawn, notes, padding=4, fontsize=9, bbox={"color": "white", "pad": 0})
    axes.axvline(1, color="0.3", linewidth=0.8, linestyle="--", zorder=0)
    axes.set(xlim=(0, 1.25 * max(speedups)), ylim=(len(bars) - 0.5, -0.5))
    axes.set_xlabel(f"Shapes are queries x rows x width. {hardware}", fontsize=8)
    axes.tick_params("y", labelsize=8.5, length=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle("numbaknn's speed as a multiple of the fastest peer's")
    path.parent.mkdir(exist_ok=True)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "numbaknn"}):  # small, stable diffs
        figure.savefig(path, metadata={"Date": None})
