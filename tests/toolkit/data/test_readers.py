"""Every corpus format, as programs and people write it."""

import bz2
import csv
import gzip
import io
import json
import lzma
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgenmt.runtime import InputError
from edgenmt.runtime.io.columns import ReadOptions
from edgenmt.runtime.text.normalize import normalize
from edgenmt.toolkit.data.dataset import load_dataset
from edgenmt.toolkit.data.readers.formats import read_corpus_file
from edgenmt.toolkit.training.settings import TrainingSettings
from tests.tiny_models import PAIRS, write_corpus

AWKWARD = [
    ("Sí, claro; ¿por qué no?", "Yes, sure; why not?"),
    ('"Hola", dijo el niño.', '"Hello," said the boy.'),
    ('"Ven aquí."', '"Come here."'),
    ('Una pantalla de 5" & <más>', 'A 5" screen & <more>'),
    ("No", "No"),
    ("3,50", "3.50"),
    *PAIRS[:30],
]
CELL_PARTS = ["sol", "año", " ", ",", ";", '"', "'", "\n", "\\", "#", "|", "日本"]
CELLS = st.lists(st.sampled_from(CELL_PARTS), max_size=6).map(lambda parts: "a" + "".join(parts))
CREDIT = "CC-BY 2.0 (France) Attribution: tatoeba.org #{0} (A) & #{0}1 (B)"


