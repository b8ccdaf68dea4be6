"""The figures that the docs promise, on as much of the test data as a test run has time for."""

import numpy as np
import pytest

from stillyou.trainer.evaluation import accuracy


def test_a_folds_threshold_comes_from_the_other_folds():
    scores, same = np.array([0.1, 0.3, 0.5, 0.7]), np.array([False, True, False, True])
    assert accuracy(scores, same, folds=np.array([0, 0, 1, 1])) == 0.5


def test_recognition_reaches_the_published_figures_and_strangers_keep_to_the_rate(evaluate):
    found = evaluate(["strangers", "found", "fgnet", "mfr2"], "--limit", 200)
    assert found["mfr2", "accuracy"] >= 96.0 - 0.5
    assert found["fgnet", "from age 5, gap under 5 years: rank-1"] == pytest.approx(94.1, abs=2)
    assert all(found["strangers", f"alerts, {size} enrolled"] == 0 for size in (1, 20, 100, 200))
    assert found["found", "100 enrolled, in a photo"] >= 85
