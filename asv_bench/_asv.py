"""Running asv on this suite, for the dashboard and regression commands."""

import subprocess
import sys
from pathlib import Path

SUITE = Path(__file__).parent
CONFIG = SUITE / "asv.conf.json"

# asv matches these against "module.Class.method(parameters)".
QUICK = (
    r"distances\.Width.*\((16|784)\)",
    r"neighbors\.Width.*\((3|32|128|768)\)",
    r"neighbors\.K\..*\(100\)",
    r"neighbors\.Metric.*manhattan",
    r"neighbors\.HardData.*far_clusters",
    r"neighbors\.IndexQuery.*\(128, 1\)",
    r"learning\.Classify.*\(10, 'uniform'\)",
    r"memory\..*search",
    r"startup\.Import.*numbaknn",
)


def add_selection(parser):
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--quick", dest="bench", action="store_const", const=QUICK, help="a dozen benchmarks"
    )
    choice.add_argument("--bench", action="append", metavar="REGEX", help="those that match")


def asv(*arguments):
    """Run an asv command and return its exit status."""
    return subprocess.run([sys.executable, "-m", "asv", *arguments], cwd=SUITE).returncode


def describe_machine():
    """asv would otherwise stop to ask questions on its first run."""
    if not (Path.home() / ".asv-machine.json").exists():
        asv("machine", "--yes")
