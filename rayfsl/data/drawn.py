"""Small datasets that need no download: cut from scikit-learn's samples, or drawn with matplotlib's fonts."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_digits, load_sample_image

LabelledImages = Iterator[tuple[str, Image.Image]]

SIDE = 64
FONTS = (
    "DejaVuSans",
    "DejaVuSerif",
    "DejaVuSansMono",
    "STIXGeneral",
    "DejaVuSans-Bold",
    "DejaVuSerif-Bold",
    "DejaVuSans-Oblique",
    "DejaVuSerif-Italic",
)


def write_class_folders(root: Path, images: Iterable[tuple[str, Image.Image]]) -> Path:
    """Save the images as `root/<class>/<number>.png`, leaving files that exist as they are."""
    for number, (label, image) in enumerate(images):
        path = root / label / f"{number:05d}.png"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(".partial")
            image.save(partial, "PNG")
            partial.replace(path)
    return root


def digits(per_class: int) -> LabelledImages:
    """scikit-learn's 8x8 handwritten digits (Alpaydin and Kaynak, UCI)."""
    pixels, labels = load_digits(return_X_y=True)
    for digit in range(10):
        for row in pixels[labels == digit][:per_class]:
            yield f"digit_{digit}", Image.fromarray((row.reshape(8, 8) * 255 / 16).astype(np.uint8))


def photo_regions(photo: str, per_class: int, grid: tuple[int, int] = (3, 4)) -> LabelledImages:
    """Random crops of one of scikit-learn's two photos. A class is the grid cell that a crop is centred in."""
    picture = Image.fromarray(load_sample_image(f"{photo}.jpg"))
    random = np.random.default_rng(0)
    reach = 48
    for row, column in np.ndindex(grid):
        for _ in range(per_class):
            x = reach + (column + random.uniform(0.2, 0.8)) / grid[1] * (picture.width - 2 * reach)
            y = reach + (row + random.uniform(0.2, 0.8)) / grid[0] * (picture.height - 2 * reach)
            half = random.uniform(0.5, 1) * reach
            crop = picture.resize((SIDE, SIDE), box=(x - half, y - half, x + half, y + half))
            yield f"{photo}_row{row}_column{column}", crop


def glyphs(characters: Sequence[str], per_class: int, fonts: Sequence[str] = FONTS) -> LabelledImages:
    """Distorted characters in random fonts. A class is a character."""
    random = np.random.default_rng(0)
    for character in characters:
        for _ in range(per_class):
            yield f"U+{ord(character):04X}", _draw(character, fonts[int(random.integers(len(fonts)))], random)


def typefaces(characters: Sequence[str], per_class: int) -> LabelledImages:
    """Distorted random characters. A class is a font, which is far harder to see than the character."""
    random = np.random.default_rng(0)
    for font in FONTS:
        for _ in range(per_class):
            yield font, _draw(characters[int(random.integers(len(characters)))], font, random)


def _draw(character: str, font_name: str, random: np.random.Generator) -> Image.Image:
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{font_name}.ttf"), SIDE * 0.6)
    canvas = Image.new("L", (SIDE, SIDE), 255)
    ImageDraw.Draw(canvas).text((SIDE / 2, SIDE / 2), character, fill=0, font=font, anchor="mm")
    corners = np.array([0, 0, 0, SIDE, SIDE, SIDE, SIDE, 0]) + random.normal(0, SIDE * 0.1, 8)
    return canvas.transform(
        (SIDE, SIDE), Image.Transform.QUAD, corners.tolist(), Image.Resampling.BILINEAR, fillcolor=255
    )
