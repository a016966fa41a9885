"""Programs' catalogues and workbooks as corpora."""

import json
import shutil
import subprocess

import openpyxl
import pytest

from edgenmt.runtime import InputError
from edgenmt.runtime.io.columns import ReadOptions
from edgenmt.toolkit.data.readers.formats import read_aligned_files, read_corpus_file
from tests.conftest import skip_outside_ci

PO = r"""msgid ""
msgstr "Language: es\nContent-Type: text/plain; charset=ISO-8859-1\nPlural-Forms: nplurals=2; plural=n != 1;\n"

msgctxt "menu"
msgid "_Open"
msgstr "_Abrir"

#, fuzzy
msgid "Close"
msgstr "Cerca"

msgid "Quit"
msgstr ""

#, c-format
msgid "%d year"
msgid_plural "%d years"
msgstr[0] "%d año"
msgstr[1] "%d años"

#~ msgid "Old"
#~ msgstr "Viejo"
""".encode("latin-1")
PAIRS = {("Open", "Abrir"), ("%d year", "%d año"), ("%d years", "%d años")}


def usable(pairs):
    return {(pair.source, pair.target) for pair in pairs if pair.source and pair.target and not pair.problem}


def read(path, source="en", target="es"):
    return usable(read_corpus_file(path, ReadOptions(source_language=source, target_language=target)))


@pytest.fixture
def po(tmp_path):
    (tmp_path / "es.po").write_bytes(PO)
    return tmp_path / "es.po"


def test_po_gives_its_approved_messages_in_either_direction(po, caplog):
    assert read(po) == PAIRS
    assert "is read as" not in caplog.text  # the header declares the encoding
    assert read(po, "es", "en") == {pair[::-1] for pair in PAIRS}
    with pytest.raises(InputError, match="translates into es"):
        read(po, "en", "fr")


@pytest.mark.parametrize("order", ["little", "big"])
def test_mo_gives_the_pairs_of_its_po(po, order):
    if not shutil.which("msgfmt"):
        skip_outside_ci("gettext is not installed")
    mo = po.with_suffix(".mo")
    subprocess.run(["msgfmt", f"--endianness={order}", "-o", mo, po], check=True)
    assert read(mo) == PAIRS
    mo.write_bytes(mo.read_bytes()[:-9])
    with pytest.raises(InputError, match="cut short"):
        read(mo)


@pytest.mark.parametrize(
    "document",
    [
        '<xliff version="1.2"><file source-language="en" target-language="es"><body>'
        '<trans-unit id="a"><source>&amp;Save <g id="1">all</g></source><target>&amp;Guardar todo</target></trans-unit>'
        '<trans-unit id="b"><source>No</source><target state="needs-review-translation">Sí</target></trans-unit>'
        '<trans-unit id="c"><source>Quit</source></trans-unit></body></file></xliff>',
        '<xliff version="2.0" srcLang="es" trgLang="en"><file id="f"><unit id="a"><segment>'
        '<source>Guardar <pc id="1">todo</pc></source><target>Save all</target></segment></unit></file></xliff>',
    ],
)
def test_xliff_gives_its_approved_units(tmp_path, document):
    (tmp_path / "a.xlf").write_text(document, encoding="utf-8")
    assert read(tmp_path / "a.xlf") == {("Save all", "Guardar todo")}


def test_a_workbook_gives_its_visible_tables(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [("Notes", "Spanish", "English"), *(("checked", *pair[::-1]) for pair in PAIRS)]:
        workbook.active.append(row)
    hidden = workbook.create_sheet()
    hidden.sheet_state = "hidden"
    for row in [("en", "es"), ("Old", "Viejo")]:
        hidden.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == PAIRS


def test_json_catalogues_are_paired_by_key_and_by_icu_branch(tmp_path):
    english = {"menu": {"open": "_Open", "new": "New"}, "age": "{n, plural, one {# year} other {# years}}"}
    spanish = {"age": "{n, plural, other {# años} one {# año}}", "menu": {"old": "Viejo", "open": "_Abrir"}}
    paths = tmp_path / "en.json", tmp_path / "es.json"
    for path, catalogue in zip(paths, (english, spanish), strict=True):
        path.write_text(json.dumps(catalogue))
    pairs = usable(read_aligned_files(*paths, ReadOptions()))
    assert pairs == {("Open", "Abrir"), ("{n} year", "{n} año"), ("{n} years", "{n} años")}
