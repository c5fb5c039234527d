"""Analyze a simulated study, compare the results with the ground truth, and write a report."""

import argparse
from pathlib import Path

import matplotlib

import rnacov as rc

FDR = 0.05


def run_demo(output_directory: Path) -> None:
    adata = rc.datasets.simulated()
    rc.tl.analyze(adata, "condition", candidates=["batch", "rin", "age", "sex", "lane"])

    print("\nCandidates, in order of removal")
    print(rc.get.selection(adata)[["covariate", "relevance", "selected", "frequency"]].to_string(index=False))
    print(f"Truly relevant: {', '.join(adata.uns['truth']['relevant'])}, and one latent factor")

    results = rc.get.results(adata)
    print("\nTop genes")
    print(results[["variable", "log_fc", "stat", "adj_p_value"]].head(10).to_string(index=False))
    is_true_positive = adata.var.loc[results.loc[results["adj_p_value"] <= FDR, "variable"], "is_de"]
    false_count = (~is_true_positive).sum()
    print(f"{len(is_true_positive)} discoveries at an FDR of {FDR}, of which {false_count} are false")

    output_directory.mkdir(parents=True, exist_ok=True)
    results.to_csv(output_directory / "results.csv", index=False)
    rc.pl.summary(adata).savefig(output_directory / "summary.png", dpi=150)
    rc.report(adata, output_directory / "report.html")
    print(f"\nWrote results.csv, summary.png and report.html to {output_directory}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "output_directory", type=Path, nargs="?", default="demo-output", help="default: %(default)s"
    )
    matplotlib.use("Agg")
    run_demo(parser.parse_args().output_directory)
