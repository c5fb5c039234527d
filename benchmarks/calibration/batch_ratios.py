"""Measure how log ratios to batch genes change the batch effect in Bottomly et al. (2011).

python benchmarks/calibration/batch_ratios.py [DATA_DIRECTORY]
"""

import numpy as np
import pandas as pd
from command import build_parser, suppress_diagnostics
from report import print_table
from studies import read_study

import rnacov as rc

BATCH = "experiment.number"
OUTCOME = "strain"


@suppress_diagnostics()
def main():
    adata = read_study(build_parser(__doc__).parse_args().data, "bottomly")
    rc.tl.batch_genes(adata, BATCH, outcome=OUTCOME)
    rc.tl.differential_expression(adata, OUTCOME)
    batches = pd.get_dummies(adata.obs[BATCH]).to_numpy(float)

    def compute_batch_variance(values):
        return (batches @ np.linalg.pinv(batches) @ np.asarray(values)).var(axis=0)

    others = rc.get.batch_genes(adata, "scores").query("rank > 20")["variable"]
    top_genes = rc.get.results(adata)["variable"][:200]
    rows = []
    for label, genes in ("All other tested genes", others), ("The 200 best for strain", top_genes):
        log_cpm = adata[:, list(genes)].layers["log_cpm"]
        ratios = rc.pp.log_ratios(adata, genes, "batch_gene").X
        before, after = compute_batch_variance(log_cpm), compute_batch_variance(ratios)
        proportions = np.median(before / np.var(log_cpm, axis=0)), np.median(after / np.var(ratios, axis=0))
        best_variance = np.median(after.reshape(len(genes), -1).min(axis=1))
        rows.append(
            {
                "Numerators": label,
                "Batch proportion": "{:.1%} to {:.1%}".format(*proportions),
                "Batch variance": f"{np.median(before):.3f} to {np.median(after):.3f}",
                "With the best denominator": f"{best_variance:.3f}",
            }
        )
    print_table("Median between-batch variance, before and after", rows)


if __name__ == "__main__":
    main()
