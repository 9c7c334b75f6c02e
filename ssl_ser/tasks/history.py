"""What an encoder heard in the runs that it came from. A test on that audio would flatter it."""

from collections.abc import Iterator
from pathlib import Path

from ssl_ser.data.datamodule import EmotionData
from ssl_ser.data.people import collections, identify, namesakes
from ssl_ser.data.splits import refuse_leaks
from ssl_ser.encoders.weights import PUBLISHED
from ssl_ser.errors import InputError, require, some
from ssl_ser.tasks.run_folder import RunFolder


def refuse_heard(checkpoint: str, data: EmotionData) -> None:
    for run in _ancestors(checkpoint):
        try:
            refuse_seen(run, data)
        except InputError as error:
            if not run.learned_without_labels():
                raise
            require(
                data.allow_heard_audio,
                f"{str(error).split('. ')[0]}. That run read no labels. To hold the test speakers out, pretrain on the "
                "labelled corpus as --data.train, with this run's split options; for all folds, give crossval the "
                "pretraining recipe. Or accept such scores with --data.allow_heard_audio true.",
            )
            data.splits.heard_in_pretraining = True


def refuse_seen(run: RunFolder, data: EmotionData) -> None:
    """Raise if an earlier run was trained on the speakers or the audio that `data` tests on."""
    earlier = run.splits()
    assert earlier is not None
    seen, shared, other = earlier.seen(), data.rule.shared_speakers, f"the training data of {run.path}"
    everyone = identify(seen + data.splits.test, collections(seen + data.splits.test, shared))
    seen, test = everyone[: len(seen)], everyone[len(seen) :]
    refuse_leaks(seen, test, "test", data.splits.allow_speaker_overlap, other)
    whole = {clip.path for clip in seen if clip.start is None and clip.end is None and clip.channel is None}
    parts = [clip for clip in test if clip.path in whole]
    require(not parts, f"The test set has parts of recordings in {other}: {some(parts, 3)}. Remove them from one side.")
    if shared is None:
        data.splits.namesakes = sorted({*data.splits.namesakes, *namesakes(seen, test)})


def _ancestors(checkpoint: str) -> Iterator[RunFolder]:
    """The runs that trained this encoder, the latest first, as far as their folders are still there."""
    visited = set()
    while checkpoint and (folder := Path(checkpoint).expanduser().absolute()) not in visited:
        visited.add(folder)
        run = RunFolder(folder)
        if not run.exists() and folder.name in ("model", PUBLISHED):
            run = RunFolder(folder.parent)
        if not run.exists():
            return
        if run.tuned_its_encoder():
            yield run
        checkpoint = run.encoder()
