"""The rule that pairs up the columns of two tables."""

import pytest

from numbaknn._api.names import Header, match_columns


def match(found, wanted):
    headers = (Header(t, n and n.split(",")) for t, n in (("A", found), ("B", wanted)))
    return match_columns(*headers, "drop the names")


@pytest.mark.parametrize(
    ("found", "wanted", "order"),
    [
        ("a,b,c", "a,b,c", None),
        ("c,a,b", "a,b,c", [1, 2, 0]),
        ("Petal.Length,sepal.length..cm.", "sepal length (cm),petal-length", [1, 0]),
        ("SepalLength,x_1", "sepal_length,X1", None),
        ("a,A", "A,a", [1, 0]),
        ("1,0", "0,1", [1, 0]),
        ("a,a,b", "a,a,b", None),
        (None, "b,a", None),
        ("0,1", "b,a", None),
        ("b,a", "column_0,column_1", None),
        ("V1,V2", "column00,column01", None),
        ("1,2", "0,1", None),
    ],
)
def test_columns_that_pair_up(found, wanted, order):
    assert match(found, wanted) == order


@pytest.mark.parametrize(
    ("found", "wanted", "words"),
    [
        ("a,b", "a,c", "A has the unmatched 'b', and B has the unmatched 'c'; drop the names"),
        ("x0,x1", "a,b", "'x0', 'x1', and B has the unmatched 'a', 'b'"),
        ("a,b,id", "b,a", "match: A has the unmatched 'id';"),
        ("a,a,b", "a,b,a", "A repeats 'a'"),
        ("a,b", "a,a", "B repeats 'a'"),
        ("a b,a_b", "A.B,ab", "'a b', 'a_b'"),
        ("0,1,3", "0,1,2", "'3'"),
        ("1.5,-1,CD4-", "15,1,CD4", "'1.5', '-1', 'CD4-'"),
        ("{0},b,c,d,e,f,g,h", "z", r"'\{0\}', 'b', 'c', \.\.\., 'g', 'h'"),
    ],
)
def test_columns_that_do_not(found, wanted, words):
    with pytest.raises(ValueError, match=words):
        match(found, wanted)
