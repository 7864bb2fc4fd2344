import csv
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from numbaknn.batch import BatchError
from numbaknn.batch.readers.csv_records import Record, Row
from numbaknn.batch.readers.numeric_header import stands_apart

ROWS = [[1.5, -2, 300], [0.25, 5, 6]]
R = np.random.default_rng(0).normal(size=(60, 4))


def ids_of(dataset):
    shard = dataset.shards[0]
    return pq.read_table(shard[-1])[shard.columns.id].to_pylist()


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
        ",400,402,404\n0,1.5,-2,300\n1,0.25,5,6\n",
        '"a" "b" "c"\n"1" 1.5 -2 300\n"2" 0.25 5 6\n',  # R's write.table
        '"a"\t"b"\t"c"\n"Mazda RX4"\t1.5\t-2\t300\n"Fiat"\t0.25\t5\t6\n',
        "a b c\n1 1.5 -2 300\n2 0.25 5 6\n",
        "a,b,c\n0,1.5,-2,300\n1,0.25,5,6\n",  # pandas with index_label=False
        "# a b c\n1.5 -2 300\n0.25 5 6\n",  # np.savetxt
        "# a,b,c\n1.5 -2 300\n0.25 5 6\n",
        "# 400 402 404\n1.5 -2 300\n0.25 5 6\n",
        "# a title of some five words\n# \n# a, b, c\n1.5,-2,300\n0.25,5,6\n",
        "a,b,c\n1.5,-2,300\n\ufeff0.25,5,6\n",
        'name,v\nx,"[1.5, -2, 300]"\ny,"[0.25, 5, 6]"\n',
        'v,name\n"[  1.5  -2.\n 300. ]",x\n"[0.25 5.   6.  ]",y\n',
        "v\n[1.5 -2 300]\n[0.25 5 6]\n",
        '"{1.5,-2,300}"\n"{0.25,5,6}"\n',
        'v\n"[np.float32(1.5), np.int64(-2), np.float32(3e+02)]"\n"[0.25,5,6]"\n',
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
    assert ids_of(dataset) == ids
    assert_array_equal(dataset.read(dataset.rows).values[:, 0], np.arange(2000) + 0.5)


def test_an_open_quote_does_not_swallow_the_rows_below(read_text):
    with pytest.raises(BatchError, match="line 3: a quote"):
        read_text('x,name\n1.5,a\n2.5,"b\n3.5,c\n', id_column="name")


@pytest.mark.parametrize(
    ("names", "values"),
    [
        ([400, 402, 404, 406], R),
        ([400.5, 402.1, 404.4, 406.2], R),
        ([7157, 1956, 672, 3845], R * 5000),
        ([2019, 2020, 2021, 2022], (R * 2000).astype(int)),
        (np.linspace(0.1, 1, 12) ** 2, R.reshape(20, 12)),
        ([0], R[:, :1]),
        ([0.5, -1.25, 0.1, 0.9], R),
        ([0.5, -1.25, 0.1, 0.9], R[:1]),
        ([3, -1, 2, 1], np.vstack([R, np.zeros(4)])),
        ([412.5, 87.25, 903.5, 655.1], (R * 900).astype(int)),
        ([0.101, 0.203, 0.304, 0.406], R.round(3)),
        ([5, 10, 25, 50], (R * 30).astype(int)),
        ([1, 2, 4, 8, 16, 32], (R.reshape(40, 6) * 30).astype(int)),
        ([1, 2, 3, 4], np.vstack([(R * 2).astype(int), [2, 3, 4, 5], [3, 3, 3, 3]])),
        ([2019, 2020], (R[:, :2] * 2000).astype(int)),
        ([17, 3, 950, 720], (R * 30).astype(int)),
    ],
)
def test_a_header_of_numbers_is_not_taken_for_a_row(read, names, values):
    pd.DataFrame(values, columns=names).to_csv("a.csv", index=False)
    with pytest.raises(BatchError, match=r"line 1: .*--header"):
        read("a.csv", columns=["*"])
    assert_array_equal(read("a.csv", columns=["*"], header=True), values)


def test_a_header_of_numbers_may_repeat_one(read):
    pd.DataFrame(R * 2000, columns=[2019, 2019, 2020, 2020]).to_csv("a.csv", index=False)
    with pytest.raises(BatchError, match=r"line 1: .*--header"):
        read("a.csv")


def test_ordinary_rows_are_not_taken_for_a_header(read):
    rng = np.random.default_rng(0)
    for width in [1, 2, 3, 4, 9] * 4:
        np.savetxt("a.csv", values := rng.normal(size=(30, width)), delimiter=",")
        assert_array_equal(read("a.csv"), values)


def test_few_files_without_a_header_are_questioned():
    rng, questions = np.random.default_rng(0), 0
    for width, size in itertools.product([1, 2, 3, 4, 6, 20], [12, 40, 150] * 4):
        X = rng.normal(size=(size, width))
        for values in X, X.round(2), np.exp(2 * X).round(1), (X * 50).astype(int), X.argsort(0) % 5:
            rows = [Row(Record(1, ""), list(map(str, row))) for row in values.tolist()]
            questions += stands_apart(rows[0], rows[1:])
    assert questions <= 3  # of 360


