"""Markdown tables and pass/fail results for calibration targets."""

import numpy as np
import pandas as pd

FDR_LEVEL = 0.05

# The heading and the number of decimals of each score.
SCORES = {
    "fdr": ("FDR by adj_p_value", 3),
    "fdr_q": ("FDR by q_value", 3),
    "true_positives": ("True positives by adj_p_value", 1),
    "true_positives_q": ("True positives by q_value", 1),
    "fdr_strict": ("FDR by adj_p_value_strict", 3),
    "true_positives_strict": ("True positives by adj_p_value_strict", 1),
    "confirmed": ("Genes that the reference confirms", 1),
    "wrong_sign": ("Proportion of discoveries of the wrong sign", 3),
    "log_fc_rmse": ("RMS error of the log2 fold changes", 3),
    "any_discovery": ("Proportion of data sets with a discovery", 2),
    "partial_auc": ("Partial AUC", 4),
    "fsr": ("False selection rate", 3),
    "relevant_found": ("Relevant covariates in the model", 2),
    "n_sv": ("Surrogate variables", 2),
    "sv_r2": ("R² of surrogates on hidden covariates", 3),
}


def compute_fdp(is_discovery, is_true):
    """Return the false discovery proportion, which is 0 without discoveries."""
    return (is_discovery & ~is_true).sum() / max(is_discovery.sum(), 1)


def print_table(title, rows, columns=None):
    table = pd.DataFrame(rows, columns=columns).fillna("")
    print(f"\n## {title}\n")
    for cells in [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def format_estimate(mean, uncertainty, decimals):
    if np.isnan(mean):
        return ""
    return f"{mean:.{decimals}f}" + ("" if np.isnan(uncertainty) else f" ({uncertainty:.{decimals}f})")


def print_scores(summary, names):
    """Print a scenarios x strategies table for each score in `names`, from the output of `sim.summarize`."""
    for name in names:
        title, decimals = SCORES[name]
        rows = {}
        for row in summary[summary[name].notna()].to_dict("records"):
            cells = rows.setdefault(row["scenario"], {"Scenario": row["scenario"]})
            cells[row["strategy"]] = format_estimate(row[name], row[f"{name}_se"], decimals)
        if rows:
            print_table(f"{title}: mean (standard error)", list(rows.values()))


def print_failures(summary):
    failed = summary.loc[summary["n_failed"] > 0, ["scenario", "strategy", "n_failed", "n_repeats"]]
    if len(failed):
        print_table("Failed analyses, excluded from the means", failed)


def get_strategy_scores(summary, strategy):
    return summary[summary["strategy"] == strategy].set_index("scenario")


class Targets:
    """An accumulator of pass/fail results. A NaN value fails its target."""

    def __init__(self):
        self._rows = []

    def check_at_most(self, target, values, limit):
        self._add_result(f"{target} ≤ {limit:g}", values, -values, values <= limit)

    def check_below(self, target, values, limit):
        self._add_result(f"{target} < {limit:g}", values, -values, values < limit)

    def check_at_least(self, target, values, limit):
        self._add_result(f"{target} ≥ {limit:g}", values, values, values >= limit)

    def skip(self, target, requirements):
        self._rows.append(
            {"Target": target, "Result": "skipped", "Worst": f"needs {', '.join(requirements)}"}
        )

    def report(self, title="Targets"):
        """Print the results and return the exit status."""
        print_table(title, self._rows)
        return int(any(row["Result"] == "FAIL" for row in self._rows))

    def _add_result(self, target, values, sort_keys, is_met):
        if values.empty:
            self.skip(target, ["other scenarios"])
            return
        worst = sort_keys.fillna(-np.inf).idxmin()
        self._rows.append(
            {
                "Target": target,
                "Result": "pass" if is_met.all() else "FAIL",
                "Worst": f"{values[worst]:.4g} ({worst})",
                "Met in": f"{is_met.sum()} of {len(is_met)}",
                "Missed in": "; ".join(map(str, values.index[~is_met])),
            }
        )
