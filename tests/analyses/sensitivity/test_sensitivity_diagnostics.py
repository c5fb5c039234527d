"""The rules that turn a sensitivity table into diagnostics."""

import pandas as pd
import pytest

from rnacov._analyses.sensitivity.diagnostics import diagnose_contrast
from rnacov._analyses.sensitivity.schema import MODELS
from rnacov._core.diagnostics import render_diagnostics


def render_messages(total, change, n_lost):
    variants = [("none", "", 0), (change, "s1", 1), (change, "s2", n_lost)]
    rows = [
        ("b vs a", kind, term, 2, total - lost, total - lost, lost, 0, 0.9, 5, "")
        for kind, term, lost in variants
    ]
    diagnostics = diagnose_contrast("b vs a", pd.DataFrame(MODELS.build_columns(rows)), "sample")
    return {message.code: message for message in render_diagnostics(diagnostics, "gene")}


def test_the_warning_names_the_contrast_and_the_sample_with_the_largest_loss():
    message = render_messages(53, "sample", 50)["discoveries_depend_on_one_sample"]
    assert (message.severity, message.contrast) == ("warning", "b vs a")
    assert "3 of the 53 discoveries remain without the sample 's2'" in message.message


@pytest.mark.parametrize(("total", "n_lost"), [(50, 25), (9, 9)])
def test_losing_at_most_half_or_under_ten_discoveries_is_no_warning(total, n_lost):
    assert {message.severity for message in render_messages(total, "sample", n_lost).values()} == {"info"}


def test_dependence_on_the_surrogate_count_is_information():
    message = render_messages(53, "n_sv", 50)["discoveries_depend_on_n_sv"]
    assert message.severity == "info"
    assert "with 2 surrogate variables" in message.message
