"""Moderated t and F tests (Smyth 2004), and tests against a threshold (McCarthy and Smyth 2009)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, stdtr

from rnacov._core.arrays import Floats

type StatisticColumns = dict[str, Floats]


@dataclass(frozen=True)
class ContrastEstimates:
    """The independent contrasts of one hypothesis x genes, and the degrees of freedom of their variances."""

    estimates: Floats
    variances: Floats
    df: float | Floats


def compute_t_test(contrast: ContrastEstimates, min_log_fc: float = 0.0) -> StatisticColumns:
    """Test whether the absolute value of `contrast` exceeds `min_log_fc`."""
    log_fc = contrast.estimates[0].copy()  # A view would keep the estimates of all tests in memory.
    se = np.sqrt(contrast.variances[0])
    df = np.broadcast_to(contrast.df, se.shape)
    excess = (np.abs(log_fc) - min_log_fc) / se
    near_tail = stdtr(df, -excess)
    far_tail = stdtr(df, -excess - 2 * min_log_fc / se) if min_log_fc else near_tail
    stat = np.sign(log_fc) * np.maximum(excess, 0)
    p_values = np.minimum(near_tail + far_tail, 1)
    return {"log_fc": log_fc, "se": se, "stat": stat, "df": df, "p_value": p_values}


def compute_f_test(contrasts: ContrastEstimates) -> StatisticColumns:
    """Test whether all `contrasts` are zero. `log_fc` and `se` are NaN."""
    stat = (contrasts.estimates**2 / contrasts.variances).mean(axis=0)
    df = np.broadcast_to(contrasts.df, stat.shape)
    undefined = np.full_like(stat, np.nan)
    p_values = fdtrc(len(contrasts.estimates), df, stat)
    return {"log_fc": undefined, "se": undefined, "stat": stat, "df": df, "p_value": p_values}
