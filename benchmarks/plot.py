"""Plots the speed-ups over the best baseline as a bar chart."""

from collections.abc import Mapping, Sequence
from math import nan
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

# Speed-ups by mode, precision and model.
SpeedUps = Mapping[str, Mapping[str, Mapping[str, float]]]


def plot_speed_ups(speed_ups: SpeedUps, models: Sequence[str], file: Path) -> None:
    """Draws one panel per mode. An invalid speed-up has no bar."""
    figure = Figure((1.5 + 3.5 * len(speed_ups), 1.2 + 0.5 * len(models)), layout="constrained")
    panels = figure.subplots(1, len(speed_ups), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (mode, by_precision) in zip(panels, speed_ups.items(), strict=True):
        height = 0.8 / len(by_precision)
        for index, (precision, by_model) in enumerate(by_precision.items()):
            positions = np.arange(len(models)) - 0.4 + (index + 0.5) * height
            bars = panel.barh(
                positions, [by_model.get(m, nan) for m in models], height, label=precision
            )
            panel.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
        panel.axvline(1, color="black", linewidth=1)
        panel.margins(x=0.1)
        panel.set(title=mode.replace("-", " "), xlabel="speed-up over the best baseline")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(models)), models)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "catamount"}):
        figure.savefig(file, metadata={"Date": None, "Creator": None})
