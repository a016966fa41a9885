"""Decides whether a run may start in its folder, or go on from what is there."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

from edgenmt.runtime.bundle.model_info import ModelInfo
from edgenmt.runtime.bundle.storage import is_vacant
from edgenmt.runtime.errors import InputError
from edgenmt.toolkit.checkpoint import CHECKPOINT
from edgenmt.toolkit.training.run_store import Record, read_record
from edgenmt.toolkit.training.settings import TrainingSettings, flag

logger = logging.getLogger(__name__)

# These belong to the machine, or to the saving, and not to what is learnt.
_MAY_CHANGE = {"out", "resume", "device", "precision", "threads", "save_minutes", "save_fp16"}
# Files may move or be saved in another form, so what counts is what is read from them.
_JUDGED_BY_CONTENT = {
    "src",
    "tgt",
    "corpus",
    "dev_src",
    "dev_tgt",
    "dev_corpus",
    "columns",
    "encoding",
    "quotes",
    "init",
}
_INSTEAD = "or start a new run from its weights with --init and another --out"


def find_earlier_run(settings: TrainingSettings) -> Record | None:
    """The run to resume, if there is one. A run that would be lost is refused."""
    out = settings.out
    if not settings.resume:
        CHECKPOINT.check_destination(out)
    record = read_record(out)
    if not settings.resume:
        if record and record.status == "unfinished":
            raise InputError(
                f"{out} holds an unfinished run at step {record.steps_done:,}; "
                "add --resume to go on with it, or delete it or choose another --out"
            )
        return None
    CHECKPOINT.check_destination(out, keep_others=True)
    if is_vacant(out):
        logger.warning(f"{out} holds no run to resume, so this one starts at the beginning")
    elif not record or record.status == "diverged":
        fault = "a run that diverged" if record else "a model but no run"
        raise InputError(f"{out} holds {fault}, which cannot be resumed; start from its weights with --init")
    return record


def resumed_settings(settings: TrainingSettings, record: Record, info: ModelInfo) -> TrainingSettings:
    """What is not given stays as it was, and a change is refused."""
    languages = {"src_lang": info.source_language, "tgt_lang": info.target_language}
    in_effect = asdict(record.recipe) | languages | {"arch": info.architecture, "hidden_size": info.hidden_size}
    fixed = [field.name for field in fields(settings) if field.name not in _MAY_CHANGE | _JUDGED_BY_CONTENT]
    changes = []
    for name in fixed:
        before = record.settings.get(name, in_effect.get(name))
        if (now := getattr(settings, name)) not in (None, before):
            changes.append(f"{flag(name)} was {'not given' if before is None else before} and is now {now}")
    if settings.init and not _starts_alike(settings, record):
        changes.append(f"--init was {'another checkpoint' if 'init' in record.settings else 'not given'}")
    if changes:
        raise InputError(f"cannot resume {settings.out}: {', '.join(changes)}; give what it had, {_INSTEAD}")
    saved: dict[str, Any] = {name: record.settings.get(name) for name in (*fixed, "init")}
    return replace(settings, **saved)


def require_same_data(settings: TrainingSettings, record: Record, fingerprints: Mapping[str, str]) -> None:
    training = [path for path in (settings.src, settings.tgt, *settings.corpus) if path]
    dev = [path for path in (settings.dev_src, settings.dev_tgt, *settings.dev_corpus) if path]
    for part, paths in (("training", training), ("dev", dev or training)):
        if fingerprints[part] != record.fingerprints.get(part):
            raise InputError(
                f"cannot resume {settings.out}: the {part} pairs of {', '.join(map(str, paths))} are not those that "
                f"it began with; give the same text, read the same way, {_INSTEAD}"
            )


def init_fingerprint(settings: TrainingSettings) -> dict[str, str]:
    return {"init": CHECKPOINT.read_index(settings.init)["files"]["weights.safetensors"]} if settings.init else {}


def _starts_alike(settings: TrainingSettings, record: Record) -> bool:
    """A resumed run does not need the checkpoint that it began from, which may be gone or have been replaced."""
    if not settings.init or "init" not in record.settings:
        return False
    if not settings.init.exists() or settings.init.resolve() == record.settings["init"].resolve():
        return True
    return init_fingerprint(settings)["init"] == record.fingerprints.get("init")
