"""Figures quoted from section 4 of the paper, arXiv:2404.11818. None of them is measured here."""

DATA = ("ml-1m", "gowalla", "lastfm")

# Recall@20 and NDCG@20 on each of DATA in turn.
_TABLE_2 = {
    ("ncf", "dot"): (0.2071, 0.3059, 0.1341, 0.1051, 0.0589, 0.0392),
    ("ncf", "mlp"): (0.1912, 0.2998, 0.1324, 0.1008, 0.0483, 0.0276),
    ("ncf", "transcf"): (0.1909, 0.2913, 0.1294, 0.0975, 0.0456, 0.0248),
    ("ncf", "random"): (0.1921, 0.3078, 0.1342, 0.0916, 0.0661, 0.0409),
    ("ncf", "reinforce"): (0.2045, 0.3030, 0.1338, 0.0902, 0.0671, 0.0425),
    ("ncf", "es"): (0.2323, 0.3258, 0.1511, 0.1201, 0.1068, 0.0667),
    ("ncf", "surrogate"): (0.2213, 0.3147, 0.1502, 0.1183, 0.1097, 0.0682),
    ("lightgcn", "dot"): (0.2437, 0.3631, 0.1814, 0.1540, 0.2680, 0.2096),
    ("lightgcn", "mlp"): (0.2257, 0.3417, 0.1742, 0.1465, 0.2531, 0.1833),
    ("lightgcn", "transcf"): (0.2136, 0.3335, 0.1688, 0.1394, 0.2503, 0.1774),
    ("lightgcn", "random"): (0.2066, 0.3303, 0.1775, 0.1488, 0.2323, 0.1801),
    ("lightgcn", "reinforce"): (0.2535, 0.3756, 0.182, 0.1543, 0.2676, 0.2054),
    ("lightgcn", "es"): (0.2677, 0.3965, 0.1826, 0.1555, 0.2781, 0.2187),
    ("lightgcn", "surrogate"): (0.2599, 0.3812, 0.1822, 0.1547, 0.2784, 0.2196),
}

TABLE_4 = {
    "ml-1m": {"users": 6_040, "items": 3_706, "pairs": 1_000_210, "density": 0.04468},
    "gowalla": {"users": 29_858, "items": 40_891, "pairs": 1_027_370, "density": 0.00084},
    "lastfm": {"users": 1_892, "items": 4_489, "pairs": 52_668, "density": 0.00620},
}

TABLE_5 = {
    "full": (1, 0.398),
    "es": (10, 0.3788),
    "surrogate": (52, 0.3764),
    "es-mec": (12, 0.3965),
    "surrogate-mec": (56, 0.3812),
}
"""The speed-up and NDCG@20, with LightGCN on ML-1M."""


def table_2(data: str, encoder: str, row: str) -> dict[str, float]:
    """Empty where the paper has no such cell. `mf` is the other reading of its NCF."""
    figures = _TABLE_2.get(("ncf" if encoder == "mf" else encoder, row))
    if figures is None or data not in DATA:
        return {}
    return dict(zip(("recall@20", "ndcg@20"), figures[2 * DATA.index(data) :], strict=False))
