"""A number column's distribution beyond its least or greatest value."""

from typing import Any, NamedTuple

import numpy as np

from treesketch._util.ragged import Array, Floats
from treesketch.table.positions import moved

#: The mass, in rows, of values that the data rule out: they score finitely, and are never drawn.
TINY = 1e-10
_LEAST_MASS, _FARTHEST_REAL, _FARTHEST_WHOLE = 1e-290, 1e300, 9e18
# To draw from a tail, it is cut into pieces that each end 9% farther out, this many at most.
_RATIOS = 2 ** (np.arange(129) / 8)


class Tail(NamedTuple):
    """Of its `weight` in rows, (1 + d / scale)^-2 lies over d positions beyond the extreme.

    Past `reach`, which is a bound such as zero, the weight is TINY instead.
    """

    weight: float
    scale: float
    reach: float

    def beyond(self, distances: Any) -> Any:
        """The mass farther out than each distance."""
        near = self._share(np.minimum(distances, self.reach)) - self._share(self.reach)
        return self.weight * near + TINY * self._share(np.maximum(distances, self.reach))

    def density(self, distance: float) -> float:
        weight = self.weight if distance <= self.reach else TINY
        return max(2 * weight / self.scale * float(self._share(distance) ** 1.5), _LEAST_MASS)

    def mass_no_denser(self, densities: Floats, *, is_whole: bool) -> Floats:
        """The mass of the positions whose density is at most each of these."""
        ratios = np.cbrt(2 / self.scale) / np.cbrt(np.maximum(densities, _LEAST_MASS))
        near, far = (self.scale * (ratios * np.cbrt(w) - 1) for w in (self.weight, TINY))
        start = np.maximum(np.where(near <= self.reach, near, np.maximum(far, self.reach)), 0)
        if is_whole:  # The position that this falls in is wholly in or out.
            start = np.floor(start)
            start += self.beyond(start) - self.beyond(start + 1) > densities
        return np.asarray(self.beyond(start))

    def pieces(self, extreme: Any, first: Any, last: Any) -> tuple[Array, Array, Floats]:
        """From the position `first` outwards to `last`: the lows, highs and masses, ascending."""
        is_whole, sign = isinstance(extreme, int), 1 if last > extreme else -1
        start = first - sign * is_whole
        near, span = (
            min(abs(start - extreme), _FARTHEST_REAL),
            min(abs(last - start), _FARTHEST_REAL),
        )
        offsets = np.append((self.scale + near) * (_RATIOS - 1), max(self.reach - near, 0))
        offsets = np.minimum(offsets, float(span))
        offsets = np.unique(np.floor(np.minimum(offsets, _FARTHEST_WHOLE)) if is_whole else offsets)
        # The last piece takes all that lies beyond it in the range.
        masses = -np.diff(self.beyond(float(near) + np.append(offsets[:-1], float(span))))
        masses = np.maximum(masses, _LEAST_MASS)
        cuts = np.clip(moved(np.array(start), sign * offsets), *sorted((start, last)))
        inner, outer = cuts[:-1] + sign * is_whole, cuts[1:]
        return (inner, outer, masses) if sign > 0 else (outer[::-1], inner[::-1], masses[::-1])

    def _share(self, distances: Any) -> Any:
        return (self.scale / (self.scale + distances)) ** 2
