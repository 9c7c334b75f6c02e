"""A Lightning `Trainer` with this package's defaults."""

from collections.abc import Sequence
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from ssl_ser.errors import InputError, require
from ssl_ser.models.hardware import choose_device, choose_precision, reuse_freed_memory
from ssl_ser.tasks.monitors import RunProgress

# The samplers know their rank, and the run folder has its own checkpoints.
FIXED = {"use_distributed_sampler": False, "enable_checkpointing": False, "inference_mode": False}
_PRECISIONS = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}


def make_trainer(options: dict[str, Any], callbacks: Sequence[Callback] = ()) -> Trainer:
    reuse_freed_memory()
    options = {"enable_model_summary": False, "num_sanity_val_steps": 0} | options
    given = options.get("callbacks") or []
    callbacks = [*(given if isinstance(given, list) else [given]), *callbacks]
    if options.get("enable_progress_bar") is not False and not any(isinstance(own, ProgressBar) for own in callbacks):
        callbacks = [*callbacks, RunProgress()]
    accelerator = options.get("accelerator", "auto")
    device_type = choose_device().type if accelerator in ("auto", "gpu") else str(accelerator)
    precision = _PRECISIONS[choose_precision(options.get("precision"), device_type)]
    logger = False if options.get("logger") in (None, True) else options["logger"]
    options.update(FIXED, callbacks=callbacks, precision=precision, logger=logger)
    try:
        trainer = Trainer(**options)
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise InputError(f"The --trainer options do not work here: {error}") from error
    require(
        getattr(trainer.strategy, "_start_method", "popen") == "popen",
        "Strategies that spawn or fork are not supported. Leave --trainer.strategy out: several devices use ddp.",
    )
    return trainer
