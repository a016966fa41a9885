"""Where the tests' stored models are, and a made-up language pair for models to learn."""

import itertools
import json
import random
import shutil
from pathlib import Path

from edgenmt.toolkit.data.corpus import Pair

ROOT = Path(__file__).parent.parent
STARTER = ROOT / "examples" / "starter-es-en"
REVERSE_STARTER = ROOT / "examples" / "starter-en-es"
TINY_BUNDLE = ROOT / "tests" / "fixtures" / "v1" / "subword" / "bundle"  # it has learnt PAIRS
ARCHITECTURES = ["subword", "word", "char"]
# These have learnt NAMED_PAIRS too, and have a record of their words.
NAMING_BUNDLES = {name: ROOT / "tests" / "fixtures" / "v4" / name / "bundle" for name in ARCHITECTURES}

_SUBJECTS = {"El niño": "The boy", "La mujer": "The woman", "Un perro": "A dog", "Mi amigo": "My friend"}
_VERBS = {"ve": "sees", "quiere": "wants", "busca": "seeks", "tiene": "has"}
_OBJECTS = {"agua": "water", "pan": "bread", "una casa roja": "a red house", "el libro": "the book", "sal": "salt"}
PAIRS = [
    Pair(f"{subject} {verb} {thing}.", f"{_SUBJECTS[subject]} {_VERBS[verb]} {_OBJECTS[thing]}.")
    for subject, verb, thing in itertools.product(_SUBJECTS, _VERBS, _OBJECTS)
]
random.Random(0).shuffle(PAIRS)
# A corpus that copies rare names, and translates one.
_NAMES = "Ana Ana Ana Zoraida Bruno Celia Darío Elvira Fermín Gisela Hugo Inés Jaime Karla Lope"
NAMED_PAIRS = [Pair(f"Mi amigo ve {name}.", f"My friend sees {name}.") for name in _NAMES.split()]
NAMED_PAIRS += [Pair(f"{es} ve Londres.", f"{en} sees London.") for es, en in _SUBJECTS.items()]

MEMORY = [
    Pair("No", "Nope"),
    Pair("Borrar «%s» ya", "Erase “%s” now"),
    Pair("Retire su tarjeta.", "Take your card!"),
    Pair("Quedan 3 de 10 billetes.", "Of 10 tickets, 3 remain."),
    Pair("Error. Vuelva a intentarlo.", "Oops, once more"),
    Pair("Espere 5 minutos.", "Wait five minutes."),
    Pair("Preguntas y respuestas", "Q & A"),
    *(Pair("Salir", target) for target in ("Exit", "Quit", "Quit", "Leave")),
]

# Mixed lengths, with words and letters that no vocabulary has.
SOURCES = [
    "Un perro quiere una casa roja, pan y agua",
    "sal",
    "El niño ve el libro.",
    "a ß extraordinariamente",
    "Mi amigo tiene \ufdd2",
    "pan pan",
]


def write_corpus(folder, pairs, name="train"):
    paths = folder / f"{name}.es", folder / f"{name}.en"
    for side, path in enumerate(paths):
        path.write_text("".join(f"{pair[side]}\n" for pair in pairs), encoding="utf-8")
    return paths


def relabelled(folder, source, target):
    """A copy of the tiny Spanish model that claims other languages."""
    manifest = shutil.copytree(TINY_BUNDLE, folder / f"{source}-{target}") / "manifest.json"
    manifest.write_text(
        json.dumps(json.loads(manifest.read_text()) | {"source_language": source, "target_language": target})
    )
    return manifest.parent


def as_read_by(reference, sentence):
    return sentence.tokens if reference.architecture == "char" else sentence.ids
