"""One line for a recording's channel, from its windows."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from ssl_ser.inference.recordings import Window
from ssl_ser.models.prediction import Prediction


@dataclass(frozen=True)
class Summary:
    recording: int
    channel: int | None
    seconds: float
    speech_seconds: float  # those that were scored
    uncertain_seconds: float
    windows: int  # those that were scored
    prediction: Prediction  # the windows' mean, weighted by their length
    shares: dict[str, float]  # of the scored time, by the windows' labels


def summarise(windows: Iterable[Window], threshold: float = 0.0) -> list[Summary]:
    """A summary for each recording and channel. A failure anywhere in a channel leaves its status `error`."""
    recordings = groupby(windows, lambda window: window.recording)
    return [_summary(channel, own, threshold) for _, part in recordings for channel, own in by_channel(part).items()]


def by_channel(windows: Iterable[Window]) -> dict[int | None, list[Window]]:
    channels = defaultdict(list)
    for window in windows:
        channels[window.channel].append(window)
    return channels


def _summary(channel: int | None, windows: Sequence[Window], threshold: float) -> Summary:
    read = [(own.prediction, own.end - own.start) for own in windows if own.prediction.status != "error"]
    scored = [(prediction, seconds) for prediction, seconds in read if prediction.scored]
    speech = math.fsum(seconds for _, seconds in scored)
    by_label: dict[str | None, float] = defaultdict(float)
    for prediction, seconds in scored:
        by_label[prediction.label] += seconds
    if scored:
        overall = _mean([(prediction, seconds / speech) for prediction, seconds in scored]).abstaining_below(threshold)
    else:
        overall = Prediction(status="too_short" if all(own.status == "too_short" for own, _ in read) else "no_speech")
    return Summary(
        recording=windows[0].recording,
        channel=channel,
        seconds=math.fsum(seconds for _, seconds in read),
        speech_seconds=speech,
        uncertain_seconds=math.fsum(seconds for prediction, seconds in scored if prediction.status == "uncertain"),
        windows=len(scored),
        prediction=overall if len(read) == len(windows) else replace(overall, label=None, status="error"),
        shares={name: round(by_label[name] / speech, 6) for name in overall.probabilities},
    )


def _mean(weighted: Sequence[tuple[Prediction, float]]) -> Prediction:
    """Numbers are averaged, and of a further head's classes, the one with the most time is taken."""
    first = weighted[0][0]
    means = {name: sum(own.probabilities[name] * share for own, share in weighted) for name in first.probabilities}
    targets: dict[str, str | float] = {}
    for column, example in first.targets.items():
        time: dict[str | float, float] = defaultdict(float)
        for own, share in weighted:
            time[own.targets[column]] += share
        if isinstance(example, str):
            targets[column] = max(time, key=time.__getitem__)
        else:
            targets[column] = sum(float(value) * share for value, share in time.items())
    return Prediction(
        label=max(means, key=means.__getitem__, default=None),
        probabilities=means,
        targets=targets,
        narrowband=sum(share for own, share in weighted if own.narrowband) > 0.5,
    )