def test_numbers_that_are_quoted_or_begin_two_files_are_not_taken_for_a_row(read):
    values = (R * 900).astype(int)
    frame = pd.DataFrame(values, columns=["715", "195", "672", "-384"])
    frame.to_csv("a.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)
    with pytest.raises(BatchError, match=r"line 1: .*--header"):
        read("a.csv")
    frame[:40].to_csv("a.csv", index=False)
    frame[40:].to_csv("b.csv", index=False)
    with pytest.raises(BatchError, match=r"b\.csv, line 1: is also the first row of .*--header"):
        read("?.csv")
    assert_array_equal(read("?.csv", header=True), values)
    frame.to_csv("a.csv", index=False, header=False)
    frame[::7].to_csv("b.csv", index=False, header=False)  # a sample begins as its set does
    assert_array_equal(read("?.csv"), np.vstack([values, values[::7]]))


@pytest.mark.parametrize("memory", [1 << 12, 1 << 28])
@pytest.mark.parametrize("delimiter", [" ", "\t"])
@pytest.mark.parametrize("shape_line", [False, True])
def test_a_quote_among_word_vectors_is_a_word(open_dataset, memory, delimiter, shape_line):
    words = [f"w{number}" for number in range(60)]
    words[0], words[10], words[11], words[30], words[40], words[59] = (
        "#",
        '"',
        "7",
        '12"',
        '"a',
        '"',
    )
    rows = [["60", "4"]] * shape_line + [
        [word, *map(repr, row)] for word, row in zip(words, R.tolist(), strict=True)
    ]
    Path("a.txt").write_text("".join(delimiter.join(row) + " \n" for row in rows))
    dataset = open_dataset("a.txt", memory, id_column="1")
    assert_array_equal(dataset.read(dataset.rows).values, R)
    assert ids_of(dataset) == words


def test_two_stray_quotes_do_not_join_the_rows_between_them(read_text):
    with pytest.raises(BatchError, match="line 3: a quote"):
        read_text('name,x\na,1.5\n",2.5\nb,3.5\n12",4.5\n', id_column="name")


@pytest.mark.parametrize("memory", [1 << 12, 1 << 28])
def test_text_may_follow_a_closing_quote(open_dataset, memory):
    Path("a.csv").write_text('x,name\n1.5,"Big" Bob\n' + "2.5,Al\n" * 300 + "\n3.5,Cy\n")
    assert ids_of(open_dataset("a.csv", memory, id_column="name")) == ["Big Bob"] + ["Al"] * 300 + [
        "Cy"
    ]


def test_a_quote_may_be_escaped_by_a_backslash(open_dataset):
    Path("a.csv").write_text('x,name\n1.5,"a \\"b\\", c"\n2.5,"C:\\"\n')
    assert ids_of(open_dataset("a.csv", id_column="name")) == ['a "b", c', "C:\\"]


NUMBERS = ["1", "1.5", "2,5", "1.234", '"1,234"', " +7 ", "True", "", "NA", "1e3", '"3"', "0x1"]
NAMES = ["a", '"b', 'c"', '"d" e', '"f\ng"', '""', "", '"h;,  i"', "\ufeffj", "5"]


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(",; \t"),
    st.lists(
        st.one_of(
            st.tuples(st.sampled_from(NUMBERS), st.sampled_from(NAMES)),
            st.sampled_from([("3", "z"), ("",), ("", ""), ("4", "y", "")]),
        ),
        max_size=4,
    ),
)
def test_memory_never_decides_what_is_read(open_dataset, delimiter, odd_rows):
    rows = [("x", "name"), *[("1", "top")] * 205, *odd_rows, ("2", "end")]
    Path("a.csv").write_text("".join(delimiter.join(row) + "\n" for row in rows), "utf-8")

    def outcome(memory):
        try:
            dataset = open_dataset("a.csv", memory, id_column="name")
        except BatchError:
            return None
        return dataset.read(dataset.rows).values.tolist(), ids_of(dataset)

    assert outcome(1 << 11) == outcome(1 << 28)


def test_a_blank_line_in_one_column_may_be_a_missing_value(read_text):
    with pytest.raises(BatchError, match="line 3: every cell is empty"):
        read_text("x\n1.5\n\n2.5\n")


def test_a_short_header_over_plain_numbers_is_refused(read_text):
    with pytest.raises(BatchError, match="line 2: has width 3, not 2"):
        read_text("a,b\n1.5,2,3\n4.5,5,6\n")


@pytest.mark.parametrize(
    ("suffix", "codec"), [("gz", "gzip"), ("bz2", "bz2"), ("zst", "zstd"), ("lz4", "lz4")]
)
def test_compressed_text_is_read_to_its_end(read, suffix, codec):
    path = Path(f"a.csv.{suffix}")
    with pa.output_stream(path, codec) as file:
        file.write(pd.DataFrame(R).add_prefix("x").to_csv(index=False).encode())
    assert_array_equal(read(path), R)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(BatchError, match="cannot be read"):
        read(path)


@pytest.mark.parametrize("has_header", [True, False])
def test_truth_values_are_features(read, has_header):
    frame = pd.get_dummies(pd.DataFrame({"x": R[:, 0], "kind": list("abc") * 20}))
    frame.to_csv("a.csv", index=False, header=has_header)
    assert_array_equal(read("a.csv"), frame.to_numpy(float))


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("[1]", "1 values, not 2"), ("", "1 values"), ("[1, nan]", "'nan'"), ("[1 ...]", "left out")],
)
def test_a_bad_vector_is_named(read_text, cell, cause):
    with pytest.raises(BatchError, match=f"line 3: .*{cause}"):
        read_text(f'name,v\na,"[1, 2]"\nb,"{cell}"\nc,"[3, 4]"\n')
