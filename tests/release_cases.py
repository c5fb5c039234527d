"""Calls on a stored result, shared by the script that records their output and the test that compares it."""

import inspect
import json

import matplotlib.pyplot as plt
import pandas as pd

import rnacov as rc

FOLLOW_UP_TOOLS = ("sensitivity", "gene_sets", "shared_effects")


def read_output(adata, getter_name, options):
    """Return the output of `rc.get.<getter_name>` in JSON types."""
    return convert_to_json(getattr(rc.get, getter_name)(adata, **options))


def convert_to_json(output):
    if not isinstance(output, pd.DataFrame):
        return output
    values = output.astype(object).where(output.notna(), None)
    return json.loads(json.dumps({"(index)": list(output.index), **values.to_dict("list")}))


def run_follow_up(adata, tool_name, key):
    """Run `rc.tl.<tool_name>` on the stored fit, and return its table."""
    options = {
        "sensitivity": {"n_sv": [0, 1]},
        "gene_sets": {"net": {"new": adata.var_names[::2]}},
        "shared_effects": {},
    }[tool_name]
    getattr(rc.tl, tool_name)(adata, key=key, n_jobs=1, **options)
    return read_output(adata, tool_name, {"key": key})


def draw_plot(adata, plot_name, options):
    """Call `rc.pl.<plot_name>` with those of `options` that it accepts."""
    plot = getattr(rc.pl, plot_name)
    options = options | {"name": adata.var_names[0]}
    parameters = inspect.signature(plot).parameters
    try:
        return plot(adata, **{name: value for name, value in options.items() if name in parameters})
    finally:
        plt.close("all")
