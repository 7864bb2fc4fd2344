from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from numbaknn.batch import BatchError

ROWS = [[1.5, -2, 300], [0.25, 5, 6]]


@pytest.fixture
def read_text(read):
    def read_csv(text, **options):
        Path("a.csv").write_bytes(text.encode(options.get("encoding", "utf-8")))
        return read("a.csv", **options)

    return read_csv


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\n1.5,-2,300\n0.25,5,6\n",
        "1.5,-2,3e2\n.25,+5,6.",
        "\ufeffa,b,c\r\n1.5,-2,300\r\n0.25,5,6\r\n",
        "a,b,c\r1.5,-2,300\r0.25,5,6\r",
        "a;b;c\n1,5;-2;300\n0,25;5;6\n",
        "1,5;-2;300\n0,25;5;6\n",
        'a,b,c\n"1,5",-2,300\n"0,25",5,6\n',
        "sep=;\na;b;c\n1.5;-2;300\n0.25;5;6\n",
        "a\tb\tc\n1.5\t-2\t300\n0.25\t5\t6\n",
        "a|b|c\n1.5|-2|300\n0.25|5|6\n",
        "  1.5   -2  300\n 0.25    5    6\n",
        '"a","b\nmore","c"\n"1.5","-2","300"\n"0.25","5","6"\n',
        "a, b, c\n 1.5, -2 , 300\n0.25, 5, 6\n",
        "a,b,c,\n1.5,-2,300,\n0.25,5,6,\n",
        "\na,b,c\n\n1.5,-2,300\n  \n0.25,5,6\n\n,,\n,,\n",
        "Survey,,\nExported,2024-05-01,\n,,\na,b,c\n1.5,-2,300\n0.25,5,6\n",
        "Survey of 2024\n\na,b,c\n1.5,-2,300\n0.25,5,6\n",
        "# made by savetxt\n1.5,-2,300\n0.25,5,6\n",
        ",a,b,c\n0,1.5,-2,300\n1,0.25,5,6\n",
        "sep=;\n1.5;-2;300\n0.25;5;6\n",
        ",0,1,2\n0,1.5,-2,300\n1,0.25,5,6\n",
    ],
)
def test_files_as_people_save_them_give_the_same_rows(read_text, text):
    assert_array_equal(read_text(text), ROWS)


@pytest.mark.parametrize(
    ("text", "cause", "options"),
    [
        ("0,1,2\n1.5,-2,300\n0.25,5,6\n", "line 1: .*--header", {"header": True}),
        ("a,2019,2020\n1.5,-2,300\n0.25,5,6\n", "line 1: .*--header", {"header": True}),
        ("1.5,-2,300\n,,\n0.25,5,6\n", "line 2: every cell is empty", {"skip_empty_rows": True}),
        ("Survey\n1.5,-2,300\n0.25,5,6\n", "line 1: .*title", {"header": False}),
        ("x,1.5,-2,300\ny,0.25,5,6\n", "in column '1' .*--id-column", {"id_column": "1"}),
    ],
)
def test_a_doubtful_file_is_refused_until_an_option_settles_it(read_text, text, cause, options):
    with pytest.raises(BatchError, match=cause):
        read_text(text)
    assert_array_equal(read_text(text, **options), ROWS)


def test_thousands_are_not_guessed_to_be_decimals(read_text):
    with pytest.raises(BatchError, match=r"line 2: the mark in '1,234'"):
        read_text('a,b\n"1,234",2\n')
    assert_array_equal(read_text('a,b\n"1,234",2\n', decimal=","), [[1.234, 2]])


@pytest.mark.parametrize(
    "text",
    [
        'a,b\n"1,234","-2,000,339.5"\n',
        "a;b\n1.234;-2.000.339,5\n",
        "a;b\n1 234;\N{MINUS SIGN}2\xa0000\u202f339,5\n",
        "a;b\n1'234;-2'000'339.5\n",
    ],
)
def test_thousands_are_read_where_the_decimal_mark_is_certain(read_text, text):
    assert_array_equal(read_text(text), [[1234, -2_000_339.5]])


@pytest.mark.parametrize("cell", ["1.23.456", "12.34", "1 23", "1.234 567", "0.123", "-", ","])
def test_separators_that_do_not_set_off_thousands_are_refused(read_text, cell):
    with pytest.raises(BatchError, match="line 3:"):
        read_text(f"a;b\n0,5;1\n{cell};1\n")


def test_the_first_mark_may_come_after_many_whole_numbers(read_text):
    top = "a;b\n" + "1;1\n" * 3000
    for cell in ("2,5", "2.5"):
        assert read_text(f"{top}{cell};1\n")[-1, 0] == 2.5
    with pytest.raises(BatchError, match=r"line 3002: the mark in '1\.234'"):
        read_text(f"{top}1.234;1\n")


def test_another_encoding_must_be_named(read_text, read):
    assert_array_equal(read_text("größe,b\n1.5,2\n", encoding="utf-16"), [[1.5, 2]])
    with pytest.raises(BatchError, match="--encoding"):
        read("a.csv")


@pytest.mark.parametrize("header", ["", "a,b,c\n"])
@pytest.mark.parametrize("rows_above", [0, 1, 3000])
@pytest.mark.parametrize(
    "bad",
    [
        "#DIV/0!,2,3",
        "#N/A,#N/A,#N/A",
        "1,oops,3",
        "1,,3",
        "1,2",
        "1",
        "1,2,3,4",
        "nan,2,3",
        "1,inf,3",
        "1,1e999,3",
        "1,9007199254740993,3",
        '1,"2,3',
    ],
)
def test_a_bad_row_is_named_and_never_dropped(read_text, header, rows_above, bad):
    good = "0.5,1.5,2.5\n"
    line = bool(header) + rows_above + 1
    with pytest.raises(BatchError, match=rf"a\.csv, line {line}:"):
        read_text(f"{header}{good * rows_above}{bad}\n{good * 5}")


def test_every_float_survives_exactly(read_text):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2000, 3)) * 10.0 ** rng.integers(-300, 14, (2000, 3))
    values[1000] = 1.5e300
    text = "\n".join(",".join(map(repr, row)) for row in values.tolist())
    assert_array_equal(read_text(text), values)


def test_ids_stay_text_and_stay_with_their_rows(open_dataset):
    ids = [f'00{n}, "the\nsecond" line' if n % 7 == 0 else f"00{n}" for n in range(2000)]
    quoted = ['"' + name.replace('"', '""') + '"' for name in ids]
    Path("a.csv").write_text("x,name\n" + "".join(f"{n}.5,{q}\n" for n, q in enumerate(quoted)))
    dataset = open_dataset("a.csv", id_column="NAME")
    assert np.concatenate(list(dataset.column("id"))).tolist() == ids
    assert_array_equal(dataset.read(dataset.rows).values[:, 0], np.arange(2000) + 0.5)


def test_an_open_quote_does_not_swallow_the_rows_below(read_text):
    with pytest.raises(BatchError, match="line 3: a quote"):
        read_text('x,name\n1.5,a\n2.5,"b\n3.5,c\n', id_column="name")
