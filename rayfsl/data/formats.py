"""Which files count as pictures."""

# Pillow's decoders that may run. It picks one by the content, so a wrong extension does no harm.
DECODERS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM", "GIF", "AVIF", "JPEG2000")

READABLE_SUFFIXES = "jpg jpeg jpe jfif png webp tif tiff bmp gif avif jp2 ppm pgm pbm pnm"
# Indexed too, so that they are named as unreadable and not passed over.
UNREADABLE_SUFFIXES = "heic heif jxl dng cr2 cr3 nef arw dcm psd svg"
PICTURE_SUFFIXES = frozenset(f"{READABLE_SUFFIXES} {UNREADABLE_SUFFIXES}".split())


def is_picture(path: str) -> bool:
    return path.rpartition(".")[2].lower() in PICTURE_SUFFIXES
