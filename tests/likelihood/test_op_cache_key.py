"""The compiled code of the likelihood Op is cached per kernel."""

import numpy as np
import pymc as pm
import pytest

from bayes_rt.kernels.ddm import density
from bayes_rt.kernels.prw import two_choice
from bayes_rt.likelihood.op import LogLikelihood, compute_op_cache_key
from tests.custom_family import build_exponential_family


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*object mode")
def test_user_kernels_with_one_name_do_not_share_compiled_code():
    observed = np.array([[0.5, 0], [0.7, 1]])
    point = {"rate": np.array(2.0)}
    for factor in (1.0, 3.0):
        with pm.Model() as model:
            family = build_exponential_family(factor)
            family.distribution("trials", observed=observed, rate=pm.Flat("rate"))
        assert model.compile_logp()(point) == pytest.approx(2 * np.log(factor) - 2.4 * factor)
    assert model.compile_dlogp(mode="FAST_COMPILE")(point) == pytest.approx(1 - 1.2 * factor)


def test_op_cache_key_covers_both_kernels():
    ddm_kernel = density.log_density
    prw_kernel = two_choice.log_density
    user_kernel = build_exponential_family().density(2, set()).kernel
    pairs = [(ddm_kernel, ddm_kernel), (ddm_kernel, prw_kernel), (prw_kernel, ddm_kernel)]
    assert len({compute_op_cache_key(LogLikelihood(*pair)) for pair in pairs} - {None}) == 3
    assert compute_op_cache_key(LogLikelihood(ddm_kernel, user_kernel)) is None
