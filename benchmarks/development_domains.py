"""Domains for choosing constants, so that none is chosen on a target that results are reported on.

They are drawn, or made from the source's own classes.
"""

import string
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageFilter, ImageOps

from rayfsl.config.job import user_cache
from rayfsl.data import drawn

ROOT = Path(user_cache(), "development-domains")
DOGS = ("n02089867", "n02091831", "n02101006", "n02105505", "n02108089", "n02108551", "n02108915", "n02111277")


def _photos(folders, per_class, change=lambda image: image):
    for folder in folders:
        for path in sorted(folder.iterdir())[:per_class]:
            yield folder.name, change(Image.open(path).convert("RGB"))


def _symbols(count):
    """Letters, syllables and symbols that DejaVu Sans can draw, spread over its range."""
    charmap = FT2Font(str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))).get_charmap()
    characters = [chr(code) for code in sorted(charmap) if chr(code).isprintable() and code < 0x2800]
    characters = [character for character in characters if character.isalpha() or ord(character) > 0x2190]
    return characters[:: len(characters) // count][:count]


def write(source: Path) -> dict[str, Path]:
    """Write the domains into the cache, once. `source` holds mini-ImageNet's base classes: half stay the source."""
    classes = sorted(source.iterdir())
    dogs = [folder for folder in classes if folder.name in DOGS]
    others = [folder for folder in classes if folder.name not in DOGS]
    held_out = others[1::2]
    domains = {
        "source": _photos(others[::2], 80),
        "photos": _photos(held_out + dogs[:2], 40),
        "dogs": _photos(dogs, 60),
        "blurred": _photos(held_out, 30, lambda image: image.resize((20, 20))),
        "corners": _photos(held_out, 30, lambda image: image.crop((0, 0, image.width * 0.65, image.height * 0.65))),
        "edges": _photos(held_out, 30, lambda image: ImageOps.grayscale(image).filter(ImageFilter.FIND_EDGES)),
        "digits": drawn.digits(60),
        "regions": (pair for photo in ("china", "flower") for pair in drawn.photo_regions(photo, 15, (4, 6))),
        "letters": drawn.glyphs(string.ascii_letters, 15),
        "typefaces": drawn.typefaces(string.ascii_letters, 60),
        "symbols": drawn.glyphs(_symbols(300), 9, ("DejaVuSans",)),
    }
    return {name: drawn.write_class_folders(ROOT / name, images) for name, images in domains.items()}
