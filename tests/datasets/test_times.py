"""Times in their usual spellings."""

import datetime
import re

import pytest

from smgjax.errors import SmgjaxError
from tests.datasets.logs import noted, pairs, parts, text

# In order of time, and in no order of their day, month or text.
MOMENTS = [
    datetime.datetime(2023, 12, 25, 21, 30),
    datetime.datetime(2024, 2, 13, 9, 5),
    datetime.datetime(2024, 11, 1, 15, 45),
]
IN_ORDER = [{("a", "z")}, {("a", "y")}, {("a", "x")}]


def log(times):
    return text(zip("aaa", "zyx", times, strict=True), ("user", "item", "time"), "\t")


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%d %I:%M %p"),
        *("%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%m/%d/%y"),
        *("%d.%m.%Y", "%d.%m.%y", "%d-%b-%y", "%d %B %Y", "%b %d, %Y"),
    ],
)
def test_each_spelling_gives_the_same_dates(read, spelling):
    dataset = read(log(moment.strftime(spelling) for moment in MOMENTS), split="time")
    assert parts(dataset) == IN_ORDER
    assert dataset.read_as[0].endswith("from 2023-12-25 to 2024-11-01")


@pytest.mark.parametrize(
    "times",
    [
        ["9", "10", "1e2"],
        ["20231225", "20240213", "20241101"],
        ["201212052130", "201212130905", "201212201545"],
        ["20231225213000", "20240213090507", "20241101154559"],
        ["45378,07", "45378,075", "45378,5"],
        ["1700000000000", "1700000000001", "1700000000002"],
        ["2024-01-01T12:00:00+05:00", "2024-01-01T09:00:00Z", "2024-01-01 10:00"],
        ["2024-02-02 14:57:37 +0530", "2024-02-02 09:30:00 UTC", "2024-02-02 04:57:37 -0500"],
        ["2024-01-01 9:00 AM", "2024-01-01 12:30 PM", "2024-01-01 1:00 PM"],
    ],
)
def test_times_are_ordered_by_their_meaning(read, times):
    assert parts(read(log(times), split="last")) == IN_ORDER


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["03/01/2024", "02/02/2024", "01/03/2024"], r"Line 2 .*'03/01/2024'.*--time_format"),
        (["13/01/2024", "01/14/2024", "01/15/2024"], "Some dates have the day first"),
        (["24/01/13", "24/02/13", "24/03/13"], "The day or the year could be first"),
        (["25122023", "13022024", "01112024"], "--time_format=%d%m%Y"),
        (["311223", "010124", "150224"], "--time_format=%d%m%y"),
        (["251220232130", "130220240905", "11120241545"], r"--time_format=%d%m%Y%H%M\."),
        (["25122023213000", "13022024090507", "01112024154559"], "--time_format=%d%m%Y%H%M%S"),
        (["3112232130", "0101240905", "1502241545"], "--time_format=%d%m%y%H%M"),
        (["12.2023", "02.2024", "11.2024"], "--time_format=%m.%Y"),
        (["30.01.24", "31.02.24", "01.03.24"], r"Line 3 .*cannot be read"),
        (["1700000000", "1700000001000", "1700000002"], r"Line 2 .*seconds, and line 3 in milli"),
    ],
)
def test_times_in_doubt_are_never_guessed(read, times, message):
    with pytest.raises(SmgjaxError, match=message):
        read(log(times), split="time")
    unasked = read(log(times))
    assert (len(pairs(unasked)), unasked.everything().events.times) == (3, None)
    assert re.search(message, *noted(unasked, "Times are left out."))


def test_a_format_settles_the_doubt(read):
    content = log(["03/01/2024", "02/02/2024", "01/03/2024"])
    assert parts(read(content, split="time", time_format="%d/%m/%Y")) == IN_ORDER
    assert parts(read(content, split="time", time_format="%m/%d/%Y")) == IN_ORDER[::-1]


def test_an_offset_from_utc_is_taken_off(read):
    dataset = read(log(["2024-02-02 14:57:37 -0500"] * 3))
    assert dataset.examples[0]["time"] == "2024-02-02 19:57:37"


def test_six_digits_are_dates_in_the_format_given(read):
    content = log(["311223", "10124", "150224"])
    assert parts(read(content, split="time", time_format="%d%m%y")) == IN_ORDER


@pytest.mark.parametrize("spelling", ["%d%m%Y%H%M", "%m%d%y%H%M%S", "%m.%Y"])
def test_the_format_that_a_message_names_reads_numbers_that_lost_their_zero(read, spelling):
    content = log(moment.strftime(spelling).lstrip("0") for moment in MOMENTS)
    assert parts(read(content, split="time", time_format=spelling)) == IN_ORDER


def test_a_format_stays_text(read):
    dataset = read(
        log(["2021');--", "2022');--", "2023');--"]), split="time", time_format="%Y');--"
    )
    assert parts(dataset) == IN_ORDER


def test_a_time_of_day_beside_a_date_is_not_taken_for_the_time(read):
    with pytest.raises(SmgjaxError, match="could be 'date' or 'time'"):
        read("user,item,date,time\n1,2,2024-03-01,1000\n1,3,2024-03-02,0900\n", split="last")