def table(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def raw_tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def tmx(units, header='<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">', source="es-ES"):
    body = "\n".join(
        "<tu><note>a note</note>"
        + "".join(f'<tuv xml:lang="{language}"><seg>{text}</seg></tuv>' for language, text in unit.items())
        + "</tu>"
        for unit in units
    )
    return f'{header}\n<tmx version="1.4"><header srclang="{source}"/><body>\n{body}\n</body></tmx>\n'


UNITS = [{"EN-us": escape(en), "fr": "Bonjour", "es-ES": escape(es)} for es, en in AWKWARD]
FORMS = {
    "plain.tsv": raw_tsv(AWKWARD),
    "header.tsv": raw_tsv([("en", "es"), *(pair[::-1] for pair in AWKWARD)]),
    "excel.txt": table([("Spanish", "English"), *AWKWARD], delimiter="\t").encode("utf-16"),
    "manythings.txt": raw_tsv((en, es, CREDIT.format(row)) for row, (es, en) in enumerate(AWKWARD)),
    "numbered.tsv": raw_tsv((str(row), es, str(row + 500), en) for row, (es, en) in enumerate(AWKWARD)),
    "codes-first.txt": raw_tsv(("eng", "spa", en, es) for es, en in AWKWARD),
    "codes-between.csv": table(("es-ES", es, "en-US", en) for es, en in AWKWARD),
    "codes-last.tsv": raw_tsv((str(row), en, es, "English", "Spanish") for row, (es, en) in enumerate(AWKWARD)),
    "status.csv": table((f"menu.item{n}", *pair, "done" if n % 9 else "new") for n, pair in enumerate(AWKWARD)),
    "one-name.csv": table([("English", "Translation"), *(pair[::-1] for pair in AWKWARD)]),
    "plain.csv": table(AWKWARD),
    "quoted.CSV": table([("Source text", "Target text"), *AWKWARD], quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "semicolons.csv": table([("Español", "Inglés", ""), *AWKWARD, ("", "", "")], delimiter=";").encode("cp1252"),
    "hint.csv": "sep=;\n" + table([("spa", "eng"), *AWKWARD], delimiter=";"),
    "title.csv": table([("Manual, part 2",), ("Exported", "2024-01-05"), (), ("es", "en"), *AWKWARD]),
    "details.csv": table([("Source", "es"), ("Target", "en"), ("By", "a tool"), ("es", "en"), *AWKWARD]),
    "two-headers.csv": table([("Source", "Target"), ("text_es", "text_en"), *AWKWARD]),
    "wide.csv": table(
        [("id", "English (US)", "fr", "es_MX", "notes"), *((f"k{n}", b, "Oui", a) for n, (a, b) in enumerate(AWKWARD))]
    ),
    "flat.jsonl": json_lines({"id": row, "en": en, "es": es} for row, (es, en) in enumerate(AWKWARD)),
    "sides.jsonl": json_lines({"target": en, "source": es, "src_lang": "es"} for es, en in AWKWARD),
    "nested.txt": json_lines({"id": "x", "translation": {"en": en, "es": es}} for es, en in AWKWARD),
    "memory.tmx": tmx(UNITS),
    "utf16.tmx": tmx(UNITS).encode("utf-16"),
    "latin.xml": tmx(UNITS, '\n<?xml version="1.0" encoding="ISO-8859-15"?>').encode("iso-8859-15"),
    "old.tmx": tmx(UNITS, "").replace("xml:lang", "lang").replace("\n", ""),
    "memory.tmx.gz": gzip.compress(tmx(UNITS).encode("utf-16")),
    "plain.tsv.xz": lzma.compress(raw_tsv(AWKWARD).encode()),
    "plain.csv.bz2": bz2.compress(table(AWKWARD).encode()),
}


def save(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def read(folder, name, content, *languages, **options):
    entries = read_corpus_file(save(folder, name, content), ReadOptions(*languages, **options))
    return [(normalize(entry.source), normalize(entry.target)) for entry in entries if not entry.problem]


def load(**options):
    return load_dataset(TrainingSettings(out=None, **options))


@pytest.mark.parametrize("name", FORMS)
def test_the_same_pairs_in_every_format_give_the_same_training_data(tmp_path, name):
    src, tgt = write_corpus(tmp_path, AWKWARD)
    dataset = load(corpus=(save(tmp_path, name, FORMS[name]),), src_lang="es", tgt_lang="en")
    assert sorted([*dataset.training, *dataset.dev]) == sorted(AWKWARD)
    assert dataset.fingerprints() == load(src=src, tgt=tgt).fingerprints()


def test_several_files_are_joined_and_read_the_way_round_that_the_first_settles(tmp_path):
    first = save(tmp_path, "a.tmx", tmx({"en": en, "es-ES": es} for es, en in PAIRS[:30]))
    second = save(tmp_path, "b.csv", table([("en", "es"), *(pair[::-1] for pair in PAIRS[25:60])]))
    dev = save(tmp_path, "dev.jsonl", json_lines({"en": en, "es": es} for es, en in PAIRS[60:]))
    dataset = load(corpus=(first, second), dev_corpus=(dev,))
    assert (list(dataset.training), list(dataset.dev)) == (PAIRS[:60], PAIRS[60:])
    assert (dataset.source_language, dataset.target_language) == ("es", "en")


def test_aligned_files_may_be_compressed_and_end_in_blank_lines(tmp_path):
    src = save(tmp_path, "train.es.gz", gzip.compress("uno\ndos\u2028y\n\n\n".encode()))
    dataset = load(src=src, tgt=save(tmp_path, "train.en", "one\ntwo"))
    assert sorted([*dataset.training, *dataset.dev]) == [("dos y", "two"), ("uno", "one")]
    assert dataset.source_language == "es"


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@given(pairs=st.lists(st.tuples(CELLS, CELLS), min_size=4, max_size=20))
def test_random_cells_come_back_as_the_csv_module_wrote_them(tmp_path_factory, separator, quoting, pairs):
    content = table([("es", "en"), *pairs], delimiter=separator, quoting=quoting)
    folder = tmp_path_factory.getbasetemp()
    assert read(folder, "a.csv", content, "es") == [tuple(map(normalize, pair)) for pair in pairs]


@pytest.mark.parametrize(
    "pairs",
    [
        [('"Hola."', '"Hello."'), ("Uno", "One"), ("Dos", "Two")],
        [("Uno", '"One'), ("Dos", "Two"), ("Tres", 'Three."')],
        [('"Sí, claro."', "Yes."), ("No, gracias.", "No, thanks.")],
        [("Uno", "One"), ("El", "He"), ("Mi", "My"), ("Español", "Spanish")],
    ],
)
def test_text_that_looks_like_quoting_or_a_header_stays_text(tmp_path, pairs):
    assert read(tmp_path, "a.tsv", raw_tsv(pairs)) == pairs


@pytest.mark.parametrize("header", [[], [("es", "en")], [("source", "target")]])
def test_words_that_are_also_language_codes_are_not_a_header(tmp_path, header):
    words = [("la", "the"), ("es", "is"), ("el", "he"), ("origen", "it")]
    assert read(tmp_path, "a.csv", table([*header, *words]), "es", "en") == words


def test_options_settle_what_the_file_leaves_open(tmp_path):
    rows = [("Ours", "Theirs", "Mine"), ('"a, b"', "c", "d")]
    assert read(tmp_path, "a.tsv", raw_tsv(rows), columns=("mine", "ours")) == [("d", "a, b")]
    assert read(tmp_path, "a.tsv", raw_tsv(rows[1:]), columns=("1", "3"), quotes="text") == [('"a, b"', "d")]
    assert read(tmp_path, "a.jsonl", '{"q": "uno", "a": "one"}\n{"q": 1.50, "a": 2}', columns=("q", "a")) == [
        ("uno", "one"),
        ("1.50", "2"),
    ]
    assert read(tmp_path, "a.csv", "ja,en\n猫,cat".encode("shift_jis"), "ja", encoding="shift_jis") == [("猫", "cat")]
    assert read(tmp_path, "a.csv", "Cherokee,English\nᏪᏌ,cat", "en", "chr") == [("cat", "ᏪᏌ")]
    variants = tmx([{"en-US": "color", "en-GB": "colour", "es": "color"}])
    assert read(tmp_path, "a.tmx", variants, "en_GB", "en-us") == [("colour", "color")]


def test_inline_codes_are_dropped_and_their_neighbours_kept(tmp_path):
    source = 'El <bpt i="1">&lt;a title="<sub>x</sub>"></bpt>gato<ept i="1">&lt;/a></ept>s<ph>&lt;br/></ph>duerme<ph/>.'
    target = 'The <hi type="b">c<it pos="end">}</it>at</hi> <![CDATA[<sleeps>]]>&#xB;well&#x1E;fed &amp; &#233;.'
    assert read(tmp_path, "a.tmx", tmx([{"es-ES": source, "en": target}])) == [
        ("El gatos duerme.", "The cat <sleeps> well-fed & é.")
    ]


def test_a_language_may_first_appear_far_down_a_memory(tmp_path):
    units = [*[{"es": "a", "fr": "b"}] * 10_001, {"es": "uno", "en": "one"}]
    assert read(tmp_path, "a.tmx", tmx(units), "es", "en") == [("uno", "one")]


@pytest.mark.parametrize(
    ("name", "content", "languages", "message"),
    [
        ("a.csv", "es,en\nuno,one", (), "es, en; say which way to translate with --src-lang and --tgt-lang"),
        ("a.csv", "es,en,fr\nuno,one,un", ("es",), "which way to translate with --tgt-lang"),
        ("a.csv", "es,en\nuno,one", ("de", "en"), "no text in de, only in es, en"),
        ("a.csv", "es,en-US,en-GB\nuno,one,one", ("es", "en"), "'en-US', 'en-GB', .* --columns"),
        ("a.csv", "uno,one,un\ndos,two,deux", ("es", "en"), "not just two columns of text .* --columns"),
        ("a.csv", "1,uno\n2,dos", (), "not just two columns of text"),
        ("a.tsv", f"uno\t{CREDIT}\ndos\t{CREDIT}", (), "not just two columns of text"),
        ("a.csv", "es,en\n1,uno,one\n2,dos,two", ("es",), "row numbers"),
        ("a.csv", 'es,en\nuno,one\n"dos,two\n"tres",three\n' + "a,b\n" * 9, ("es",), "line 3, opens a quote"),
        ("a.csv", "es,en\n", ("es",), "no rows of text"),
        ("a.txt", "Uno.\nDos, tres.\nCuatro.\n", (), "--src and --tgt"),
        ("a.tsv", "\n \n", (), "is empty"),
        ("a.csv", "```csv\nes,en\nuno,one\n```", ("es",), "code fence"),
        ("a.xlsx", b"PK\3\4\x14\0", (), "save the sheet as CSV"),
        ("a.tsv.gz", gzip.compress(b"uno\tone\n" * 99)[:-9], (), "damaged or cut short"),
        ("a.jsonl", '{"es": "uno", "en": "one"}\n{"es": "do', ("es",), "line 2, is not valid JSON"),
        ("a.json", '[\n{"es": "uno", "en": "one"}]', ("es",), "line 1, starts a JSON array"),
        ("a.jsonl", '{"q": "uno", "a": "one"}', ("es", "en"), "'q', 'a', .* --columns"),
        ("a.tmx", tmx(UNITS), (), "which way to translate with --tgt-lang"),
        ("a.tmx", tmx([{"es": "a", "en": "b"}], source="*all*"), (), "--src-lang and --tgt-lang"),
        ("a.tmx", tmx(UNITS), ("es", "de"), "no text in de, only in en-us, fr, es-es"),
        ("a.tmx", tmx([{"es": "a", "en-US": "b", "en-GB": "c"}]), ("es", "en"), "both en-gb and en-us"),
        ("a.tmx", tmx(UNITS)[:-40], ("es", "en"), "ends early"),
        ("a.tmx", tmx([{"es": "a & b", "en": "c"}]), ("es", "en"), "line 4, is not well-formed"),
        ("a.tmx", tmx([{"es": "a&nbsp;b", "en": "c"}]), ("es", "en"), "line 4, has the entity &nbsp;"),
        ("a.tmx", tmx([{"es": "&x;", "en": "c"}], '<!DOCTYPE tmx [<!ENTITY x "y">]>'), (), "never expanded"),
        ("a.tmx", tmx([{"es": "&x;"}], '<!DOCTYPE tmx [<!ENTITY x SYSTEM "a.tmx">]>'), (), "never expanded"),
        ("a.xml", "<resources/>", (), "starts with <resources>"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_file_that_is_ambiguous_or_broken_is_refused_with_the_cause(tmp_path, name, content, languages, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(tmp_path, name, content, *languages)
    assert name in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["iso8859-2", "cp1250"])
@pytest.mark.parametrize("name", ["a.tsv", "a.jsonl", "a.tmx"])
def test_a_polish_corpus_keeps_its_letters(tmp_path, name, encoding):
    pairs = [("Koń jest żółty", "The horse is yellow"), ("Książka leży na stole", "The book is on the table")]
    records = [{"pl": pl, "en": en} for pl, en in pairs]
    forms = {
        "a.tsv": raw_tsv(pairs),
        "a.jsonl": "\n".join(json.dumps(record, ensure_ascii=False) for record in records),
        "a.tmx": tmx(records, f'<?xml version="1.0" encoding="{encoding}"?>'),
    }
    assert read(tmp_path, name, forms[name].encode(encoding), "pl", "en") == pairs


@pytest.mark.parametrize("ascii_units", [1, 2000])
@pytest.mark.parametrize(
    ("declared", "encoding", "text"),
    [
        ("ISO-8859-15", "iso8859-15", "9 €"),
        ("ISO-8859-2", "iso8859-2", "Koń jest żółty"),
        ("macintosh", "mac_roman", "años"),
        ("IBM850", "cp850", "años"),
        ("windows-1252", "utf-8", "años"),
    ],
)
def test_a_memorys_declared_encoding_holds_unless_it_is_utf8(tmp_path, ascii_units, declared, encoding, text):
    units = [*[{"es": "uno", "en": "one"}] * ascii_units, {"es": text, "en": "last"}]
    content = tmx(units, f'<?xml version="1.0" encoding="{declared}"?>').encode(encoding)
    assert read(tmp_path, "a.tmx", content, "es")[-1] == (text, "last")


def test_columns_of_language_codes_give_the_languages_and_are_not_text(tmp_path, caplog):
    rows = [*(("eng", "spa", en, es) for es, en in PAIRS[:40]), ("eng", "fra", "Yes.", "Oui.")]
    dataset = load(corpus=(save(tmp_path, "a.txt", raw_tsv(rows)),))
    assert sorted([*dataset.training, *dataset.dev]) == sorted(pair[::-1] for pair in PAIRS[:40])
    assert (dataset.source_language, dataset.target_language) == ("en", "es")
    assert "other languages than the first row: 1, the first at line 41" in caplog.text


def test_columns_of_flags_are_not_taken_for_language_codes(tmp_path):
    rows = [(*pair, "no" if number % 4 else "yes", "IT") for number, pair in enumerate(PAIRS[:40], 1)]
    assert read(tmp_path, "a.tsv", raw_tsv(rows), "es", "en") == PAIRS[:40]


def test_a_repeated_header_is_left_out_with_a_warning(tmp_path, caplog):
    content = table([("es", "en"), *PAIRS[:5], ("es", "en"), *PAIRS[5:10]])
    dataset = load(corpus=(save(tmp_path, "a.csv", content),), src_lang="es")
    assert sorted([*dataset.training, *dataset.dev]) == sorted(PAIRS[:10])
    assert "repeating the header: 1, the first at line 7" in caplog.text


@pytest.mark.parametrize(
    ("names", "languages"),
    [
        (("a.spa", "a.eng"), ("es", "en")),
        (("a.ger.gz", "a.zho.gz"), ("de", "zh")),
        (("a.pt_BR", "a.EN"), ("pt-br", "en")),
        (("a.spa_Latn", "a.english"), ("es-latn", "en")),
        (("a.src", "a.tgt"), ("und", "und")),
        (("a.txt", "a.bak"), ("und", "und")),
    ],
)
def test_the_endings_of_aligned_files_give_their_languages(tmp_path, names, languages):
    dataset = load(src=save(tmp_path, names[0], "uno\ndos"), tgt=save(tmp_path, names[1], "one\ntwo"))
    assert (dataset.source_language, dataset.target_language) == languages


@pytest.mark.parametrize(
    ("segment", "text"),
    [
        ("Delete <ph>%s</ph> files from <ph>{0}</ph>?", "Delete %s files from {0}?"),
        ("<ph>%1$d</ph> of <ut>{{total}}</ut>, <ph>${name}</ph>", "%1$d of {{total}}, ${name}"),
        ("Hola.<ph>&lt;br/></ph>¿Qué?", "Hola. ¿Qué?"),
        ("Hola.<ph>\n</ph>¿Qué?", "Hola. ¿Qué?"),
        ('«Hola»<ph type="lb"/>—Adiós', "«Hola» —Adiós"),
        ("Hola<ph>\\line </ph>(sí)<ph>&lt;br></ph>.", "Hola (sí)."),
        ("Tom<ph>&amp;amp;</ph>Jerry", "Tom&Jerry"),
        ("caf<ph>&amp;#233;</ph> 9<ph>&amp;nbsp;</ph>kg", "café 9 kg"),
        ("man<ph>&amp;shy;</ph>ual", "manual"),
        ("man<ph>\\-</ph>ual", "manual"),
        ("打开<ph>&lt;br/></ph>阀门", "打开阀门"),
        ("開く。<ph>&lt;img/></ph>バルブ", "開く。バルブ"),
        ("เปิด<ph>&lt;img/></ph>วาล์ว", "เปิดวาล์ว"),
        ("밸브를<ph>&lt;br/></ph>여세요", "밸브를 여세요"),
        ("Pulse<ph>&lt;img alt='<sub>x</sub>'></ph>ahora", "Pulse ahora"),
        ("Vea<ph>Nota <sub>al pie</sub></ph> esto", "Vea esto"),
        ('Logo <ph type="image">logo.png</ph>aquí', "Logo aquí"),
    ],
)
def test_a_standalone_code_becomes_what_it_stands_for(tmp_path, segment, text):
    assert read(tmp_path, "a.tmx", tmx([{"es": segment, "en": "a"}])) == [(text, "a")]


@pytest.mark.parametrize("markup", ["<!--{}-->", "<?tool {}?>", '<prop type="{}"/>'])
def test_a_huge_comment_or_tag_is_refused_by_a_stated_limit(tmp_path, markup):
    def with_markup(size):
        return tmx([{"es": "uno", "en": "one"}]).replace("<body>", "<body>" + markup.format("x" * size))

    assert read(tmp_path, "a.tmx", with_markup(2_000_000)) == [("uno", "one")]
    with pytest.raises(InputError, match="line 3, has a comment or a tag too long for the limit of 8 MB"):
        read(tmp_path, "a.tmx", with_markup(20_000_000))


def test_the_limit_on_comments_does_not_apply_to_a_whole_memory(tmp_path):
    content = tmx([{"es": "uno", "en": "one"}] * 3).replace("a note", "x" * 9_000_000)
    assert read(tmp_path, "a.tmx", content) == [("uno", "one")] * 3
