"""One clip from the rows that name it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from ssl_ser.corpora.labels import label_key
from ssl_ser.corpora.problems import Problem, leave_out, refuse
from ssl_ser.corpora.utterance import Utterance, parse_number

_RATER_COLUMNS = ("rater", "rater_id", "annotator", "annotator_id", "worker", "worker_id")
_VOTE = (
    "Keep one row for each clip. If the rows are segments, name their times start and end. If they are raters, give a "
    "description with `raters: vote`, or put their votes in columns named votes_<class>."
)


def merge_rows(origin: str, rows: Iterable[Utterance], vote: bool) -> list[Utterance]:
    """Without a `vote`, the rows of a clip must agree."""
    clips = defaultdict(list)
    for row in rows:
        clips[row.path, row.channel, row.start or 0, row.end].append(row)
    problems, repeats = [], []
    for first, *others in clips.values():
        for row in others:
            if differences := _differences(first, row, vote):
                remedy = "Make the rows agree." if vote else _VOTE
                message = f"it is also on line {first.line}, with another {' and '.join(differences)}. {remedy}"
                problems.append(Problem("conflict", origin, row.line, str(row), message))
            elif not vote:
                message = f"the row repeats line {first.line}, and counts once. Remove it."
                repeats.append(Problem("duplicate", origin, row.line, str(row), message))
    refuse(problems)
    leave_out(repeats)
    return [_tally(own) if vote else own[0] for own in clips.values()]


def _differences(first: Utterance, row: Utterance, vote: bool) -> list[str]:
    names = [name for name in ("speaker", "corpus", "split", "raw") if getattr(first, name) != getattr(row, name)]
    if vote:
        return names
    names += ["label"] * (label_key(first.label or "") != label_key(row.label or ""))
    names += ["vote"] * (first.votes != row.votes)
    return names + [name for name in {**first.targets, **row.targets} if first.column(name) != row.column(name)]


def _tally(rows: Sequence[Utterance]) -> Utterance:
    """Labels become votes, and numbers their mean. The majority is found later, once synonyms are merged."""
    votes: Counter[str] = Counter()
    values = defaultdict(list)
    heard = set()
    for row in rows:
        rating = (row.label, *row.targets.items())
        if rating in heard and any(name in row.targets for name in _RATER_COLUMNS):
            continue
        heard.add(rating)
        votes.update(row.votes or ([row.label] if row.label else []))
        for column, cell in row.targets.items():
            values[column].append(cell)
    targets = {}
    for column, cells in values.items():
        numbers = [number for cell in cells if (number := parse_number(cell)) is not None]
        if column not in _RATER_COLUMNS and (len(set(cells)) == 1 or len(numbers) == len(cells)):
            targets[column] = cells[0] if len(set(cells)) == 1 else f"{fmean(numbers):.6g}"
    return replace(rows[0], label=None, votes=dict(votes), targets=targets)
