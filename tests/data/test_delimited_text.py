from pathlib import Path

import pytest

from findling.data.parsing.delimited import separator_of, split_rows


@pytest.mark.parametrize(
    ("line", "separator"),
    [
        ("1,2,3,4", ","),
        ("1,\t2,\t3,\t4", ","),
        ("a long file name.png,1,2,3,4,big nut", ","),
        ('"a;b;c;d.png",1,2,3,4', ","),
        ("1,5;2,5;3,5;4,5", ";"),
        ("1,5\t2,5\t3,5\t4,5", "\t"),
        ("1,5|2,5|3,5|4,5", "|"),
        ("0 0,5 0,5 0,2 0,2", " "),
        ("0, 0,5, 0,5, 0,2, 0,2", " "),
        ("1,1, 10, 20, 30, 40", ","),
        ("1  2\t3 4", " "),
    ],
)
def test_the_separator_of_a_line(line, separator):
    assert separator_of(line) == separator


def test_a_name_that_starts_with_a_hash_is_no_comment():
    lines = ["# made in 2024, by hand", "#1.png,,,,", "#,1,2,3,4", "", ",,,", "a,1,2,3,4"]
    assert [line for line, _ in split_rows(lines, ",", Path("a.csv"))] == [2, 3, 6]
    assert split_rows(["# 1 2 3 4"], " ", Path("a.txt")) == []
