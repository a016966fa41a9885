"""Teaches with a Hugging Face translation model: Marian (OPUS-MT), NLLB, M2M-100 or T5."""

import json
import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from edgenmt.runtime.backends.base import Capacity
from edgenmt.runtime.errors import InputError
from edgenmt.runtime.languages import best_matches, normalize_tag, primary_language
from edgenmt.runtime.search.batching import batches_by_length
from edgenmt.runtime.text.normalize import normalize
from edgenmt.runtime.text.repetition import surplus_positions
from edgenmt.runtime.text.words import TOKEN, character_kinds
from edgenmt.toolkit.distillation.teacher import Lesson
from edgenmt.toolkit.errors import TrainingError
from edgenmt.toolkit.model.characters import cpu_has_bf16

logger = logging.getLogger(__name__)

_FAMILIES = {"marian": "Marian", "m2m_100": "NLLB, M2M-100", "t5": "T5", "mt5": "mT5"}  # by `model_type`
_LONGEST_SOURCE = 250  # tokens; these models are trained on sentences, and most have 512 positions
_BATCH_TOKENS = {"cpu": 1500, "cuda": 12_000}  # of sources, times the beam
_FEWEST_COPIED_WORDS = 2  # in lowercase; a name or a single word may well be the same in both languages
_COPIED_SHARE = 0.9


class Direction(NamedTuple):
    """How to make a model translate from one language into another."""

    languages: tuple[str, str]
    prefix: str = ""  # of each source
    first_token: int | None = None  # of each translation


class HuggingFaceTeacher:
    """Translates with a model from the Hugging Face hub or a folder. None of the model's own code is run."""

    takes_paragraphs = False

    def __init__(
        self,
        name: str,
        languages: tuple[str | None, str | None],
        prefix: str | None,
        beam_size: int,
        device: str,
        threads: int | None = None,
    ) -> None:
        if device not in ("auto", "cpu", "cuda"):
            raise InputError(f"PyTorch runs a Hugging Face model, so --backend cannot be {device}; give cpu or cuda")
        if threads:
            torch.set_num_threads(threads)
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError("PyTorch finds no CUDA device; leave out --backend, or install PyTorch with CUDA")
        self._device = "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        config = _load(transformers.AutoConfig, name)
        if config.model_type not in _FAMILIES:
            families = ", ".join(_FAMILIES.values())
            raise InputError(f"{name} is a {config.model_type} model; give a translation model: {families}")
        self._tokenizer = _load(transformers.AutoTokenizer, name)
        self._direction = _choose_direction(name, config, self._tokenizer, languages, prefix)
        # T5 overflows in fp16.
        in_bf16 = torch.cuda.is_bf16_supported(including_emulation=False) if self._device == "cuda" else cpu_has_bf16()
        dtype = torch.bfloat16 if in_bf16 else torch.float32
        self._model = _load(transformers.AutoModelForSeq2SeqLM, name, dtype=dtype).to(self._device).eval()
        self._beam_size = beam_size
        self.languages = self._direction.languages
        # Rounded alike, so that a run can be resumed on a machine that uses the other number format.
        weights = sum(sum(weight.flatten()[:1000].bfloat16().tolist()) for weight in self._model.parameters())
        self.identity = json.dumps([Path(name).name, f"{weights:.4g}", self._direction, beam_size])
        how = f", with the prefix {self._direction.prefix!r}" if self._direction.prefix else ""
        size = self._model.num_parameters() / 1e6
        logger.info(f"{name}: {size:.0f}M parameters, {' to '.join(self.languages)}{how}; on {self._device}")

    def teach(self, sources: Sequence[str]) -> list[Lesson]:
        ids = self._tokenizer([self._direction.prefix + source for source in sources])["input_ids"]
        lessons = {index: Lesson(fault=fault) for index, row in enumerate(ids) if (fault := self._source_fault(row))}
        capacity = Capacity(batch_tokens=_BATCH_TOKENS[self._device] // self._beam_size)
        usable = [index for index in range(len(sources)) if index not in lessons]
        for batch in batches_by_length(usable, [len(row) for row in ids], capacity):
            for index, rows in zip(batch, self._generate([ids[index] for index in batch]), strict=True):
                texts = [normalize(text) for text in self._tokenizer.batch_decode(rows, skip_special_tokens=True)]
                faults = [self._fault(sources[index], *output) for output in zip(texts, rows, strict=True)]
                sound = [text for text, fault in zip(texts, faults, strict=True) if not fault]
                lessons[index] = Lesson(fault=faults[0]) if faults[0] else Lesson(sound)
        return [lessons[index] for index in range(len(sources))]

    def _generate(self, sources: list[list[int]]) -> list[list[list[int]]]:
        """Return the token ids of each source's hypotheses, best first, without the decoder's start token."""
        inputs = self._tokenizer.pad({"input_ids": sources}, return_tensors="pt").to(self._device)
        try:
            with torch.inference_mode():
                outputs = self._model.generate(
                    **inputs,
                    num_beams=self._beam_size,
                    num_return_sequences=self._beam_size,
                    do_sample=False,
                    max_new_tokens=2 * max(map(len, sources)) + 10,
                    forced_bos_token_id=self._direction.first_token,
                    forced_eos_token_id=None,  # so that a translation that never ends can be told
                )
        except torch.OutOfMemoryError as error:
            raise TrainingError("the GPU ran out of memory; lower --beam-size, or give --backend cpu") from error
        rows: list[list[list[int]]] = outputs[:, 1:].reshape(len(sources), self._beam_size, -1).tolist()
        return rows

    def _source_fault(self, ids: Sequence[int]) -> str:
        if len(ids) > _LONGEST_SOURCE:
            return "too long"
        return "unknown characters" if self._tokenizer.unk_token_id in ids else ""

    def _fault(self, source: str, text: str, ids: Sequence[int]) -> str:
        if self._tokenizer.eos_token_id not in ids:
            return "looping"
        return "unknown characters" if self._tokenizer.unk_token_id in ids else output_fault(source, text)


def output_fault(source: str, translation: str) -> str:
    """Return `empty`, `looping` or `copied` if a translation is so, and else an empty string."""
    read, written = (
        [text[slice(*m.span())] for m in TOKEN.finditer(character_kinds(text))] for text in (source, translation)
    )
    if not written or (any(map(str.isalpha, source)) and not any(map(str.isalpha, translation))):
        return "empty"
    if surplus_positions(*([token.strip().casefold() for token in tokens] for tokens in (written, read))):
        return "looping"
    words = [token.strip() for token in read if token.strip().isalpha() and not token.strip().istitle()]
    copies = sum(word in map(str.strip, written) for word in words)
    return "copied" if copies >= max(_FEWEST_COPIED_WORDS, _COPIED_SHARE * len(words)) else ""


def _load(kind: Any, name: str, **options: object) -> Any:
    try:
        return kind.from_pretrained(name, trust_remote_code=False, **options)
    except Exception as error:  # the hub, the tokenisers and the weights' readers share no narrower base
        if "trust_remote_code" in str(error):
            raise InputError(f"{name} needs its own code, which edgenmt never runs; choose another teacher") from None
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot load {name} ({cause}); give a checkpoint, a bundle, or a Hugging Face model's name or folder"
        ) from error


