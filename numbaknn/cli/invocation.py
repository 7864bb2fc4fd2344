"""Running a job for a person at a terminal: logging, the cluster, and one line for each failure."""

import gc
import importlib
import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click


class _Interrupted(click.ClickException):
    exit_code = 130  # as shells report Ctrl-C


class _Echo(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(self.format(record), err=True)


def run(job: str, options: dict[str, Any]) -> Any:
    """Call the function `job` of `numbaknn.batch` with a command's options."""
    quiet, scheduler = options.pop("quiet"), options.pop("scheduler", None)
    with _one_line_errors(), _logging(quiet), ExitStack() as stack:
        _import_for_good("numbaknn.batch")  # not at the top, because --help must not wait for Numba
        from numbaknn import batch
        from numbaknn.cli.inputs import split_inputs
        from numbaknn.cli.parameters import metric_from

        if "inputs" in options:
            options["queries"], options["train"] = split_inputs(options.pop("inputs"))
        if job == "index":
            if options["train"] is not None:
                raise batch.BatchError("index takes one input; use a folder, a pattern or an @list")
            options["train"] = options.pop("queries")
        if parameters := options.pop("parameters"):
            options["metric"] = metric_from(options["metric"], options.pop("p"), parameters)
        table = {name: options.pop(name, None) for name in batch.TableOptions._fields}
        options["table"] = batch.TableOptions(**{k: v for k, v in table.items() if v is not None})
        if scheduler:
            options["client"] = stack.enter_context(_connect(scheduler))
        outcome = getattr(batch, job)(progress=not quiet, **options)
    if isinstance(outcome, batch.Summary) and not quiet:
        queries = "" if job == "index" else f"queries: {outcome.queries}\n"
        click.echo(f"{queries}train: {outcome.train}", err=True)
        click.echo(f"metric: {outcome.metric}\nwrote: {options['output']}", err=True)
    return outcome


def _import_for_good(module: str) -> None:
    """Spare the garbage collector, now and at exit, the many objects that Numba's import makes."""
    if module not in sys.modules:
        gc.disable()
        try:
            importlib.import_module(module)
        finally:
            gc.freeze()
            gc.enable()


def _connect(address: str) -> Any:
    from numbaknn.batch.errors import require

    return require("distributed", "dask").Client(address, set_as_default=False)


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise _Interrupted("interrupted; the same command will resume") from None
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        raise click.ClickException(" ".join(message.split())) from error
    except (ValueError, MemoryError) as error:
        raise click.ClickException(" ".join(str(error).splitlines()) or "out of memory") from error


@contextmanager
def _logging(quiet: bool) -> Iterator[None]:
    logger, handler = logging.getLogger("numbaknn"), _Echo()
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
