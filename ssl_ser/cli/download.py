"""`lightning download`"""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from ssl_ser.corpora.catalog import usual_folder
from ssl_ser.corpora.downloads import DOWNLOADS, download
from ssl_ser.errors import require


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("lightning download", description="Fetch open corpora, and verify them.")
    parser.add_argument("corpus", nargs="+", help=", ".join(DOWNLOADS))
    parser.add_argument("--output_dir", help="the folder to make the corpus's folder in; by default $SSL_SER_DATA")
    parser.add_argument("--source", help="another address of the same archive, or a copy of it on disk")
    options = parser.parse_args(arguments)
    names = list(dict.fromkeys(name for word in options.corpus for name in word.lower().split(",") if name))
    for name in names:
        require(
            name in DOWNLOADS,
            f"There is no download named '{name}'. Choose from: {', '.join(DOWNLOADS)}. Other corpora come from "
            "their makers, some after a form or an agreement; docs/corpora.md says how to lay them out.",
        )
    require(len(names) == 1 or not options.source, "--source is one archive. Name one corpus with it.")
    for name in names:
        corpus, _, subset = name.partition("/")
        folder = Path(options.output_dir).expanduser() / corpus if options.output_dir else usual_folder(corpus)
        download(name, folder, options.source)
        spec = f"{corpus}:{folder / subset}" if options.output_dir or subset else corpus
        print(f"{name} is in {folder / subset}. To look at it: lightning check {shlex.quote(spec)}")
    return 0
