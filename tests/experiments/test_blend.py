"""What the benchmarks' page makes of given result files."""

from experiments.blending import report
from experiments.core.cells import save


def search(results, part, seed, seconds, test):
    figures = {"test": test, "dot": 0.1, "single": "z(ease)", "tested": {"z(ease)": 0.15}}
    cell = {"log": "lastfm", "seed": seed, "seconds": seconds, "outcome": "better", "machine": "m"}
    save(results / f"blend/{part}-lastfm-{seed}.json", cell | figures)


def irspack(results, *points):
    own = [
        {"tuning": seconds - 1, "testing": 1, "test": test, "model": "IALSRecommender"}
        for seconds, test in points
    ]
    save(results / "blend/irspack-lastfm.json", {"log": "lastfm", "points": own, "machine": "m"})


def row(table):
    return [each.strip() for each in table.splitlines()[2].strip("|").split("|")]


def test_the_interval_is_students_over_the_searches(tmp_path):
    for seed, test in enumerate([0.2, 0.21, 0.22]):
        search(tmp_path, "figures", seed, 30 + seed, test)
    irspack(tmp_path, (5, 0.19), (600, 0.18))  # Its choice on validation counts, not its best test.
    half = 4.3027 * 0.01 / 3**0.5
    assert row(report.figures(tmp_path))[:7] == [
        *("LastFM", f"**0.2100** ± {half:.4f}", "31 s of 120", "3 of 3"),
        *("0.1000", "0.1500", "0.1800"),
    ]


def test_each_search_is_held_against_what_irspack_had_by_then(tmp_path):
    search(tmp_path, "curve", 0, 20, 0.17)
    search(tmp_path, "figures", 0, 60, 0.2)
    irspack(tmp_path, (5, 0.18), (600, 0.19))
    assert row(report.against_irspack(tmp_path))[2:] == ["60 s", "1 of 2 budgets"]
