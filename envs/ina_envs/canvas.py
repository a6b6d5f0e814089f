"""Anti-aliased drawing in a task's own coordinates, with y upwards."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

Colour = tuple[int, int, int]
Point = Iterable[float]

# Hues from Okabe and Ito's palette, which stay distinct to colour-blind readers.
AGENT: Colour = (0, 114, 178)
NEWCOMER: Colour = (230, 159, 0)
TARGET: Colour = (0, 158, 115)
HAZARD: Colour = (204, 121, 167)
SOLID: Colour = (203, 208, 215)
FAINT: Colour = (226, 229, 234)
INK: Colour = (70, 76, 86)
PAPER: Colour = (255, 255, 255)

SIDE = 480
MARGIN = 12
SUPERSAMPLING = 3


class Canvas:
    """A framed picture of the square [low, high]². Line widths are in pixels of the result."""

    def __init__(self, low: float, high: float) -> None:
        self._low, self._high = low, high
        self._scale = SUPERSAMPLING * (SIDE - 2 * MARGIN) / (high - low)
        self._image = Image.new("RGB", (SUPERSAMPLING * SIDE,) * 2, PAPER)
        self._pen = ImageDraw.Draw(self._image)

    def disc(self, centre: Point, radius: float, fill: Colour, outline: Colour = INK) -> None:
        x, y = self._pixel(centre)
        reach = radius * self._scale
        bounds = (x - reach, y - reach, x + reach, y + reach)
        self._pen.ellipse(bounds, fill, outline, SUPERSAMPLING)

    def line(self, start: Point, end: Point, colour: Colour, width: int = 1) -> None:
        self._pen.line([self._pixel(start), self._pixel(end)], colour, width * SUPERSAMPLING)

    def to_array(self) -> NDArray[np.uint8]:
        """Add the frame, and return the picture as [height, width, RGB]."""
        corners = [self._pixel((self._low, self._high)), self._pixel((self._high, self._low))]
        self._pen.rectangle(corners, outline=INK, width=SUPERSAMPLING)
        return np.array(self._image.reduce(SUPERSAMPLING))

    def _pixel(self, point: Point) -> tuple[float, float]:
        x, y = point
        margin = SUPERSAMPLING * MARGIN
        return margin + (x - self._low) * self._scale, margin + (self._high - y) * self._scale