def _choose_direction(
    name: str, config: Any, tokenizer: Any, wanted: tuple[str | None, str | None], prefix: str | None
) -> Direction:
    """Find the language tokens or the prefix by which a model knows the wanted languages."""
    vocabulary: dict[str, int] = tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {})
    own = [
        getattr(tokenizer, side, None) if config.model_type == "marian" else None
        for side in ("source_lang", "target_lang")
    ]
    own = [tag if tag and len(primary_language(tag)) == 2 else None for tag in own]  # not a group, such as `mul`
    source, target = wanted[0] or own[0], wanted[1] or own[1]
    if not (source and target):
        raise InputError(f"{name} does not say which languages to translate; give --src-lang and --tgt-lang")
    languages = _as_tag(source), _as_tag(target)
    if any(tag and primary_language(tag) != primary_language(asked) for tag, asked in zip(own, languages, strict=True)):
        direction = f"{own[0] or source} to {own[1] or target}"
        raise InputError(f"{name} translates {direction}, not {source} to {target}; choose another teacher")
    if config.model_type == "m2m_100":
        pattern = r"__([a-z]{2,3})__|([a-z]{3}_[A-Z][a-z]{3})"  # M2M-100's tokens, and NLLB's
        tokenizer.src_lang = _language_token(name, source, _tokens_like(pattern, vocabulary)).strip("_")
        first = vocabulary[_language_token(name, target, _tokens_like(pattern, vocabulary))]
        return Direction(languages, prefix or "", first)
    if prefix is not None:
        return Direction(languages, f"{prefix.rstrip()} ".lstrip())
    if tokens := _tokens_like(r">>(\w+)<<|<2(\w+)>", vocabulary):  # a Marian model of many targets, and MADLAD's T5
        return Direction(languages, f"{_language_token(name, target, tokens)} ")
    if config.model_type == "marian":
        return Direction(languages)
    tasks = {
        key: task
        for key, task in (getattr(config, "task_specific_params", None) or {}).items()
        if key.startswith("translation_")
    }
    if task := tasks.get("translation_{}_to_{}".format(*map(primary_language, languages))):
        return Direction(languages, task.get("prefix", ""))
    known = ", ".join(key.removeprefix("translation_").replace("_", " ") for key in tasks)
    raise InputError(
        f"{name} lists {f'only {known}' if known else 'no translation task'}; "
        f"if it translates {source} to {target}, give the --prefix that it was trained with"
    )


def _tokens_like(pattern: str, vocabulary: Iterable[str]) -> dict[str, str]:
    """Return the language tokens that match a pattern, by the code in each."""
    matches = filter(None, map(re.compile(pattern).fullmatch, vocabulary))
    return {match[1] or match[2]: match[0] for match in matches}


def _language_token(name: str, language: str, tokens: dict[str, str]) -> str:
    """Return a model's token for a language, which is given as the model's own code or as any other."""
    if language in tokens:
        return tokens[language]
    codes = sorted(tokens)
    found = [codes[index] for index in best_matches(language, [normalize_tag(code) for code in codes])]
    if len(found) > 1:
        raise InputError(f"{name} has several codes for {language}; give one of {', '.join(found)}")
    if not found:
        raise InputError(f"{name} has no code for {language}; give one of its own, such as {', '.join(codes[:3])}")
    return tokens[found[0]]


def _as_tag(code: str) -> str:
    """Turn a model's code, such as NLLB's `deu_Latn`, into the language tag that the corpus gets."""
    return primary_language(code) if re.fullmatch("[a-z]{3}_[A-Z][a-z]{3}", code) else code
