"""The search that the reports describe, and ways to change what its folder holds."""

import html
import json
import re

from tests.commands import small

NAME = "<img src=x onerror=alert(1)> {{ 7 * 7 }} it's $HOME"
HOPELESS = "dot(u, ones) * dot(v, ones)"
SETTINGS = small.RACE | {"finalists": 1, "rate": 0.02, "against": HOPELESS, "seeds": 5}


def source(run):
    return (run / "report.html").read_text("utf-8")


def text_of(run, selector):
    """The text of the first element whose opening tag holds that."""
    found = re.search(rf"<(\w+)[^<>]*?{selector}[^<>]*>(.*?)</\1>", source(run), re.S)
    return " ".join(html.unescape(re.sub("<[^>]*>", "", found[2])).split())


def change(path, **fields):
    """Sets fields of a JSON file. `a__b` is the field b of the field a."""
    content = json.loads(path.read_text())
    for name, value in fields.items():
        *outer, last = name.split("__")
        place = content
        for each in outer:
            place = place[each]
        place[last] = value
    path.write_text(json.dumps(content))


def write_candidates(run, rows):
    (run / "candidates.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
