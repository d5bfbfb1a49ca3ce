"""Time the speed cases, and write their results. Use an otherwise idle machine."""

import argparse
import pkgutil
from importlib import import_module
from typing import Any

from benchmarks import speed
from benchmarks.harness import measure, record


def describe(row: dict[str, Any]) -> str:
    """Return one line for a contender's time, memory, accuracy and target."""
    accuracy = ", ".join(f"{k} {value:.4g}" for k, value in row["accuracy"].items())
    line = f"  {row['contender']:<34}{row['seconds']:9.4f} s {row['peak_mb']:6} MB"
    line += f" {row['ratio']:7.2f}×  {accuracy}"
    if row["target"]:
        met = "met" if row["ratio"] >= row["target"] else "MISSED"
        line += f"  [target {row['target']:g}× {met}]"
    return line


def main() -> None:
    """Run the topics named on the command line, or all."""
    topics = [module.name for module in pkgutil.iter_modules(speed.__path__)]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"any of {', '.join(topics)}")
    parser.add_argument("--only", help="run the cases with this text; record nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.topics) - set(topics):
        parser.error(f"no such topic: {', '.join(unknown)}")
    for topic in arguments.topics or topics:
        rows = []
        for case in import_module(f"benchmarks.speed.{topic}").CASES:
            if (arguments.only or "") in case.name:
                print(case.name, flush=True)
                measured = measure(case)
                print(*map(describe, measured), sep="\n", flush=True)
                rows += measured
        if rows and not arguments.only:
            record(f"speed-{topic}", rows, f"python -m benchmarks {topic}")


if __name__ == "__main__":
    main()
