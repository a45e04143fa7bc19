"""Input files and expected outputs, built on first use and kept in the corpora directory."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmark.corpora import BUILDERS

# Texts are built in a child because Linux starts a child's peak RSS at its parent's.
BUILD = '"$PYTHON" -m benchmark.corpora'
ONE_PER_LINE = r"tr -s ' \t\n\f' '\n' | grep -a ."
COUNT = rf"""{ONE_PER_LINE} | sort | uniq -c | awk '{{ print $2 "\t" $1 }}'"""
MAKE_DIRECTORY = 'rm "$2"; mkdir "$2"'
# The cell is the 4-byte big-endian 1 that every word of words.txt is stored with.
CBT_CSV = r"""echo ,count; sort | sed 's/"/""/g; s/.*/"&",\x00\x00\x00\x01/'"""

# An id and one line of the text for each row, quoted as RFC 4180 has it.
SHORT_ROWS_CSV = r"""echo id,text; awk 'NF { gsub(/"/, "\"\""); print NR ",\"" $0 "\"" }'"""


def multiply_counts(factor: int) -> str:
    return rf"""awk '{{ print $1 "\t" $2 * {factor} }}'"""


def create_shard_recipes(text: str) -> dict[str, tuple[str, str]]:
    """`text` as documents in eight files of gzipped JSON Lines, and of Parquet with zstd."""
    json = f'{MAKE_DIRECTORY}; split -n l/8 --additional-suffix .jsonl "$1" "$2/"; gzip "$2"/*'
    parquet = f'{MAKE_DIRECTORY}; "$PYTHON" -m benchmark.parquet_shards "$1" "$2"'
    return {
        f"{text}.jsonl": (f"{text}.txt", f"{BUILD} json-lines"),
        f"{text}-json": (f"{text}.jsonl", json),
        f"{text}-parquet": (f"{text}.jsonl", parquet),
    }


def create_record_recipes(text: str) -> dict[str, tuple[str, str]]:
    """`text` as short and as long records in one file of each format, and a vocabulary for it."""
    write_records = '"$PYTHON" -m benchmark.records'
    return {
        **{
            f"{text}-{length}.{extension}": (f"{text}.txt", f"{write_records} {length} {extension}")
            for length in ["short", "long"]
            for extension in ["csv", "jsonl", "parquet"]
        },
        f"{text}-long.jsonl.zst": (f"{text}-long.jsonl", "zstd"),
        f"{text}-long.txt": (f"{text}.txt", f"{BUILD} long-lines"),
        f"{text}-8grams.txt": (f"{text}-long.txt", f"{BUILD} vocabulary"),
    }


# name: (source, shell filter). The filter may also use the source as $1 and the result as $2.
RECIPES: dict[str, tuple[str | None, str]] = {
    **{f"{name}.txt": (None, f"{BUILD} {name}") for name in BUILDERS},
    "tiny.txt": (None, "echo to be or not to be."),
    "dictionary-once.txt": ("dictionary.txt", 'head -c $(($(wc -c <"$1") / 6))'),
    "dictionary-once.tsv": ("dictionary-once.txt", COUNT),
    "dictionary-once.txt.xz": ("dictionary-once.txt", "xz -3 -T1"),
    "dictionary-once.txt.bz2": ("dictionary-once.txt", "bzip2"),
    "dictionary.tsv": ("dictionary-once.tsv", multiply_counts(6)),
    "dictionary-tenfold.tsv": ("dictionary.tsv", multiply_counts(10)),
    "dictionary.txt.gz": ("dictionary.txt", "gzip"),
    "dictionary-members.txt.gz": ("dictionary.txt", "split -b 1M --filter 'gzip -1'"),
    "dictionary-frames.txt.zst": ("dictionary.txt", "split -b 4M --filter zstd"),
    "dictionary-blocks.txt.xz": ("dictionary-once.txt", "xz -1 -T2"),
    "dictionary.txt.zst": ("dictionary.txt", "zstd"),
    "dictionary.txt.lz4": ("dictionary.txt", "lz4"),
    "dictionary-utf16.txt": ("dictionary.txt", "iconv -f UTF-8 -t UTF-16"),
    **create_shard_recipes("dictionary"),
    **create_shard_recipes("languages"),
    "code.txt": ("linux.txt", "awk 'int(NR / 1000) % 10 == 0'"),
    **create_record_recipes("english"),
    **create_record_recipes("code"),
    "dictionary.csv": ("dictionary.txt", SHORT_ROWS_CSV),
    "skip-patterns.txt": (None, r"printf '%s\n' '\.' '\,' '\!' to"),
    "dictionary-line.txt": ("dictionary.txt", r"""cat "$1" "$1" "$1" | tr '\n' ' '"""),
    "dictionary-files": ("dictionary.txt", f'{MAKE_DIRECTORY}; split -a4 -n l/50000 "$1" "$2/"'),
    "words.txt": ("dictionary-once.txt", f"{ONE_PER_LINE} | awk '!seen[$0]++'"),
    "words.tsv": ("words.txt", COUNT),
    "words.csv": ("words.txt", CBT_CSV),
    "words-tenfold.txt": ("words.txt", "awk '{ for (n = 0; n < 10; n++) print $0 \"#\" n }'"),
    "ascii-words.txt": ("words.txt", "grep -aE '^[A-Za-z]+$' | sort"),
    "some-words.txt": ("words.txt", "awk 'NR % 8 == 0'"),
    "some-words.csv": ("some-words.txt", CBT_CSV),
}


def warm_page_cache(path: Path) -> None:
    """Read `path`, so that the first contender does not wait for the disk.

    The bytes are copied, because the first access to each page is also slow in a virtual machine.
    """
    buffer = bytearray(1 << 17)
    with open(path, "rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


@dataclass(frozen=True)
class CorpusFile:
    """A path that is built when it is first used, so that cases left out cost nothing."""

    directory: Path
    name: str

    def __fspath__(self) -> str:
        path = self.directory / self.name
        if not path.exists():
            self.build(path)
        for file in path.iterdir() if path.is_dir() else [path]:
            warm_page_cache(file)
        return str(path)

    def build(self, path: Path) -> None:
        source_name, recipe = RECIPES[self.name]
        source = os.fspath(CorpusFile(self.directory, source_name)) if source_name else os.devnull
        print(f"building {path}", file=sys.stderr)
        self.directory.mkdir(parents=True, exist_ok=True)
        partial_path = f"{path}.partial"
        script = f'rm -rf "$2"; {{ {recipe}; }} <"$1" >"$2"'
        subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script, "recipe", source, partial_path],
            env=os.environ | {"LC_ALL": "C", "PYTHON": sys.executable},
            check=True,
        )
        Path(partial_path).rename(path)
