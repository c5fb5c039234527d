"""The code that docs/input.md gives for going from two files to a figure and a table."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

PAGE = Path(__file__).parents[2] / "docs" / "input.md"


def test_the_documented_code_finds_planted_genes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    names = [f"{number:03}" for number in range(12)]
    sheet = pd.DataFrame(
        {
            "sample": names,
            "condition": ["control"] * 6 + ["treated"] * 6,
            "batch": ["007", "010", "011"] * 4,
            "age": rng.permutation(np.arange(30, 66, 3)),
            "rin": rng.uniform(6, 10, 12).round(1),
        }
    )
    sheet.iloc[::-1].to_csv("samples.csv", sep=";", decimal=",", index=False)
    means = np.outer(rng.lognormal(6, 1, 400), np.ones(12))
    means[:20, 6:] *= 8
    counts = pd.DataFrame(rng.poisson(rng.gamma(50, means / 50)), columns=names).rename(index="g{}".format)
    counts.insert(0, "gene_name", counts.index.str.upper())
    counts.to_csv("counts.csv")

    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)[:2]), {})
    plt.close("all")

    planted = pd.read_csv("results.csv", index_col="gene_name").loc[[f"G{number}" for number in range(20)]]
    assert (planted["adj_p_value"] < 0.05).all()
    assert abs(planted["log_fc"].mean() - 3) < 0.3
