"""Counts with a peer engine: python -m benchmark.engines ENGINE OUTPUT [FLAG]... INPUT.

The flags are those of wordcount-bigtable. INPUT is text, CSV, JSON Lines, Parquet, or a directory
of shards. Writes sorted TSV and prints the query's seconds, without start-up and imports.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

Query = Callable[[], object]


@dataclass(frozen=True)
class Job:
    source: str
    output_path: str
    ngrams: range
    document_frequency: bool
    sort: str
    top: int | None
    min_count: int
    group_by: str | None
    vocabulary: str | None

    def detect_format(self) -> tuple[str, str]:
        """Return the extension of `source`, and a glob for its files."""
        path = Path(self.source)
        suffixes = (next(path.iterdir()) if path.is_dir() else path).suffixes
        return suffixes[0], f"{path}/*{''.join(suffixes)}" if path.is_dir() else self.source

    def get_ngram_sizes(self) -> list[int]:
        if not self.vocabulary:
            return list(self.ngrams)
        return sorted(
            {len(line.split()) for line in Path(self.vocabulary).read_bytes().splitlines()}
        )

    def build_order_sql(self) -> str:
        if self.top:
            return f"ORDER BY n DESC, word LIMIT {self.top}"
        group = f"{self.group_by}, " if self.group_by else ""
        return f"ORDER BY {group}{'n DESC, ' if self.sort == 'count' else ''}word"


def prepare_clickhouse(job: Job) -> Query:
    import chdb

    suffix, files = job.detect_format()
    input_format = {
        ".txt": "LineAsString",
        ".csv": "CSVWithNames",
        ".jsonl": "JSONEachRow",
        ".parquet": "Parquet",
    }[suffix]
    group = f"{job.group_by}, " if job.group_by else ""
    structure = f"{job.group_by} String, " if job.group_by else ""
    rows = f"file('{files}', '{input_format}', '{structure}text String')"

    def build_ngram_sql(size: int) -> str:
        if size == 1:
            return "w"
        names = [f"w{index}" for index in range(size)]
        length = f"greatest(length(w) - {size - 1}, 0)"
        slices = ", ".join(f"arraySlice(w, {index + 1}, {length})" for index in range(size))
        joined = ", ' ', ".join(names)
        return f"arrayMap(({', '.join(names)}) -> concat({joined}), {slices})"

    lists = [build_ngram_sql(size) for size in job.get_ngram_sizes()]
    words = lists[0] if len(lists) == 1 else f"arrayConcat({', '.join(lists)})"
    occurrences = ", arrayEnumerateUniq(w) AS nth" if job.document_frequency else ""
    documents = ", countIf(nth = 1)" if job.document_frequency else ""
    entries = f"SELECT line FROM file('{job.vocabulary}', 'LineAsString')"
    where = f"WHERE word IN ({entries})" if job.vocabulary else ""
    having = f"HAVING n >= {job.min_count}" if job.min_count else ""
    chdb.query("SELECT 1")
    return lambda: chdb.query(f"""
        INSERT INTO FUNCTION file('{job.output_path}', 'TSVRaw')
        SELECT {group}word, count() AS n {documents}
        FROM (SELECT {group}splitByWhitespace(text) AS w FROM {rows})
        ARRAY JOIN {words} AS word {occurrences} {where}
        GROUP BY {group}word {having} {job.build_order_sql()}""")


def prepare_duckdb(job: Job) -> Query:
    """Documents are counted only for words, and without groups."""
    import duckdb

    suffix, files = job.detect_format()
    group = f"{job.group_by}, " if job.group_by else ""

    def build_lines_sql(path: str | None) -> str:
        return f"""read_csv('{path}', columns = {{'text': 'VARCHAR'}}, delim = chr(1), quote = '',
            escape = '', header = false, auto_detect = false, strict_mode = false)"""

    columns = dict.fromkeys(filter(None, [job.group_by, "text"]), "VARCHAR")
    rows = {
        ".txt": build_lines_sql(files),
        ".csv": f"read_csv('{files}', header = true, quote = '\"', escape = '\"')",
        ".jsonl": f"read_ndjson('{files}', columns = {columns})",
        ".parquet": f"read_parquet('{files}')",
    }[suffix]
    text = "replace(replace(text, chr(9), ' '), chr(12), ' ')"
    if suffix != ".txt":
        text = f"replace({text}, chr(10), ' ')"
    split = f"string_split({text}, ' ')"

    def build_ngram_sql(size: int) -> str:
        if size == 1:
            return f"SELECT {group}unnest({split}) AS word FROM {rows}"
        parts = (f"unnest(w[{index + 1}:{index - size}])" for index in range(size))
        lists = f"SELECT {group}list_filter({split}, lambda x: x <> '') AS w FROM {rows}"
        return f"""SELECT {group}{" || ' ' || ".join(parts)} AS word FROM ({lists})"""

    def build_count_sql(words: str) -> str:
        entries = f"SELECT text FROM {build_lines_sql(job.vocabulary)}"
        where = f"word IN ({entries})" if job.vocabulary else "word <> ''"
        having = f"HAVING n >= {job.min_count}" if job.min_count else ""
        return f"""SELECT {group}word, count(*) AS n FROM ({words})
                   WHERE {where} GROUP BY {group}word {having}"""

    counts = build_count_sql(" UNION ALL ".join(map(build_ngram_sql, job.get_ngram_sizes())))
    if job.document_frequency:
        documents = build_count_sql(f"SELECT unnest(list_distinct({split})) AS word FROM {rows}")
        counts = f"SELECT word, a.n, b.n FROM ({counts}) a JOIN ({documents}) b USING (word)"
    return lambda: duckdb.sql(f"""
        COPY ({counts} {job.build_order_sql()})
        TO '{job.output_path}' (DELIMITER '\t', HEADER false, QUOTE '', ESCAPE '')""")


def prepare_polars(job: Job) -> Query:
    """Only words and bigrams, of one file."""
    import polars as pl

    if job.source.endswith(".jsonl"):
        rows = pl.scan_ndjson(job.source, schema={"text": pl.String})
    elif job.source.endswith(".csv"):
        rows = pl.scan_csv(job.source, infer_schema=False)
    else:
        rows = pl.scan_lines(job.source, name="text")
    split = pl.col("text").str.replace_many(["\t", "\f", "\n"], [" "] * 3).str.split(" ")
    word = pl.col("word")
    if job.get_ngram_sizes() == [2]:
        line = pl.col("line")
        words = (
            rows.select(word=split)
            .with_row_index("line")
            .explode("word")
            .filter(word != "")
            .select(word=word.shift() + " " + word, same_line=line.shift() == line)
            .filter("same_line")
        )
    else:
        words = rows.select(word=split).explode("word").filter(word != "")
    counts = words.group_by("word").len().sort("word")
    return lambda: counts.sink_csv(
        job.output_path,
        separator="\t",
        include_header=False,
        quote_style="never",
        engine="streaming",
    )


ENGINES = {"ClickHouse": prepare_clickhouse, "DuckDB": prepare_duckdb, "Polars": prepare_polars}


def parse_sizes(text: str) -> range:
    sizes = text.split("-")
    return range(int(sizes[0]), int(sizes[-1]) + 1)


def parse_arguments() -> tuple[str, Job]:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("engine", choices=ENGINES)
    add("output_path")
    add("source")
    add("--ngrams", type=parse_sizes, default=range(1, 2))
    add("--document-frequency", action="store_true")
    add("--sort", choices=["word", "count"], default="word")
    add("--top", type=int)
    add("--min-count", type=int, default=0)
    add("--group-by")
    add("--vocabulary")
    # The queries always read `text`, and a record is their unit.
    add("--column", "--json-field", choices=["text"])
    add("--per", choices=["record"])
    options = vars(parser.parse_args())
    del options["column"], options["per"]
    return options.pop("engine"), Job(**options)


if __name__ == "__main__":
    engine, job = parse_arguments()
    query = ENGINES[engine](job)
    start = time.perf_counter()
    query()
    print(time.perf_counter() - start)
