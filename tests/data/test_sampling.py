import random
from collections import Counter
from itertools import pairwise

import pytest

from ssl_ser.data.names import as_list
from ssl_ser.data.packing import fill
from ssl_ser.data.sampling import TrainingBatches, scoring_batches
from tests.tiny import clip


def clips(rng, count, corpus="c"):
    return [clip(str(i), corpus=corpus, samples=rng.randint(400, 5000)) for i in range(count)]


def epochs(batches, count):
    taken = []
    for _ in range(count):
        for batch in batches:
            batches.consumed += 1
            taken.append(batch)
    return taken


@pytest.mark.parametrize("seed", range(20))
def test_fill_keeps_order_and_wastes_no_room(seed):
    rng = random.Random(seed)
    sizes = [rng.randint(0, 120) for _ in range(50)]
    runs = list(fill(sizes, int, 100))
    assert [size for run in runs for size in run] == sizes
    assert all(sum(run) <= 100 or len(run) == 1 for run in runs)
    assert all(sum(run) + following[0] > 100 for run, following in pairwise(runs))


@pytest.mark.parametrize("seed", range(10))
def test_batches_keep_the_budget_and_each_share(seed):
    rng = random.Random(seed)
    labelled, unlabelled = clips(rng, 120, "a") + clips(rng, 40, "b"), clips(rng, 25, "u")
    everything = labelled + unlabelled
    taken = epochs(TrainingBatches(labelled, unlabelled, 80000, 0.25, seed), 3)
    for batch in taken:
        assert {everything[i].corpus for i in batch} == {"a", "b", "u"}
        assert 55000 < sum(everything[i].samples for i in batch if i < 160) <= 60000
        assert 15000 < sum(everything[i].samples for i in batch if i >= 160) <= 20000
    counts = Counter(i for batch in taken for i in batch if i < 160)
    assert len(counts) == 160 and max(counts.values()) - min(counts.values()) <= 1


def test_ranks_deal_out_one_sequence():
    own = clips(random.Random(0), 50)
    ranks = [epochs(TrainingBatches(own, [], 9000, 0.5, 1, rank, 3), 1) for rank in range(3)]
    dealt = [batch for turn in zip(*ranks, strict=True) for batch in turn]
    assert dealt == epochs(TrainingBatches(own, [], 9000, 0.5, 1), 2)[: len(dealt)]


def test_reading_ahead_consumes_nothing():
    own = clips(random.Random(0), 50)
    unbroken, batches = epochs(TrainingBatches(own, [], 9000, 0.5, 1), 2), TrainingBatches(own, [], 9000, 0.5, 1)
    list(batches)
    batches.consumed = 4
    assert list(batches) == unbroken[4 : 4 + len(batches)]


@pytest.mark.parametrize("ranks", [1, 2, 3, 9])
def test_scoring_gives_each_rank_work_and_each_clip_a_turn(ranks):
    dealt = [scoring_batches(clips(random.Random(0), 7), 6000, rank, ranks) for rank in range(ranks)]
    assert all(dealt) and {i for own in dealt for batch in own for i in batch} == set(range(7))


@pytest.mark.parametrize("text", ["03,no", "[03,no]", " [ '03', \"no\" ] ", "03, no,"])
def test_lists_stay_text(text):
    assert as_list(text) == ["03", "no"]
