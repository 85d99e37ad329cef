"""In-place linear algebra on small matrices, where LAPACK's call overhead would dominate."""

import math

from bayes_rt.kernels.mcmc.compilation import inline
from bayes_rt.utils.typing import Array


@inline
def copy_array(source: Array, destination: Array) -> None:
    """Copy between C-contiguous arrays of one size. Slice assignment compiles far more slowly."""
    for index in range(source.size):
        destination.flat[index] = source.flat[index]


@inline
def compute_sum(values: Array) -> float:
    """Sum a vector in the order of its indices."""
    total = 0.0
    for value in values:
        total += value
    return total


@inline
def factorise(matrix: Array) -> float:
    """Overwrite the lower triangle of `matrix` with its Cholesky factor L, and return log det L.

    The result is NaN if the matrix is not positive definite.
    """
    log_determinant = 0.0
    product = 1.0
    for column in range(len(matrix)):
        pivot = matrix[column, column]
        for k in range(column):
            pivot -= matrix[column, k] * matrix[column, k]
        diagonal = math.sqrt(pivot)
        matrix[column, column] = diagonal
        inverse_diagonal = 1 / diagonal
        for row in range(column + 1, len(matrix)):
            residual = matrix[row, column]
            for k in range(column):
                residual -= matrix[row, k] * matrix[column, k]
            matrix[row, column] = residual * inverse_diagonal
        product *= diagonal
        if column % 8 == 7:  # A product of eight cannot overflow, and saves seven logarithms.
            log_determinant += math.log(product)
            product = 1.0
    return log_determinant + math.log(product)


@inline
def solve_lower(factor: Array, vector: Array) -> None:
    """Overwrite `vector` with L^-1 `vector`, where L is the lower triangle of `factor`."""
    for row in range(len(factor)):
        residual = vector[row]
        for k in range(row):
            residual -= factor[row, k] * vector[k]
        vector[row] = residual / factor[row, row]


@inline
def solve_transposed(factor: Array, vector: Array) -> None:
    """Overwrite `vector` with L'^-1 `vector`."""
    for row in range(len(factor) - 1, -1, -1):
        solution = vector[row] / factor[row, row]
        vector[row] = solution
        for k in range(row):
            vector[k] -= factor[row, k] * solution


@inline
def multiply_transposed(factor: Array, vector: Array) -> None:
    """Overwrite `vector` with L' `vector`."""
    for row in range(len(factor)):
        value = vector[row]
        vector[row] = factor[row, row] * value
        for k in range(row):
            vector[k] += factor[row, k] * value
