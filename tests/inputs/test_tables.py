import contextlib
import csv
import io

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labelsieve.datasets.delimited import write_csv
from labelsieve.datasets.tables import read_table
from labelsieve.errors import InputError
from tests.support.files import opened, write, write_pictures

AWKWARD = st.text("ab1 '\"=+-@,;|\t\r\n\\é🐈", max_size=8)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("tables"), "a.png") / "table.csv"


@settings(max_examples=150)
@given(st.lists(AWKWARD, min_size=1, max_size=6), st.sampled_from(",;\t"), st.booleans())
def test_what_is_written_reads_back_the_same(path, cells, separator, keep_words):
    table = pa.table({"id": range(len(cells)), "label": cells})
    write_csv(path, table, separator=separator, keep_words=keep_words)
    assert read_table(path, known=["label"]).text("label") == cells


def test_a_spreadsheet_runs_nothing(path):
    cells = ["=1+1", "+a", "-2+3", "@SUM(A1)", "\t=1", "-1.5", "<script>", "a;=1"]
    assert write_csv(path, pa.table({"=x": cells})) == 6
    assert [row[0] for row in csv.reader(io.StringIO(path.read_text()))] == [
        *("'=x", "'=1+1", "'+a", "'-2+3", "'@SUM(A1)", "'\t=1", "-1.5", "<script>", "a;=1")
    ]
    assert '"a;=1"' in path.read_text()


def test_types_and_the_byte_order_mark(path):
    write_csv(path, pa.table({"a": [True, None], "b": [0.25, float("nan")], "c": ["x", None]}))
    assert path.read_bytes() == b"a,b,c\ntrue,0.25,x\n,,\n"
    write_csv(path, pa.table({"é": pa.array([], pa.string())}))
    assert path.read_bytes() == "é\n".encode("utf-8-sig")


@settings(max_examples=150)
@given(
    st.lists(st.text("abcé€üßÀñ’ ", min_size=1, max_size=8).map("x{}".format), min_size=1),  # noqa: RUF001
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["", "Photos\n\n"]),
)
def test_separators_and_encodings(path, labels, separator, encoding, title):
    text = title + "".join(f"{a}{separator}{b}\r\n" for a, b in [("image", "label")])
    text += "".join(f"a.png{separator}{label}\r\n" for label in labels)
    data = text.encode(encoding)
    if encoding == "cp1252":  # A few such files are valid UTF-8 too, which nobody can tell apart.
        with contextlib.suppress(UnicodeDecodeError):
            data = data.decode() and text.encode()
    assert opened(write(path, data)).labels == labels


@pytest.mark.parametrize("word", ["皆畴冬颤" * 3, "Доло", "눅샀스", "é", "🐈"])
def test_utf8_is_never_taken_for_another_encoding(path, word):
    text = f"label,name\nAnnualCrop,{word}\nForest,forest\nHighway,highway or road\n"
    assert read_table(write(path, text)).text("name")[0] == word


@pytest.mark.parametrize("encoding, word", [("utf-8", "猫"), ("utf-8", "é"), ("cp1252", "é")])
def test_one_accent_late_in_a_long_file(path, encoding, word):
    text = "image,label\n" + "a.png,cat\n" * 9000 + f"a.png,{word}\n" + "a.png,cat\n" * 999
    assert read_table(write(path, text.encode(encoding))).text("label")[9000] == word


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(["a.png", "a", "image", "label", '{"image":', "}", "[", "]", "\0", "//"])
        | AWKWARD,
        max_size=12,
    )
)
def test_any_text_gives_rows_or_a_message(path, pieces):
    try:
        dataset = opened(write(path, "".join(pieces)))
    except InputError as error:
        assert str(error)
    else:
        assert len(list(dataset.read(range(len(dataset))))) == len(dataset.labels) == len(dataset)


def test_rows_know_their_lines(path):
    table = read_table(write(path, 'T\n\nid,Answer\n1,"a\nb"\n\n2,c\n'), known=["answer"])
    assert [table.where(row) for row in (0, 1)] == ["table.csv, line 4", "table.csv, line 7"]
    assert table.text(table.require("answer")) == ["a\nb", "c"]
