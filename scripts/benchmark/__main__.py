"""Times wordcount-bigtable against its peers, checks that the counts agree, and prints tables."""

import argparse
import contextlib
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmark import chart, report
from benchmark.case import Case, Settings
from benchmark.engines import ENGINES
from benchmark.suites import QUICK, SUITES


def parse_names(text: str) -> list[str]:
    return text.lower().split(",")


def parse_absolute_path(text: str) -> Path:
    return Path(text).absolute()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: the first nine)")
    add("--only", type=parse_names, default=[], metavar="CASE,...", help="run only these cases")
    add("--runs", type=int, default=3, metavar="N", help="runs of each contender (default: 3)")
    add(
        "--peers",
        type=parse_names,
        metavar="NAME,...",
        help=f"of {', '.join(ENGINES)} (default: all)",
    )
    add("--hadoop", action="store_true", help="add Hadoop's WordCount to count (slow)")
    add("--tenfold", action="store_true", help="give the large tables of life 8.8 million rows")
    add("--chart", type=parse_absolute_path, metavar="FILE", help="draw count as an SVG")
    add(
        "--binary",
        type=parse_absolute_path,
        metavar="PATH",
        help="time this instead of a new release build",
    )
    add(
        "--against",
        type=parse_absolute_path,
        metavar="PATH",
        help="another build, as the only peer",
    )
    add(
        "--corpora",
        type=parse_absolute_path,
        metavar="DIR",
        help="where the inputs are kept (13 GB)",
    )
    return parser


def main() -> None:
    parser = build_parser()
    options = parser.parse_args()

    def validate_names(kind: str, given: list[str], valid_names: list[str]) -> None:
        if unknown := set(given) - {name.lower() for name in valid_names}:
            parser.error(f"no {kind} {unknown.pop()}; choose from {', '.join(valid_names)}")

    validate_names("suite", options.suites, list(SUITES))
    validate_names("peer", options.peers or [], list(ENGINES))
    peers = [name for name in ENGINES if not options.peers or name.lower() in options.peers]
    settings = Settings(options.binary, options.corpora, peers, options.hadoop, options.tenfold)
    suites = {suite: list(SUITES[suite](settings)) for suite in options.suites or QUICK}
    if options.against:
        other = replace(settings, binary=options.against)
        for suite, cases in suites.items():
            suites[suite] = list(map(Case.compare_with, cases, SUITES[suite](other), strict=True))
    validate_names("case", options.only, [case.name for cases in suites.values() for case in cases])
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.chart and "count" not in suites:
        parser.error("--chart draws the count suite")

    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for suite, cases in suites.items():
            selected = [c for c in cases if not options.only or c.name.lower() in options.only]
            if results := [(case, case.measure(options.runs)) for case in selected]:
                print(report.format_table(suite, results), flush=True)
                if options.chart and suite == "count":
                    options.chart.write_text(chart.render_svg(results))
    print(report.format_method(options.runs), end="")


if __name__ == "__main__":
    main()
