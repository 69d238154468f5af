"""Text files as people save them: the same data, or a message that names the cause."""

import pytest

from smgjax.datasets import limits
from smgjax.datasets.assemble import assemble
from smgjax.datasets.config import DataConfig
from smgjax.datasets.files import read_paths
from smgjax.errors import SmgjaxError
from tests.datasets.logs import HEADER, PAIRS, ROWS, pairs, text

BY_TIME = {"split": "time", "min_rating": 2}
SAME_ROWS = {
    "tabs": text(separator="\t"),
    "semicolons": text(separator=";"),
    "bars": text(separator="|"),
    "colons": text(header=None, separator="::"),
    "spaces": text(header=None, separator=" "),
    "aligned": text(separator="   "),
    "padded": text(separator=" , "),
    "BOM and CRLF": "\ufeff" + text(end="\r\n"),
    "BOM and no header": "\ufeff" + text(header=None),
    "CR": text(end="\r"),
    "no last line end": text().rstrip(),
    "RecBole": text(
        header=("user_id:token", "item_id:token", "rating:float", "timestamp:float"), separator="\t"
    ),
    "no header": text(header=None),
    "other names": text(header=("Customer ID", "SKU", "Stars", "Order-Date")),
    "title": "Users and items, by rating\n\n" + text(),
    "title with empty cells": "Orders,,,\n,,,\n" + text(),
    "title and no header": "Orders of March\n" + text(header=None),
    "separator hint": "sep=;\n" + text(separator=";"),
    "rows reversed": text(ROWS[::-1]),
    "columns reversed": text([row[::-1] for row in ROWS], HEADER[::-1]),
    "index column": text([(n, *row) for n, row in enumerate(ROWS)], ("", *HEADER)),
    "empty rows": text(end="\n\n") + ",,,\n  \n",
    "trailing separators": text(end=",,\n"),
    "quoted": text([[f'"{cell}"' for cell in row] for row in ROWS]),
    "decimal commas": text([(u, i, f"{r},0", t) for u, i, r, t in ROWS], None, ";"),
    "grouped digits": text([(u, i, r, f"{t:,}") for u, i, r, t in ROWS], separator="\t"),
    "two exports joined": text(ROWS[:20]) + "\ufeff" + text(ROWS[20:]),
    "notes of two lines": text([(*row, '"a, ""b""\nc"') for row in ROWS], (*HEADER, "note")),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "log.csv"
    path.write_text(text())
    return assemble("clean", read_paths([path], DataConfig(**BY_TIME)), DataConfig(**BY_TIME))


@pytest.mark.parametrize("form", SAME_ROWS)
def test_the_same_rows_give_the_same_data_and_split(read, clean, form):
    dataset = read(SAME_ROWS[form], **BY_TIME)
    assert pairs(dataset) == {row[:2] for row in ROWS if row[2] >= 2}
    assert dataset.fingerprint() == clean.fingerprint()


@pytest.mark.parametrize("split", ["random", "last"])
def test_no_split_depends_on_the_order_of_rows(read, split):
    tied = [(user, item, rating, rating) for user, item, rating, _ in ROWS]
    forward, backward = (read(text(rows), split=split) for rows in (tied, tied[::-1]))
    assert forward.fingerprint() == backward.fingerprint()


def test_ids_come_back_as_written(read):
    ids = ["nan", "NA", "null", "007", "7", "9007199254740992", "9007199254740993"]
    dataset = read(text([("a", each) for each in ids], HEADER[:2]))
    assert sorted(dataset.item_ids) == sorted(ids)


def test_a_huge_id_takes_one_row(read):
    dataset = read(f"1,1\n{10**12},1\n1,2\n")
    assert dataset.user_ids.tolist() == ["1", "1000000000000"]
    assert dataset.train.shape == (2, 2)


def test_text_that_looks_like_code_stays_text(read):
    ids = ["<script>", "'; DROP TABLE raw; --", "=1+1", '12" vinyl', "\\N", "茶"]
    column = "x') OR 1=1; --"
    content = text([("a", each) for each in ids], ("user", column), "\t")
    dataset = read(content, name="it's [a]*.tsv", item_column=column)
    assert sorted(dataset.item_ids) == sorted(ids)


@pytest.mark.parametrize(
    ("ids", "notice"),
    [
        (["1.0", "2.0"], "has rewritten"),
        (["9.78E+12", "5"], "has rewritten"),
        (["Zo\u00eb", "Zoe\u0308"], "look alike"),
        (["007", "7"], "look alike"),
        (["1", "2", "Total"], "except 'Total'"),
        (["[1 2 3]", "[4 5]"], "looks like a list"),
    ],
)
def test_ids_that_look_like_accidents_are_kept_with_a_notice(read, ids, notice):
    dataset = read(text([("a", each) for each in ids], HEADER[:2]))
    assert sorted(dataset.item_ids) == sorted(ids)
    assert any(notice in each for each in dataset.notices)


def test_the_first_row_of_words_is_data_when_its_ids_recur(read):
    assert pairs(read("u,tea\nv,tea\nu,jam\n")) == {("u", "tea"), ("v", "tea"), ("u", "jam")}


@pytest.mark.parametrize(
    ("content", "flag", "settings", "expected"),
    [
        ("p,tea\nq,pie\n", "--header=no", {"header": "no"}, {("p", "tea"), ("q", "pie")}),
        (
            "0,1,2\n7,8,1\n",
            "--header=yes",
            {"header": "yes", "user_column": "0", "item_column": "1"},
            {("7", "8")},
        ),
        (
            "1,5,new|sale\n2,6,old|sale\n",
            "--separator=comma",
            {"separator": "comma"},
            {("1", "5"), ("2", "6")},
        ),
        (
            "1,5;7\n2,6;7\n",
            "--separator=semicolon",
            {"separator": "semicolon"},
            {("1,5", "7"), ("2,6", "7")},
        ),
        ("1 5 3\n2 6 4\n", "--layout=pairs", {"layout": "pairs"}, {("1", "5"), ("2", "6")}),
        ("1 5 3\n", "--layout=lists", {"layout": "lists"}, {("1", "5"), ("1", "3")}),
        (
            "user,sku,isbn\n1,2,3\n",
            "could be 'sku' or 'isbn'. Name it with --item_column",
            {"item_column": "ISBN"},
            {("1", "3")},
        ),
        (
            "wer,was\n1,2\n",
            "--user_column",
            {"user_column": 2, "item_column": "wer"},
            {("2", "1")},
        ),
        (
            'user,item\n1,"a\n2,b\n',
            "--quotes=false",
            {"quotes": False},
            {("1", '"a'), ("2", "b")},
        ),
        ("user,item\n1,é\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, {("1", "é")}),
        ("user,item\n1,é\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, {("1", "é")}),
    ],
)
def test_a_doubt_names_the_flag_that_settles_it(read, content, flag, settings, expected):
    with pytest.raises(SmgjaxError, match=flag):
        read(content)
    assert pairs(read(content, **settings)) == expected


@pytest.mark.parametrize("column", ["shopper", "0", "5", "9" * 5000], ids=lambda name: name[:9])
def test_a_missing_column_lists_the_columns_found(read, column):
    with pytest.raises(SmgjaxError, match="'user_id', 'item_id', 'rating', 'timestamp'"):
        read(text(), user_column=column)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (",001,5,1", "empty user id"),
        ("1, ,5,1", "empty item id"),
        ("1,001", "too few fields"),
        ("1,001,5,1,x", "too many fields"),
        ("1,001,5,1,x,y,z", "too many fields"),
        ("1,001,good,1", "unreadable rating"),
        ("1,001,nan,1", "unreadable rating"),
        ('1,001,"1,234",1', "unreadable rating"),
        ("1,001,5,soon", "unreadable time"),
        (f"1,{'x' * 257},5,1", "overlong id"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_row_is_named_by_its_line_or_skipped_and_counted(read, row, reason):
    content = f"Title\n{text(ROWS[:10])}\n{row}\n{text(ROWS[10:], None)}"
    with pytest.raises(SmgjaxError, match=r"^Line 14 of log.csv .*--skip_bad_rows"):
        read(content, split="last", min_rating=1)
    dataset = read(content, split="last", min_rating=1, skip_bad_rows=True)
    assert (pairs(dataset), dataset.dropped, dataset.rows) == (PAIRS, {reason: 1}, len(ROWS) + 1)


def test_line_numbers_count_the_lines_inside_quotes(read):
    with pytest.raises(SmgjaxError, match=r"Line 5 .* empty item id"):
        read('user,item,note\n1,2,"a\nb\nc"\n3,,d\n')


def test_skipping_never_lets_a_stray_quote_swallow_rows(read):
    with pytest.raises(SmgjaxError, match=r"Line 3 .* quote"):
        read('user,item\n1,2\n1,"3\n2,4\n2,5\n', skip_bad_rows=True)


def test_adjacency_lists_count_and_skip_users_with_no_items(read):
    dataset = read("0 1\n1 \n2\n\n", name="train.txt")
    assert (pairs(dataset), dataset.dropped) == ({("0", "1")}, {"user with no items": 2})


@pytest.mark.parametrize("gap", [" ", "\t"])
def test_adjacency_lists_give_a_pair_for_each_item(read, gap):
    dataset = read(f"0{gap}5 6 7\n1{gap}6\n2{gap}08 5\n")
    assert pairs(dataset) == {*(("0", i) for i in "567"), ("1", "6"), ("2", "08"), ("2", "5")}


def test_a_control_character_in_a_list_is_part_of_its_id(read):
    assert pairs(read("0 5\x1f 6\n1 6\n")) == {("0", "5\x1f"), ("0", "6"), ("1", "6")}


@pytest.mark.parametrize("settings", [{}, BY_TIME])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        (text([]), "no rows"),
        (text([]) + ",,,\n", "no rows"),
        ("1\n2\n3\n", "one column"),
        ('{"user": 1, "item": 2}\n', "JSON"),
        (text(ROWS[:3], None) + text(ROWS[3:]), "Put the names first"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_with_no_table_says_why(read, content, message, settings):
    with pytest.raises(SmgjaxError, match=message):
        read(content, **settings)


@pytest.mark.parametrize(
    ("limit", "value", "content", "unit"),
    [
        ("MAX_ROWS", 10, text(), "10 rows"),
        ("MAX_ROWS", 5, "0 1 2 3 4 5 6\n1 2\n", "5 rows"),
        ("MAX_BYTES", 100, text(), "GiB"),
        ("MAX_COLUMNS", 3, text(), "3 columns"),
        ("MAX_LINE_LENGTH", 1_000_000, text() + "x" * 1_000_001, "1,000,000 characters"),
    ],
    ids=["rows", "listed pairs", "bytes", "columns", "line"],
)
def test_input_past_a_limit_is_refused(read, monkeypatch, limit, value, content, unit):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(SmgjaxError, match=f"past the limit of .*{unit}"):
        read(content)
