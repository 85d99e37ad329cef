"""Heat maps of the evidence of a race's accumulators over time."""

import numpy as np
from matplotlib.typing import ColorType

from bayes_rt.plots.layout import Figure, add_legend, create_grid, get_colours
from bayes_rt.utils.typing import Array

_COLOUR_MAP = "magma_r"
_LEGEND_COLOUR = "#3b0f70"  # Near the upper end of `_COLOUR_MAP`.
_PANEL_SIZE_INCHES = (3.0, 2.2)


def plot_evidence_paths(
    times: Array, evidence_edges: Array, path_counts: Array, thresholds: Array | None
) -> Figure:
    """Plot one heat map of log(1 + path count) per accumulator, on a common colour scale.

    Parameters
    ----------
    times : ndarray [time]
        Decision times in seconds.
    evidence_edges : ndarray [bin + 1]
        The edges of the evidence bins.
    path_counts : ndarray [accumulator, bin, time]
        The number of paths in each bin.
    thresholds : ndarray [accumulator] or None
        The evidence at which to draw a horizontal line, if any.
    """
    figure, axes = create_grid(
        len(path_counts), "Decision time (s)", "Evidence", size=_PANEL_SIZE_INCHES
    )
    bin_centres = (evidence_edges[1:] + evidence_edges[:-1]) / 2
    log_counts = np.log1p(path_counts)
    threshold_colour = get_colours(1)[0]
    for index, panel in enumerate(axes):
        panel.pcolormesh(
            times, bin_centres, log_counts[index], cmap=_COLOUR_MAP, vmin=0, vmax=log_counts.max()
        )
        if thresholds is not None:
            panel.axhline(thresholds[index], color=threshold_colour, linewidth=1)
        panel.set_title(f"Accumulator {index + 1}", fontsize=9)
    legend_colours: dict[str, ColorType] = {"path count (log scale)": _LEGEND_COLOUR}
    if thresholds is not None:
        legend_colours["mean threshold"] = threshold_colour
    return add_legend(figure, legend_colours, predictive=False)
