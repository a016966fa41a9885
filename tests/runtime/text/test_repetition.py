import pytest

from edgenmt.runtime.text.repetition import label_end, surplus_positions


@pytest.mark.parametrize(
    ("written", "source", "expected"),
    [
        ("a dog dog dog dog ran", "un perro", "a dog ran"),
        ("it is the end of the end of the end of it", "es el fin", "it is the end of it"),
        ("he had had enough", "tuvo bastante", "he had had enough"),
        ("No no no no", "No no no no", "No no no no"),
        ("no no no no no no no no no", "no no no", "no no no"),
        ("1 , 000 , 000 , 000", "mil millones", "1 , 000 , 000 , 000"),
    ],
)
def test_only_repetition_beyond_the_sources_is_removed(written, source, expected):
    surplus = surplus_positions(written.split(), source.split())
    assert " ".join(token for position, token in enumerate(written.split()) if position not in surplus) == expected


@pytest.mark.parametrize(
    ("written", "source", "kept"),
    [
        ("Red| red|.| red|.", "rojo", 1),
        ("door| open| door| open|.", "puerta abierta", 2),
        ("as| soon| as| possible|.", "cuanto antes", 5),
        ("bye| bye", "chao chao", 2),
    ],
)
def test_a_label_ends_where_it_starts_again(written, source, kept):
    assert label_end(written.split("|"), source) == kept


def test_a_label_that_is_cut_back_to_one_word_needs_no_warning(starter):
    [result] = starter.translate_batch(["agua"], beam_size=1)
    assert (result.text, [warning.code for warning in result.warnings]) == ("water", [])
