import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ssl_ser.data.store import TensorStore, digest


def entry(number):
    return {"x": np.full(1000, number, np.float32)}


def size(folder):
    return sum(path.stat().st_size for path in folder.glob("*/*"))


def test_the_bound_holds_and_what_is_in_use_stays(tmp_path):
    store = TensorStore(tmp_path, 50_000)
    for number in range(60):
        store.put(digest(number), entry(number))
        os.utime(store._path(digest(number)), (number, number))
        assert store.get(digest(0))["x"][0] == 0
        assert size(tmp_path) <= 50_000
    assert store.get(digest(59)) and not store.get(digest(1))


def test_what_a_kill_leaves_is_a_miss_and_is_swept(tmp_path):
    TensorStore(tmp_path, 1e6).put(digest(0), entry(0))
    (path,) = tmp_path.glob("*/*")
    path.write_bytes(path.read_bytes()[:100])
    leftover = path.with_name(".half.partial")
    leftover.touch()
    os.utime(leftover, (0, 0))
    store = TensorStore(tmp_path, 1e6)
    assert store.get(digest(0)) == {}
    store.put(digest(0), entry(7))
    assert store.get(digest(0))["x"][0] == 7 and not leftover.exists()


def test_parallel_runs_never_read_half_an_entry(tmp_path):
    def work(seed):
        store, hits = TensorStore(tmp_path, 40_000), 0
        for number in np.random.default_rng(seed).integers(20, size=200).tolist():
            if found := store.get(digest(number)):
                assert np.array_equal(found["x"], entry(number)["x"])
                hits += 1
            store.put(digest(number), entry(number))
        return hits

    with ThreadPoolExecutor(4) as pool:
        assert min(pool.map(work, range(4))) > 0


def test_a_cache_that_cannot_be_written_is_only_a_miss(tmp_path):
    (tmp_path / "file").touch()
    store = TensorStore(tmp_path / "file", 1e6)
    store.put(digest(0), entry(0))
    assert store.get(digest(0)) == {}
