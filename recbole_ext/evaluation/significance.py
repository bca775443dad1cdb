"""How far a mean over users can be trusted."""

import numpy as np
from scipy import stats


def interval(values: np.ndarray) -> tuple[float, float]:
    """Student's 95% interval for the mean."""
    if len(values) < 2:
        return np.nan, np.nan
    margin = stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / len(values) ** 0.5
    return float(values.mean() - margin), float(values.mean() + margin)


def paired_p_value(ours: np.ndarray, theirs: np.ndarray) -> float:
    """A two-sided paired t-test, which finds nothing where nothing differs."""
    if len(ours) < 2 or np.array_equal(ours, theirs):
        return 1.0
    return float(stats.ttest_rel(ours, theirs).pvalue)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction for multiple comparisons."""
    order = p_values.argsort()
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)
