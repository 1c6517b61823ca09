import csv
import html
import io
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from regionsvm.figures.text import Bold, escape_latex, markdown_table, one_line, read_csv, safe_name
from regionsvm.files import CsvWriter, csv_line, write_csv

seeded = settings(derandomize=True, max_examples=150, deadline=None)
awkward = st.text("'\"=+-@,;\r\n\t 1.eaAé_*`[]()<>&|\\$~#!/{}", max_size=8)


@seeded
@given(st.lists(awkward, min_size=2, max_size=2))
def test_any_text_survives_a_csv_file(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    write_csv(path, ["=a", "b"], [cells])
    assert read_csv(path) == [{"=a": cells[0], "b": cells[1]}]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+1", "@SUM(A1)", " =1", "\t=1", "\r=1"])
def test_formulas_are_guarded(text):
    assert next(csv.reader([csv_line([text])])) == ["'" + text]


def test_numbers_and_ordinary_names_are_unchanged():
    file = io.StringIO(newline="")
    names = ["NA", "007", "a-b", "'tis", "-1"]
    CsvWriter(file, names).write([[-1e-9, np.float64(1) / 3, np.int8(-3), None, 0.1 + 0.2]])
    assert (
        file.getvalue() == "NA,007,a-b,'tis,-1\n-1e-09,0.3333333333333333,-3,,0.30000000000000004\n"
    )


@seeded
@given(awkward)
def test_a_markdown_renderer_shows_a_cell_as_it_was(text):
    renderer = MarkdownIt().enable(["table", "strikethrough"])
    page = renderer.render(markdown_table(["bow_svm", "b"], [[text, Bold("1.0")]]))
    first, second = re.findall("<td[^>]*>(.*)</td>", page)
    assert "<" not in first
    assert html.unescape(first) == one_line(text)
    assert second == "<strong>1.0</strong>"


def test_latex_by_hand():
    assert escape_latex("[a_b] 5% & $x$\n\\input{<é>}") == (
        r"{[}a\_b{]} 5\% \& \$x\$ \textbackslash{}input\{\textless{}é\textgreater{}\}"
    )


def test_safe_names_are_plain_and_distinct_even_without_case():
    names = ["cat", "Cat", "a/b", "a b", "a_b", "..", "", "猫", "犬", "$(x)", "x" * 300, "x" * 301]
    names.append(safe_name("Cat"))
    safe = [safe_name(name) for name in names]
    assert safe[0] == "cat"
    assert len(set(safe)) == len(names)
    assert all(re.fullmatch("[a-z0-9][a-z0-9_-]{0,63}", name) for name in safe)
