import subprocess
import sys

import pytest

from edgenmt.runtime.apps.evaluate import score_translations
from edgenmt.runtime.languages import language_name, normalize_tag, primary_language


@pytest.mark.parametrize(
    "tags",
    [
        ("zh", "zho", "chi", "cmn", "zh-CN", "ZH_hant", "zho_Hans"),
        ("de", "deu", "ger", "de-AT"),
        ("he", "heb", "iw"),
        ("tl", "tgl", "fil"),
        ("chr", "CHR-US"),
    ],
)
def test_every_code_of_a_language_has_one_meaning(tags):
    assert {primary_language(tag) for tag in tags} == {tags[0]}


@pytest.mark.parametrize("tag", ["zho", "cmn", "chi", "zho_Hans", "ZH-tw"])
def test_every_code_for_chinese_is_scored_as_chinese(tag):
    texts = ["请打开这个阀门。"], ["请打开那个阀门。"]
    assert score_translations(*texts, tag) == score_translations(*texts, "zh") != score_translations(*texts, "en")


def test_a_tag_keeps_its_region_and_script():
    assert [normalize_tag(tag) for tag in ("EN_us", "eng-US", "zho_Hant")] == ["en-us", "en-us", "zh-hant"]


def test_languages_are_named_in_english():
    names = [language_name(tag) for tag in ("es", "spa", "pt-BR", "qaa")]
    assert names == ["Spanish", "Spanish", "Portuguese (pt-BR)", "qaa"]


def test_common_codes_do_not_load_babel():
    program = (
        "import sys; from edgenmt.runtime.languages import primary_language;"
        "print(*map(primary_language, ['es', 'pt_BR', 'und']), 'babel' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "es pt und False\n"
