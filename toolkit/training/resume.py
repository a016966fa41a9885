"""Decides whether a run may start in its folder, or resume the run that is saved there."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgenmt.runtime.bundle.model_info import ModelInfo
from edgenmt.runtime.bundle.storage import is_vacant
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.languages import normalize_tag
from edgenmt.toolkit.checkpoint import CHECKPOINT, weights_checksum
from edgenmt.toolkit.training.config import parse_values
from edgenmt.toolkit.training.run_store import READER_VERSION, RunRecord, read_record
from edgenmt.toolkit.training.settings import SPECS, TrainingSettings, flag, preset_value

logger = logging.getLogger(__name__)

_OR_START_ANEW = "or start a new run from its weights with --init and another --out"


def find_run_to_resume(settings: TrainingSettings) -> RunRecord | None:
    """Return the saved run that `--resume` continues, or None to start a new one.

    A new run is refused if it would replace an unfinished run, and warns if it will replace a finished model.
    """
    out = settings.out
    CHECKPOINT.check_destination(out, keep_others=settings.resume)
    record = read_record(out)
    if is_vacant(out):
        if settings.resume:
            logger.warning(f"{out} holds no run to resume, so this one starts at the beginning")
    elif settings.resume:
        if not record or record.status == "diverged":
            found = "a run that diverged" if record else "a model but no run"
            raise InputError(f"{out} holds {found}, which cannot be resumed; start from its weights with --init")
        return record
    elif record and record.status == "unfinished":
        raise InputError(
            f"{out} holds an unfinished run at step {record.steps_done:,}; "
            "add --resume to go on with it, or delete it or choose another --out"
        )
    else:
        logger.warning(
            f"{out} already holds a trained model, which this run will replace even if the new one is worse; "
            "to keep it, stop now and choose another --out"
        )
    return None


def resumed_settings(settings: TrainingSettings, record: RunRecord, info: ModelInfo) -> TrainingSettings:
    """Return the settings that a saved run continues with, refusing any change that affects training."""
    saved = parse_values(record.settings, settings.out / CHECKPOINT.index_file)
    # Giving the value that the run already has is no change, even if it came from a default.
    in_effect: dict[str, Any] = {name: preset_value(saved.get("preset"), name) for name in SPECS}
    in_effect |= record.recipe._asdict() | {"weight_decay": record.recipe.optimizer.weight_decay}
    in_effect |= {"src_lang": info.source_language, "tgt_lang": info.target_language}
    in_effect |= {"arch": info.architecture, "hidden_size": info.hidden_size} | saved
    for name in ("src_lang", "tgt_lang"):  # `spa` and `es` are one language
        if (tag := getattr(settings, name)) and normalize_tag(tag) == normalize_tag(in_effect[name]):
            in_effect[name] = tag
    fixed = [name for name, spec in SPECS.items() if spec.on_resume == "same value"]
    changes = [
        f"{flag(name)} was {'not given' if in_effect[name] is None else in_effect[name]} and is now {now}"
        for name in fixed
        if (now := getattr(settings, name)) not in (None, (), in_effect[name])
    ]
    if settings.init and "init" not in saved:
        changes.append("--init was not given")
    elif settings.init and not _is_same_init(settings.init, saved["init"], record):
        changes.append("--init was another checkpoint")
    if changes:
        raise InputError(f"cannot resume {settings.out}: {', '.join(changes)}; give what it had, {_OR_START_ANEW}")
    kept: dict[str, Any] = {name: saved.get(name) for name in (*fixed, "init")}
    return replace(settings, **kept | {"weight": saved.get("weight", ())})


def _is_same_init(given: Path, saved: Path, record: RunRecord) -> bool:
    """Tell whether `--init` names the run's first weights. Resuming does not read them, so they may be gone."""
    if not given.exists() or given.resolve() == saved.resolve():
        return True
    return weights_checksum(given) == record.fingerprints.get("init")


def require_same_data(settings: TrainingSettings, record: RunRecord, fingerprints: Mapping[str, str]) -> None:
    """Refuse to resume on other pairs than the run began with, unless a corrected corpus reader may be the cause."""
    training = [path for path in (settings.src, settings.tgt, *settings.corpus) if path]
    dev = [path for path in (settings.dev_src, settings.dev_tgt, *settings.dev_corpus) if path]
    for part, paths in (("training", training), ("dev", dev or training), ("replay", list(settings.replay))):
        if fingerprints.get(part) == record.fingerprints.get(part):
            continue
        change = f"the {part} pairs of {', '.join(map(str, paths))} are not those that"
        if record.reader_version == READER_VERSION or not {*settings.corpus, *settings.dev_corpus}.intersection(paths):
            remedy = f"give the same text, read the same way, {_OR_START_ANEW}"
            raise InputError(f"cannot resume {settings.out}: {change} it began with; {remedy}")
        logger.warning(
            f"{change} the run began with, perhaps only because its release read inline codes or headers wrongly; "
            "it goes on with them, so stop now if the files have changed"
        )
