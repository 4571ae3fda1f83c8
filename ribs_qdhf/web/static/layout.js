// Where the elites go, and their colours.

const RAMP = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [240, 220, 40]];

export function colour(share) {
  const place = share * (RAMP.length - 1), low = Math.min(Math.floor(place), RAMP.length - 2);
  return `rgb(${RAMP[low].map((value, channel) => Math.round(value + (place - low) * (RAMP[low + 1][channel] - value)))})`;
}

export const GRADIENT = `linear-gradient(90deg, ${RAMP.map((rgb) => `rgb(${rgb})`)})`;

/** Each value's share of the way from low to high. A few outliers are held at the ends, or they would crowd the rest. */
export function scaled(values, outliers) {
  const sorted = Float64Array.from(values).sort(), trim = Math.floor(outliers * sorted.length);
  const low = sorted[trim], high = sorted[sorted.length - 1 - trim];
  const shares = values.map((value) => (high > low ? Math.min(1, Math.max(0, (value - low) / (high - low))) : 0.5));
  return { low, high, shares };
}

/** The best elite in each cell, top row first, or null where there is none. */
export function bestPerCell(across, up, objective, columns, rows) {
  const cells = Array(columns * rows).fill(null);
  const part = (share, parts) => Math.min(parts - 1, Math.floor(share * parts));
  objective.forEach((value, elite) => {
    const cell = part(1 - up[elite], rows) * columns + part(across[elite], columns);
    if (cells[cell] === null || value > objective[cells[cell]]) cells[cell] = elite;
  });
  return cells;
}

/** Every elite, nearest to `point` first. */
export function byDistance(axes, point) {
  const distances = axes[0].map((_, elite) => Math.hypot(...axes.map((values, axis) => values[elite] - point[axis])));
  return [...distances.keys()].sort((a, b) => distances[a] - distances[b]);
}
