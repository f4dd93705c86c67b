"""Thumbnails of labelled images, in one page."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from PIL import Image

from rayfsl.data.decode import decode_batches, whole_frame
from rayfsl.data.index import ImageIndex
from rayfsl.report.files import versions
from rayfsl.report.labels import LabelledImages
from rayfsl.report.page import render

SIDE = 112
MAX_THUMBNAILS, MOST_IN_A_GROUP = 3000, 200


def contact_sheet(results: LabelledImages, images: ImageIndex) -> str:
    """By label, the surest first. A large group shows an even sample, which keeps both of its ends."""
    rows, groups = results.rows, defaultdict(list)
    for number in sorted(range(len(rows)), key=lambda number: -(rows[number].confidence or 0)):
        if not rows[number].problem:
            groups[None if rows[number].unfamiliar else rows[number].label].append(number)
    each = max(1, min(MOST_IN_A_GROUP, MAX_THUMBNAILS // max(1, len(groups))))
    shown = {
        label: [numbers[at] for at in np.linspace(0, len(numbers) - 1, min(each, len(numbers))).round().astype(int)]
        for label, numbers in sorted(groups.items(), key=lambda group: (group[0] is not None, str(group[0])))
    }
    pictures = thumbnails(images, [number for numbers in shown.values() for number in numbers])
    sections = [
        (label, len(groups[label]), [(rows[number], pictures.get(number, "data:,")) for number in numbers])
        for label, numbers in shown.items()
    ]
    about = {"job": "predict", "config": results.config, "versions": versions()}
    return render("contact_sheet", results=about, sections=sections, unreadable=[row for row in rows if row.problem])


def thumbnails(images: ImageIndex, rows: Sequence[int]) -> dict[int, str]:
    """Data URLs by row, each in its picture's own proportions."""
    urls = {}
    for batch in decode_batches(images.take(np.array(rows, int)), whole_frame(SIDE), 16, 4):
        for position, pixels, sides in zip(batch.rows, batch.pixels, batch.sides, strict=True):
            content, (width, height) = io.BytesIO(), np.ceil(sides * SIDE / sides.max()).astype(int).tolist()
            Image.fromarray(pixels).resize((width, height)).save(content, "JPEG")
            urls[rows[position]] = f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
    return urls
