"""The fast renderer against Matplotlib's own `savefig`."""

import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scipy.ndimage import distance_transform_edt

from bayes_rt.plots.estimates import plot_correlation_matrix
from bayes_rt.plots.layout import add_legend, create_grid, create_heat_map, set_tick_labels
from bayes_rt.plots.rendering import render_png


def build_grid():
    """Three panels: with rotated labels, with a logarithmic axis, and with a multiplier."""
    figure, panels = create_grid(3, "RT (s)", "Density", share=False, columns=2)
    for panel, scale in zip(panels, (1, 300, 1e-7), strict=True):
        panel.plot([1, 2], [scale, 2 * scale])
        panel.set_title("Two\nlines", fontsize=9)
    set_tick_labels(panels[0], ["a long label", "another long label", "the last"])
    panels[1].set(xscale="log", xlim=(0.01, 3))
    return add_legend(figure, {"correct": "red"})


def build_heat_map():
    labels = ["drift", "threshold: instruction"]
    figure, panel = create_heat_map(np.eye(2), labels, labels, "Blues", (0, 1))
    panel.set_aspect("auto")  # The two layouts divide the space beside a square panel differently.
    return figure


def find_dark_pixels(png):
    return imread(io.BytesIO(png))[..., :3].min(axis=-1) < 0.8


@pytest.mark.parametrize(
    ("build_figure", "style"),
    [
        (build_grid, {}),
        (build_grid, {"axes.grid": True, "ytick.labelright": True}),
        (build_heat_map, {}),
    ],
)
def test_image_matches_savefig_to_a_few_pixels(build_figure, style):
    with mpl.rc_context(style):
        actual = find_dark_pixels(render_png(build_figure()))
        expected = find_dark_pixels(build_figure()._repr_png_())
    assert distance_transform_edt(~expected)[actual].max() <= 4
    assert distance_transform_edt(~actual)[expected].max() <= 4


def test_long_labels_of_a_heat_map_are_not_clipped():
    labels = [f"accuracy: match:tilt[0.82 (earlier - {index} deg)]" for index in range(13)]
    figure = plot_correlation_matrix(pd.DataFrame(np.eye(14), columns=["pace", *labels]))
    is_dark = find_dark_pixels(render_png(figure))
    assert not is_dark[[0, -1]].any()
    assert not is_dark[:, [0, -1]].any()
