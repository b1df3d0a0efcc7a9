"""The indices of the kinds of drift. Each comment gives the effect of one unit of that kind."""

GAIN = 0  # every raw value is multiplied by e
STAIN = 1  # the raw signal above the centre of the negative cells is multiplied by e
BRIGHT_STAIN = 2  # likewise for cells well clear of the negative ones, which do not move at all
OFFSET = 3  # scaled values rise by the spread of a population
STRETCH = 4  # scaled distances from the negative cells are multiplied by e
SHAPES = 5
