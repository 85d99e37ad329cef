"""Show that the invariance tests can fail: python -m tests.validation.mutations

Each mutation removes one Jacobian or proposal ratio from a kernel's source. The kernel is compiled
again in memory, and the transition's test must then exceed its limit.

The reverse check of a subdivided NUTS step is not listed. Its bias is too small for these tests.
"""

import ast
import inspect
import sys
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import NamedTuple
from unittest.mock import patch

from bayes_rt.inference.mcmc.transitions import base
from bayes_rt.kernels.mcmc import level
from bayes_rt.kernels.mcmc.transitions import (
    collapsed,
    gibbs,
    item_shift,
    mode_jump,
    nuts,
    profile_jump,
    profile_shift,
)
from tests.inference.mcmc.invariance import MAX_Z, measure_invariance


class Mutation(NamedTuple):
    description: str
    module: ModuleType
    original: str
    replacement: str
    cases: list[tuple[str, str]]


MUTATIONS = [
    Mutation(
        "Jacobian of the units' transport",
        level,
        "log_ratio += log_jacobian + log_rotation_ratio",
        "log_ratio += log_rotation_ratio",
        [
            ("ProfileJump", "walk"),
            ("ProfileWalk", "walk"),
            ("CollapsedStep", "diffusion"),
            ("ProfileShift(population)", "walk"),
            ("ProfileShift(posterior)", "walk"),
        ],
    ),
    Mutation(
        "Proposal ratio of the rotation",
        level,
        "log_ratio += log_jacobian + log_rotation_ratio",
        "log_ratio += log_jacobian",
        [("ProfileJump", "diffusion")],
    ),
    Mutation(
        "Reverse proposal of the position",
        profile_jump,
        " + log_reverse - log_forward",
        "",
        [("ProfileJump", "walk")],
    ),
    Mutation(
        "Weights of the trajectory's points",
        nuts,
        "if accept_proposal(stream, subtree_log_weight - tree_log_weight):",
        "if True:",
        [("Nuts", "diffusion")],
    ),
    Mutation(
        "Jacobian of a correlated SD's step",
        gibbs,
        " + log_jacobian)",
        ")",
        [("Gibbs", "diffusion")],
    ),
    Mutation(
        "Jacobian in an independent SD's proposal",
        gibbs,
        "range(residual_count - 1)",
        "range(residual_count)",
        [("Gibbs", "walk")],
    ),
    Mutation(
        "Reverse proposal of the inner chain",
        collapsed,
        "-surrogate_log_ratio",
        "0.0",
        [("CollapsedStep", "walk"), ("CollapsedStep(pooled)", "walk")],
    ),
    Mutation(
        "Jacobian of the positions",
        profile_shift,
        "log_jacobians[unit] = log_jacobian",
        "log_jacobians[unit] = 0.0",
        [("ProfileShift(population)", "walk"), ("ProfileShift(posterior)", "walk")],
    ),
    Mutation(
        "Jacobian of the following means",
        profile_shift,
        "log_jacobian -= log_determinant",
        "pass",
        [("ProfileShift(population)", "walk")],
    ),
    Mutation(
        "Jacobian between modes",
        mode_jump,
        "log_jacobian + log_reverse - log_forward",
        "log_reverse - log_forward",
        [("ModeJump", "diffusion"), ("PooledJump", "walk")],
    ),
    Mutation(
        "Reverse proposal between modes",
        mode_jump,
        "log_jacobian + log_reverse - log_forward",
        "log_jacobian",
        [("ModeJump", "diffusion"), ("PooledJump", "walk")],
    ),
    Mutation(
        "Contraction that makes the items' step reversible",
        item_shift,
        "(math.cos(angle) - 1) * multiples[row] + ",
        "",
        [("ItemShift", "items")],
    ),
]


@contextmanager
def apply_mutation(mutation):
    """Replace the module's functions by those of the mutated source."""
    source = inspect.getsource(mutation.module)
    assert source.count(mutation.original) == 1, f"No unique match: {mutation.original}"
    tree = ast.parse(source.replace(mutation.original, mutation.replacement))
    tree.body = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    # A function outside the package is not cached on disk.
    namespace = vars(mutation.module) | {"__name__": __name__}
    exec(compile(tree, "mutation", "exec"), namespace)
    with ExitStack() as stack:
        for function in tree.body:
            for module in (mutation.module, base):
                if hasattr(module, function.name):
                    stack.enter_context(
                        patch.object(module, function.name, namespace[function.name])
                    )
        yield


def main():
    survivor_count = 0
    for mutation in MUTATIONS:
        with apply_mutation(mutation):
            for case in mutation.cases:
                max_z, _ = measure_invariance(*case)
                survivor_count += max_z < MAX_Z
                print(f"| {mutation.description} | {case[0]} | {max_z:.1f} |", flush=True)
    sys.exit(f"{survivor_count} cases passed despite a mutation." if survivor_count else 0)


if __name__ == "__main__":
    main()
