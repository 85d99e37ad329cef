import numpy as np
import pytest

import bayes_rt as brt
from bayes_rt.design.formula import Variable, format_fitted_formula, parse_formula
from tests.support import build_choice_trials, build_ddm_model, build_prw_model


@pytest.mark.parametrize("name", ["class", "lambda", "in", "None", "a b", "x.y", "RT(s)"])
@pytest.mark.parametrize("function", ["", "C", "log"])
def test_any_column_name_can_be_quoted(name, function):
    formula = f"{function}(`{name}`)" if function else f"`{name}`"
    assert parse_formula(formula, "drift") == [(), (Variable(name, function),)]


@pytest.mark.parametrize("formula", ["class", "C(class)", "factor( class )", "1 + (1 | class)"])
def test_python_keyword_needs_no_quotes(formula):
    trials = build_choice_trials().rename(columns={"condition": "class"})
    assert "class" in build_ddm_model(trials, formula).trials.conditions


@pytest.mark.parametrize(
    ("written", "fitted"),
    [
        ("a * b", "a * b"),
        ("a + (1 | word)", "a + (1 | word)"),
        ("0 + a", "1 + a"),
        ("C(a) - 1", "1 + C(a)"),
        ("a:log(`b c`)", "1 + a + log(`b c`) + a:log(`b c`)"),
        ("0 + a + (1 | word)", "1 + a + (1 | word)"),
        ("(1 | word) + a - 1", "1 + a + (1 | word)"),
        ("a + (0 + a | word)", "1 + a + (1 + a | word)"),
    ],
)
def test_fitted_formula_names_every_fitted_term(written, fitted):
    assert format_fitted_formula(written, "drift") == fitted
    assert parse_formula(fitted, "drift") == parse_formula(written, "drift")


def test_description_shows_the_fitted_intercept():
    assert "~ 1 + condition" in str(build_ddm_model(build_choice_trials(), "0 + condition"))


@pytest.mark.parametrize(
    "formula",
    ["0 + soa", "soa - 1", "0 + soa:condition", "0 + soa + (1 | word)", "soa + (0 + soa | word)"],
)
def test_removing_the_intercept_of_a_slope_raises(formula):
    trials = build_choice_trials()
    trials["soa"] = np.tile([0.1, 0.25, 0.8], 48)
    trials["word"] = np.tile(list("abcd"), 36)
    with pytest.raises(brt.InputError, match="removes the intercept"):
        build_ddm_model(trials, formula)


@pytest.mark.parametrize(
    "template", ["open('{}', 'w')", "{{open('{}', 'w')}}", "C(open('{}', 'w'))"]
)
def test_formula_is_not_evaluated_as_code(two_choice_trials, tmp_path, template):
    marker_path = tmp_path / "marker"
    with pytest.raises(brt.InputError, match="run no code"):
        build_prw_model(two_choice_trials, parameters={"t0": template.format(marker_path)})
    assert not marker_path.exists()
