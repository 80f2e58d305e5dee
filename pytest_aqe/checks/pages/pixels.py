"""Tells a changed picture from one whose edges were only smoothed in another way."""

from functools import reduce
from typing import NamedTuple

from PIL import Image, ImageChops, ImageFilter

_MARK = (230, 0, 80)


class Difference(NamedTuple):
    pixels: int
    picture: Image.Image


def _greatest(picture: Image.Image) -> Image.Image:
    return reduce(ImageChops.lighter, picture.split())


def _above(picture: Image.Image, limit: int) -> Image.Image:
    return _greatest(picture).point([255 * (value > limit) for value in range(256)])


def _unexplained(one: Image.Image, other: Image.Image, tolerance: int) -> Image.Image:
    """Smoothing mixes a pixel with its neighbours, by at most half of the contrast among them."""
    low, high = other.filter(ImageFilter.MinFilter(3)), other.filter(ImageFilter.MaxFilter(3))
    half = ImageChops.subtract(high, low, scale=2)
    return _above(ImageChops.subtract(ImageChops.difference(one, other), half), tolerance)


def compare(baseline: Image.Image, actual: Image.Image, tolerance: int) -> Difference:
    """`tolerance`: by how much of 255 any colour may be off."""
    size = max(baseline.width, actual.width), max(baseline.height, actual.height)
    shared = 0, 0, min(baseline.width, actual.width), min(baseline.height, actual.height)
    one, other = (each.convert("RGB").crop(shared) for each in (baseline, actual))
    changed = Image.new("L", size, 255)
    changed.paste(0, shared)
    if box := _above(ImageChops.difference(one, other), tolerance).getbbox():
        box = (
            max(box[0] - 1, 0),
            max(box[1] - 1, 0),
            min(box[2] + 1, shared[2]),
            min(box[3] + 1, shared[3]),
        )
        one, other = one.crop(box), other.crop(box)
        both = _unexplained(one, other, tolerance), _unexplained(other, one, tolerance)
        changed.paste(ImageChops.lighter(*both), box)
    picture = Image.new("RGB", size, "white")
    picture.paste(actual.convert("L").point([190 + value // 4 for value in range(256)]))
    picture.paste(_MARK, mask=changed.filter(ImageFilter.BoxBlur(1)).point([0] + [255] * 255))
    return Difference(changed.histogram()[255], picture)
