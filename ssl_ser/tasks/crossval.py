"""Cross-validation: a run for each fold, seed and pair of corpora, pooled into one result."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from copy import copy, deepcopy
from dataclasses import replace
from itertools import permutations, product
from typing import Any

import numpy as np

from ssl_ser.data.datamodule import EmotionData
from ssl_ser.errors import require
from ssl_ser.evaluation.outcome import Outcome
from ssl_ser.evaluation.results import RESULTS, write_results
from ssl_ser.evaluation.scores import emotion_scores
from ssl_ser.tasks.checkpoints import BEST, LAST
from ssl_ser.tasks.fit import Experiment, announce
from ssl_ser.tasks.tracking import Session, Tracking

log = logging.getLogger(__name__)

_OWN_OPTIONS = ("seeds", "matrix", "keep_models")
_LISTS = ("skipped_as_too_short", "test_speakers_with_namesakes")
_OF_EACH_RUN = ("seed", "fold", "speakers", "clips", "split_fingerprint", "selected_step", "statistics", "held_out")


def cross_validate(
    whole: Experiment, tracking: Tracking, seeds: Sequence[int], matrix: bool, keep_models: bool
) -> dict[str, Any] | None:
    """Returns the pooled results on rank 0. Runs that finished earlier are read, not repeated."""
    data, trainer = whole.data, whole.make_trainer()
    require(
        not (data.specs["test"] or data.rule.test_speakers or data.rule.fold),
        "crossval chooses the test speakers itself, so it takes no --data.test, --data.test_speakers or --data.fold. "
        "Use --data.folds, or --data.target for another corpus.",
    )
    if trainer.is_global_zero:
        whole.run.check(whole.config)
    data.rule = replace(data.rule, cross_validation=True)
    runs = list(_plan(whole, seeds, matrix))
    each = [run.inputs(trainer) for _, run in runs]
    inputs = {name: [own[name] for own in each] for name in each[0]}

    with ExitStack() as stack:
        session, cache, outcomes = Session(), None, []
        if trainer.is_global_zero:
            run_id = stack.enter_context(whole.run.claim(whole.config, inputs, None))
            log.info(f"Run folder: {whole.run.path}")
            session = stack.enter_context(tracking.session(whole.run.path, run_id, whole.config))
        for index, own_inputs in enumerate(each):
            source, run = runs.pop(0)  # so that a finished run's model is freed
            run.data.cache = cache
            outcome = _finish(run, own_inputs, session, with_map=index == 0, keep_model=keep_models)
            cache = None if run.task.source.fits_to_audio else run.data.cache
            outcome.test = [row._replace(source=source) for row in outcome.test]
            scores = emotion_scores(outcome.test, outcome.protocol["labels"], with_intervals=False)
            outcome.protocol |= {"name": run.run.path.name, "uar": scores.get("uar")}
            log.info(f"{index + 1}/{len(each)} {run.run.path.name}" + (f": UAR {scores['uar']:.3f}" if scores else ""))
            outcomes.append(outcome)
        if not trainer.is_global_zero:
            return None
        pooled = _pool(outcomes, seeds)
        results = write_results(whole.run.path, pooled)
        session.report(whole.run.path, pooled, results)
    return results


def _plan(whole: Experiment, seeds: Sequence[int], matrix: bool) -> Iterator[tuple[str, Experiment]]:
    """Every run, with its split checked, before any of them trains."""

    def fresh(parts: Any) -> Any:
        return deepcopy(parts, {id(whole.task.source): whole.task.source})  # its files are read only once

    for number, data in enumerate(_pairs(whole) if matrix else [whole.data]):
        pair = replace(whole, task=fresh(whole.task), data=data)
        pair.load_data()
        announce(data.splits)
        require(
            pair.task.inspect(data), "crossval needs predictions to score. Give labelled clips, and a probe a weight."
        )
        require(data.splits.folds > 1, "There are no speakers to divide into folds. Give a corpus with labels.")
        source = data.splits.train[0].corpus if matrix else ""
        for fold, seed in product(range(data.splits.folds), seeds):
            name = f"{f'pair{number}-' * matrix}fold{fold}-seed{seed}"
            config = {key: value for key, value in whole.config.items() if key not in _OWN_OPTIONS}
            config |= {"run_dir": str(whole.run.path / "folds" / name), "seed_everything": seed}
            config["data"] = config["data"] | data.specs | {"labels": data.labels or None, "fold": fold}
            task, checkpoints, options = fresh((pair.task, whole.checkpoints, whole.trainer_options))
            run = Experiment(task, copy(data), checkpoints, options, config)
            run.data.choose_fold(fold)
            run.task.inspect(run.data)
            run.check_encoder_history()
            yield source, run


def _pairs(whole: Experiment) -> Iterator[EmotionData]:
    """Each corpus as the source for each other one, on the classes that all share."""
    data = whole.data
    require(
        len(data.specs["train"]) > 1 and not data.specs["target"],
        "--matrix takes two or more corpora in --data.train, and no --data.target.",
    )
    data.plan(whole.task.objectives.columns())
    for source, target in permutations(data.specs["train"], 2):
        pair = copy(data)
        pair.specs, pair.labels = data.specs | {"train": [source], "target": [target]}, data.splits.classes
        yield pair


def _finish(run: Experiment, inputs: dict[str, Any], session: Session, with_map: bool, keep_model: bool) -> Outcome:
    folder = run.run.path
    if (folder / RESULTS).exists():
        return Outcome.load(folder)
    trainer = run.make_trainer()
    run.build()
    if not trainer.is_global_zero:
        return run.train_and_test(trainer, None, with_map)
    with run.run.claim(run.config, inputs, run.data.splits):
        outcome = run.train_and_test(trainer, session.logger(prefix=folder.name), with_map)
        if keep_model:
            run.export(outcome)
        write_results(folder, outcome, with_report=False)
        for name in (LAST, BEST):
            (folder / name).unlink(missing_ok=True)
    return outcome


def _pool(outcomes: Sequence[Outcome], seeds: Sequence[int]) -> Outcome:
    protocols = [outcome.protocol for outcome in outcomes]
    each_run = ("name", "uar", *_OF_EACH_RUN)
    protocol = {name: value for name, value in protocols[0].items() if name not in each_run}
    protocol |= {
        "synthetic": any(own["synthetic"] for own in protocols),
        "heard_in_pretraining": any(own.get("heard_in_pretraining") for own in protocols),
        "unscored_clips": sum(own["unscored_clips"] for own in protocols),
        **{key: sorted({name for own in protocols for name in own[key]}) for key in _LISTS},
        "seeds": list(seeds),
        "folds": [{name: own.get(name) for name in each_run} for own in protocols],
    }
    return Outcome(
        [row for outcome in outcomes for row in outcome.test],
        protocol,
        [row for outcome in outcomes for row in outcome.validation],
        np.mean([outcome.layer_weights for outcome in outcomes], 0).tolist(),
        outcomes[0].points,
    )
