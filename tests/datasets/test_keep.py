"""`--keep`, and the notices that call for it."""

import re
import shlex

import numpy as np
import pytest

from smgjax.errors import SmgjaxError
from tests.datasets.logs import noted, pairs, text

ORDERS = """user;item;Quantity;Unit price;event;Country;date
a;007;2;1,50;view;"Korea, South";2024-03-01
a;7;-1;12,00;Purchase;France;2024-03-02
b;x;10;;cart;Côte d'Ivoire;2024-03-03
b;y;2.0;0,25;remove_from_cart;;2024-03-04 10:00
"""


@pytest.mark.parametrize(
    ("keep", "items"),
    [
        ("Quantity>0", "007 x y"),
        ("quantity >= 9", "x"),
        ("Quantity=2", "007 y"),
        ("3<0", "7"),
        ("Unit price<2", "007 y"),
        ("event=cart, purchase", "7 x"),
        ("event!=view,remove_from_cart", "7 x"),
        ("item==7", "7"),
        ('Country="Korea, South",Côte d\'Ivoire', "007 x"),
        ("Country!=", "007 7 x"),
        ("date>=2024-03-03", "x y"),
        (["Quantity>0", "event<>view", "date<2024-03-04"], "x"),
    ],
)
def test_a_condition_keeps_its_rows_and_counts_the_others(read, keep, items):
    dataset = read(ORDERS, keep=keep)
    assert {item for _, item in pairs(dataset)} == set(items.split())
    assert sum(dataset.dropped.values()) == 4 - len(items.split())
    assert all("--keep" in reason for reason in dataset.dropped)


@pytest.mark.parametrize(
    ("keep", "message"),
    [
        ("Quantity", "takes a column, one of"),
        ("qty>0", "names no column. The columns are 'user'"),
        ("Quantity>0 and event=view", "a --keep of its own"),
        ("event>1", "Line 2 .* cannot compare: 'view'"),
        ("event=bought", "leaves no rows.* holds 'Purchase', 'cart'"),
        ("event=x') OR ('1'='1", "leaves no rows"),
    ],
)
def test_a_condition_that_cannot_work_says_why(read, keep, message):
    with pytest.raises(SmgjaxError, match=message):
        read(ORDERS, keep=keep)


def test_a_value_that_no_row_has_gets_a_notice(read):
    assert noted(read(ORDERS, keep="event=cart,purchse"), "No row has the value 'purchse'")


def test_a_row_that_is_left_out_may_be_a_bad_one(read):
    content = "user,item,quantity\na,x,1\n,y,-1\nb,z,-1\n"
    dataset = read(content, keep="quantity>0")
    assert dataset.dropped == {"left out by --keep='quantity>0'": 2}
    assert dataset.filtered_ids == ("b",)


def test_returns_and_kinds_of_event_get_a_notice_until_they_are_chosen(read):
    dataset = read(ORDERS)
    assert noted(
        dataset, "'Quantity' is 0 or less count as positives too: 1.", "--keep='Quantity>0'"
    )
    assert noted(dataset, "whatever its 'event'", "'remove_from_cart' (1)", "--keep='event=")
    assert not noted(read(ORDERS, keep=["Quantity>0", "event=view,cart"]), "--keep")


@pytest.mark.parametrize("giant", ["NULL", "0", "it's $(me), too"])
def test_a_giant_user_gets_a_notice_whose_flag_removes_it(read, giant):
    rows = [(giant if n % 2 else f"u{n % 40}", f"i{n}") for n in range(200)]
    content = text(rows, ("user", "item"), "\t")
    (notice,) = noted(read(content), f"{giant!r} has 50% of the rows")
    (flag,) = shlex.split(re.search("--keep=.*'", notice)[0])
    dataset = read(content, keep=flag.removeprefix("--keep="))
    assert pairs(dataset) == set(rows[::2])
    assert not noted(dataset, "of the rows")


def test_a_matrix_of_ratings_is_not_read_as_pairs(read):
    ratings = np.random.default_rng(0).integers(0, 6, (200, 50))
    with pytest.raises(SmgjaxError, match=r"only 36 distinct pairs.*may be a matrix"):
        read(text(ratings.tolist(), None))
    assert noted(read(text(ratings[:, :5].tolist(), None)), "only 36 distinct pairs")
    indexed = [[number, *row] for number, row in enumerate(ratings.tolist())]
    with pytest.raises(SmgjaxError, match="could be column names"):
        read(text(indexed, ["", *range(50)]), skip_bad_rows=True)
