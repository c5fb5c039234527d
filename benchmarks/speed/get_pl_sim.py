"""Time every function of `get`, `pl` and `sim`, in one process and on one analysis. None has a peer."""

from functools import partial

from report import Row
from timing import measure_time_and_memory

import rnacov as rc


def run_all_analyses(adata, roles):
    rc.tl.differential_expression(adata, roles.primary, key_added="unadjusted")
    rc.tl.analyze(adata, roles.primary, candidates=list(roles.candidates), n_replicates=10)
    rc.tl.sensitivity(adata, n_sv=range(3))
    rc.tl.batch_genes(adata, roles.batch, outcome=roles.primary)
    rc.tl.ruv_genes(adata, roles.primary)
    rc.tl.association_scan(adata, "markers", p_threshold=1e-3)
    rc.tl.covariate_association(adata, [roles.primary, *roles.candidates])
    rc.tl.gene_sets(adata, {f"set{index}": adata.var_names[index::50] for index in range(50)})
    return adata


def render_plot(plot, *arguments):
    """Call `plot` and rasterize the figure, since matplotlib defers most of its work."""
    from matplotlib import pyplot

    plot(*arguments).figure.canvas.draw()
    pyplot.close("all")


def build_calls(data):
    adata, roles = run_all_analyses(data.load(), data.roles), data.roles
    grouped, simulated = data.load(), rc.datasets.simulated()
    rc.tl.differential_expression(grouped, roles.primary, groupby=roles.batch)
    rc.tl.shared_effects(grouped, sample=roles.block)
    cells = rc.datasets.simulated_cells()
    rc.tl.differential_expression(simulated, "condition")
    study = partial(rc.sim.study, {"gaussian": rc.sim.gaussian}, ["unadjusted", "sva0"], n_repeats=3)
    repeats = study(per_repeat=True)
    arguments = {
        "pl.gene": (adata, adata.var_names[0]),
        "get.shared_effects": (grouped,),
        "pl.shared_effects": (grouped,),
        "pl.heatmap": (adata, adata.var_names[:30]),
        "sim.confound": (data.load(), "Diet"),
        "sim.deal_cells": (cells, "donor"),
        "sim.split_donors": (data.load(), roles.block),
        **{
            f"sim.{name}": (data.load(), roles.primary)
            for name in ("mislabel", "noise_candidates", "subsample")
        },
        "sim.poisson": (),
        "pl.groups": (grouped,),
        "pl.study": (rc.sim.summarize(repeats),),
        "sim.gaussian": (),
        "sim.nested_ks": (rc.get.results(adata)["p_value"].to_numpy()[:200],),
        "sim.score": (simulated,),
        "sim.summarize": (repeats,),
    }
    calls = {}
    for module in "get", "pl", "sim":
        for name in getattr(rc, module).__all__:
            call = getattr(getattr(rc, module), name), *arguments.get(f"{module}.{name}", (adata,))
            calls[f"{module}.{name}"] = partial(render_plot, *call) if module == "pl" else partial(*call)
    from_fit = partial(rc.sim.from_fit, adata, roles.primary, relevant=list(roles.covariates))
    for name in "sim.mislabel", "sim.subsample":
        calls[name] = partial(calls[name], per_group=6)
    return calls | {"sim.from_fit": from_fit, "sim.study": study}


OTHER_INPUTS = {
    "pl.study": "2 strategies x 3 repeats",
    "sim.deal_cells": "`datasets.simulated_cells()`",
    "sim.gaussian": "defaults",
    "sim.poisson": "defaults",
    "sim.nested_ks": "200 p-values",
    "sim.score": "`datasets.simulated()`",
    "sim.study": "2 strategies x 3 repeats",
    "sim.summarize": "2 strategies x 3 repeats",
}


def measure_rows(data):
    calls = build_calls(data)
    calls["pl.volcano"]()  # Loads matplotlib and its fonts.
    return [
        Row(f"`{name}`", OTHER_INPUTS.get(name, data.label), measure_time_and_memory(lambda call=call: call))
        for name, call in calls.items()
    ]
