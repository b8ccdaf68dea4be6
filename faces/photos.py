"""Reads and writes picture files."""

import io
from datetime import datetime
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from stillyou.arrays import Pixels
from stillyou.errors import InputError

MAX_PIXELS = 210_000_000  # the largest phone cameras give 200 million
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "PPM", "JPEG2000")

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # `read_photo` has its own limit, and says what it is


def read_photo(path: Path | bytes, label: str | None = None) -> Pixels:
    """Upright 8-bit RGB, from a file, whatever its name says, or from its content. Errors name the file by `label`."""
    label = label or str(path)
    try:
        with Image.open(io.BytesIO(path) if isinstance(path, bytes) else path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(
                    f"{label}: {image.width}x{image.height} is over the limit of {MAX_PIXELS // 10**6} million "
                    "pixels. Crop or reduce it."
                )
            return _rgb(ImageOps.exif_transpose(image))
    except UnidentifiedImageError:
        size = len(path) if isinstance(path, bytes) else path.stat().st_size
        cause = "not a picture. Use JPEG, PNG, HEIC, WebP, AVIF or TIFF" if size else "the file is empty"
    except FileNotFoundError:
        cause = "no such file"
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:  # what Pillow's decoders raise
        cause = getattr(error, "strerror", None) or "the picture is damaged or cut short. Copy it again"
    raise InputError(f"{label}: {cause}.")


def is_photo(path: Path) -> bool:
    try:
        with Image.open(path, formats=FORMATS):
            return True
    except OSError:
        return False


def taken_at(path: Path) -> datetime | None:
    """When the camera says it took the picture. Without a zone, that is taken as this machine's."""
    with Image.open(path, formats=FORMATS) as image:
        tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
    text = str(tags.get(ExifTags.Base.DateTimeOriginal, "")).replace(":", "-", 2)
    try:
        moment = datetime.fromisoformat(text + str(tags.get(ExifTags.Base.OffsetTimeOriginal, "")))
    except ValueError:
        return None
    return None if moment.year < 1900 else moment if moment.tzinfo else moment.astimezone()


def pages(path: Path) -> int:
    """Of a scan or an animation. The further pictures of an MPO or HEIC file are previews and depth maps."""
    with Image.open(path, formats=FORMATS) as image:
        return 1 if image.format in ("MPO", "HEIF") else getattr(image, "n_frames", 1)


def encode(pixels: Pixels, *, lossless: bool = False) -> bytes:
    """PNG or JPEG, without metadata."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG" if lossless else "JPEG", quality=90, compress_level=3)
    return file.getvalue()


def decode(content: bytes) -> Pixels:
    return np.asarray(Image.open(io.BytesIO(content)))


def _rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith("I"):  # grey of 10 to 16 bits, which `convert` would clip to white
        values = np.asarray(image)
        image = Image.fromarray((values >> max(int(values.max()).bit_length() - 8, 0)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))
