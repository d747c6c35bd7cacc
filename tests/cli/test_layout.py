"""Tables in a terminal."""

from hypothesis import given, settings
from hypothesis import strategies as st

from feint.cli.layout import lines_of


def test_words_stand_left_and_numbers_right():
    assert lines_of(["", "ε"], [["clean", "1,183"], ["attacked", "1"]], 1, 80) == [
        "               ε",
        "────────────────",
        "clean      1,183",
        "attacked       1",
    ]


def test_a_table_without_a_header_has_no_rule():
    assert lines_of(["", ""], [["a", "b"], ["ccc", ""]], 2, 80) == ["a    b", "ccc"]


def test_the_widest_column_is_folded_between_words():
    assert lines_of(["state", "n"], [["x=-1 y=2 fuel=10", "12"], ["x=0", "3"]], 1, 14) == [
        "state        n",
        "──────────────",
        "x=-1 y=2    12",
        "fuel=10",
        "x=0          3",
    ]


def test_wide_characters_take_two_places_and_accents_none():
    rows = [["表表", "1"], ["e\u0301", "2"], ["abc", "3"]]
    assert lines_of(["", ""], rows, 1, 80) == ["表表  1", "e\u0301     2", "abc   3"]


ROW = st.lists(st.text("ab -ε表", max_size=30), min_size=3, max_size=3)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(ROW, st.lists(ROW, max_size=3), st.integers(0, 3), st.integers(12, 60))
def test_folding_fits_the_width_and_loses_nothing(header, rows, text_columns, width):
    lines = lines_of(header, rows, text_columns, width)
    assert all(len(line) + line.count("表") <= width for line in lines)
    given = "".join(cell for row in (header, *rows) for cell in row)
    assert all("".join(lines).count(character) == given.count(character) for character in "ab-ε表")
