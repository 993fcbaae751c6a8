"""What `meterveil granulate` prints."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from meterveil.granules.bounds import Bounds
from meterveil.granules.indices import Indices
from meterveil.granules.model import Granules
from meterveil.granules.shapes import Method
from meterveil.granules.table import Privacy


def as_fields(
    granules: Granules,
    columns: Sequence[str],
    rows: int,
    bounds: Bounds,
    method: Method,
    privacy: Privacy | None,
    indices: Indices | None,
) -> dict[str, Any]:
    """Ready for JSON. Positions are lists in the order of the columns."""
    arrays = {key: value for key, value in vars(granules).items() if isinstance(value, np.ndarray)}
    return {
        "columns": list(columns),
        "rows": rows,
        "bounds": np.column_stack([bounds.lower, bounds.upper]).tolist(),
        "shape": granules.shape,
        "beta": method.beta_for(len(columns)),
        "protocol": method.protocol,
        "framework": privacy and privacy.framework,
        "epsilon": privacy and privacy.epsilon,
        "protected_rows": privacy and privacy.protected_rows,
        "granules": [
            {key: array[index].tolist() for key, array in arrays.items()}
            for index in range(len(granules.share))
        ],
        "indices": indices and asdict(indices),
    }


def as_text(fields: dict[str, Any]) -> str:
    lines = [
        f"{len(fields['granules'])} {fields['shape']} granules of {fields['rows']:,} rows",
        _promise(fields),
        "",
        *_aligned(_rows(fields)),
    ]
    if indices := fields["indices"]:
        lines.append("")
        if fields["epsilon"]:
            lines.append("Against the true data. These are NOT private, so do not publish them:")
        lines.append(
            f"coverage {indices['coverage']:.3f}, specificity {indices['specificity']:.3f}, "
            f"Q {indices['q']:.3f} at beta {fields['beta']:.3g}, J {indices['j']:.4g}"
        )
        errors = zip(fields["columns"], indices["wasserstein"], indices["mean_error"], strict=True)
        for column, distance, mean_error in errors:
            of_mean = "" if mean_error is None else f", mean off by {mean_error:.1%}"
            lines.append(f"{column}: Wasserstein distance {distance:.4g}{of_mean}")
    return "\n".join(lines)


def _promise(fields: dict[str, Any]) -> str:
    if not fields["epsilon"]:
        return "Not private: add --epsilon and --bounds before you publish these."
    rows = fields["protected_rows"]
    return (
        f"Differentially private ({fields['framework']}) at epsilon {fields['epsilon']:g} for a "
        f"change to {'one row' if rows == 1 else f'any {rows:,} rows'}. Each run spends it anew."
    )


def _rows(fields: dict[str, Any]) -> list[list[str]]:
    spheres = fields["shape"] == "hypersphere"
    rows = [["granule", "share", "column", "lower", "center", "upper", "radius" if spheres else ""]]
    for number, granule in enumerate(fields["granules"], 1):
        for index, (column, (low, high)) in enumerate(
            zip(fields["columns"], fields["bounds"], strict=True)
        ):
            decimals = max(0, 4 - math.floor(math.log10(high - low)))
            positions = [f"{granule[key][index]:z.{decimals}f}" for key in rows[0][3:6]]
            head = ["", ""] if index else [str(number), f"{granule['share']:.1%}"]
            radius = f"{granule['radius']:.4f}" if spheres and not index else ""
            rows.append([*head, column, *positions, radius])
    return rows


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    sides = ["<" if title == "column" else ">" for title in rows[0]]
    return [
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)
        ).rstrip()
        for row in rows
    ]
