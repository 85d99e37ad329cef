from . import datasets, plots
from .api.comparison import compare, differences
from .api.fit import Fit
from .api.joint_fit import JointFit
from .api.joint_model import JointModel
from .api.loading import load
from .api.model import Model
from .api.point_fit import PointFit
from .api.quantile_fit import fit_quantiles
from .checks.convergence import Verdict
from .families.base import Family
from .families.counter import PoissonCounter
from .families.ddm import DDM
from .families.links import IDENTITY, LOG, LOGIT
from .families.parameter import Derived, Parameter, Prior
from .families.prw import PRW
from .families.races import LCA, RTCON, RTCON2, IndependentRace, MaxVsNext
from .families.sdt import SDT, DualProcess
from .families.theory import ebrw, fixed_capacity, spare_capacity, tva
from .kernels import kernel
from .likelihood.analytic import Density
from .specification.model_file import read_model_file
from .specification.simulation import simulate
from .studies.batch import fit_all
from .studies.model_recovery import ModelRecovery, recover_models
from .studies.recovery import Calibration, Recovery, calibrate, recover
from .studies.synthetic import simulate_with_truth
from .utils.errors import InputError

__version__: str

__all__ = [
    "DDM",
    "IDENTITY",
    "LCA",
    "LOG",
    "LOGIT",
    "PRW",
    "RTCON",
    "RTCON2",
    "SDT",
    "Calibration",
    "Density",
    "Derived",
    "DualProcess",
    "Family",
    "Fit",
    "IndependentRace",
    "InputError",
    "JointFit",
    "JointModel",
    "MaxVsNext",
    "Model",
    "ModelRecovery",
    "Parameter",
    "PointFit",
    "PoissonCounter",
    "Prior",
    "Recovery",
    "Verdict",
    "calibrate",
    "compare",
    "datasets",
    "differences",
    "ebrw",
    "fit_all",
    "fit_quantiles",
    "fixed_capacity",
    "kernel",
    "load",
    "plots",
    "read_model_file",
    "recover",
    "recover_models",
    "simulate",
    "simulate_with_truth",
    "spare_capacity",
    "tva",
]
