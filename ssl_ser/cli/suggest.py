"""`lightning suggest`"""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ssl_ser.errors import some


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "lightning suggest",
        description="Choose the unlabelled clips most worth a person's time, and model-label the confident rest.",
    )
    parser.add_argument("model", help="a run folder, or a model folder")
    parser.add_argument("corpora", nargs="+", metavar="audio", help="folders, manifests or known corpora")
    parser.add_argument("-n", "--count", type=int, default=100, help="how many clips to ask a person for (100)")
    parser.add_argument("--confidence", type=float, default=0.8, help="the least probability of a model label (0.8)")
    parser.add_argument("--output_dir", "--output", dest="output", type=Path, default=Path("suggestions"))
    parser.add_argument("--domain", help="standardise with this training corpus's statistics")
    parser.add_argument("--adapt", action="store_true", help="or with those of the given audio")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--precision", default="auto", help="auto, 32, bf16, 16, or on a CPU, int8")
    options = parser.parse_intermixed_args(arguments)

    from ssl_ser.tasks.suggesting import MODEL_LABELLED, TO_LABEL, suggest

    found = suggest(**vars(options))
    print(f"Scored {found.scored} clips.")
    if found.to_label:
        print(f"{len(found.to_label)} to label, the least sure first: {options.output / TO_LABEL}")
    if classes := Counter(own.clip.label for own in found.model_labelled):
        counts = some((f"{name} {count}" for name, count in classes.most_common()), 30)
        print(f"{classes.total()} model-labelled ({counts}): {options.output / MODEL_LABELLED}")
    else:
        print(f"No other clip reaches a probability of {options.confidence:g}, so none is model-labelled.")
    written = [options.output / TO_LABEL] * bool(found.to_label) + [options.output / MODEL_LABELLED] * bool(classes)
    if written:
        print(f"To learn from them, add to --data.train: {','.join(map(str, written))}")
    if found.failures:
        print(f"{len(found.failures)} recordings could not be read:\n  " + some(found.failures, 100, "\n  "))
    return 1 if found.failures else 0
