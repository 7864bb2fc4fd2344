"""The commands."""

from typing import Any

import click

import numbaknn
from numbaknn.cli import options
from numbaknn.cli.invocation import run


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="numbaknn")
def main() -> None:
    """Exact nearest neighbours from files to files, in bounded memory.

    QUERIES and TRAIN are each a file, a folder, a pattern or an @list of files, in any
    of these formats: .npy, .npz, .fvecs, .ivecs, .bvecs, .fbin, .f16bin, .ibin, .u8bin, .i8bin,
    .hdf5, .parquet, .csv, .csv.gz, .index. If a job is interrupted, the same command resumes it.
    """


@main.command()
@options.files(".npz, .parquet, .csv, .ivecs, .ibin, .bin (big-ann) or .hdf5 (ann-benchmarks)")
@options.num_neighbors
@options.computing
@options.resuming
@options.tables
def search(**arguments: Any) -> None:
    """Find each query's k nearest training rows.

    With one input, find its kNN graph.
    """
    run("search", arguments)


@main.command()
@options.files("An .npy file")
@options.computing
@options.resuming
@options.tables
def distances(**arguments: Any) -> None:
    """Write the matrix of all distances.

    With one input, compare it with itself.
    """
    run("distances", arguments)


@main.command()
@options.files(".csv, .parquet or .npy")
@options.num_neighbors
@click.option(
    "--weights",
    type=click.Choice(["uniform", "distance"]),
    default="uniform",
    help="How votes count.",
)
@click.option("--train-labels", metavar="FILE", help="An array of labels, in place of a column.")
@click.option("--query-labels", metavar="FILE", help="An array of true labels, for the accuracy.")
@options.computing
@options.resuming
@options.tables
def classify(**arguments: Any) -> None:
    """Predict labels, and score them if the true ones are known.

    With one input, predict each row from all the others.
    """
    accuracy = run("classify", arguments).accuracy
    if accuracy is not None:
        click.echo(f"accuracy: {_score(accuracy)}")


@main.command()
@options.files(".csv, .parquet or .npz")
@click.option(
    "-r", "--radius", type=float, default=0, show_default=True, help="The greatest distance."
)
@click.option("--groups", is_flag=True, help="List each row with the first row of its group.")
@options.computing
@options.resuming
@options.tables
def duplicates(**arguments: Any) -> None:
    """List the pairs of rows within a radius.

    With one input, list each pair within it once, or the groups that the pairs link.
    """
    found = "groups" if arguments["groups"] else "pairs"
    click.echo(f"{found}: {run('duplicates', arguments).num_results}")


@main.command()
@click.argument("train", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="FILE", help="An .index file.")
@options.computing
@options.resuming
@options.tables
def index(train: tuple[str, ...], **arguments: Any) -> None:
    """Build an index file, for search and for Index.load."""
    run("index", arguments | {"inputs": train})


@main.command()
@click.argument("result")
@click.argument("exact")
@click.option(
    "-k", type=click.IntRange(1), help="Neighbours to score.  [default: all that both hold]"
)
@click.option("--queries", metavar="FILES", help="The queries' vectors, to measure ties.")
@click.option("--train", metavar="FILES", help="The training vectors, to measure ties.")
@options.computing
@options.tables
def recall(**arguments: Any) -> None:
    """Score a result against the exact one, fairly to ties."""
    outcome = run("recall", arguments)
    click.echo(f"recall@{outcome.k}: {_score(outcome.recall)}")


@main.command()
def info() -> None:
    """Show the vector path, threads and cache in use, and the metrics."""
    from numbaknn._metrics.table import NAMES  # here, because --help must not wait for Numba

    for name, value in numbaknn.runtime_info()._asdict().items():
        click.echo(f"{name.replace('_', ' ')}: {value}")
    click.echo(f"metrics: {', '.join(NAMES)}")


def _score(fraction: float) -> float:
    """Six decimals, which say 1.0 only if nothing was missed."""
    return min(round(fraction, 6), 1.0 if fraction == 1 else 0.999999)
