// Where the elites go, and their colours.

const RAMP = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [240, 220, 40]];

export function colour(share) {
  const place = share * (RAMP.length - 1), low = Math.min(Math.floor(place), RAMP.length - 2);
  return `rgb(${RAMP[low].map((value, channel) => Math.round(value + (place - low) * (RAMP[low + 1][channel] - value)))})`;
}

export const number = (value) =>
  value === null ? "none" : value.toLocaleString("en", Math.abs(value) < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 });

export const GRADIENT = `linear-gradient(90deg, ${RAMP.map((rgb) => `rgb(${rgb})`)})`;

/** Each value's share of the way from low to high. A few outliers are held at the ends, or they would crowd the rest. */
export function scaled(values, outliers) {
  const sorted = Float64Array.from(values).sort(), trim = Math.floor(outliers * sorted.length);
  const low = sorted[trim], high = sorted[sorted.length - 1 - trim];
  const shares = values.map((value) => (high > low ? Math.min(1, Math.max(0, (value - low) / (high - low))) : 0.5));
  return { low, high, shares, trimmed: trim > 0 };
}

/** The best elite in each cell, top row first, or null. With `all`, each of the others takes the nearest free cell. */
export function bestPerCell(across, up, objective, columns, rows, all) {
  const cells = Array(columns * rows).fill(null);
  const part = (share, parts) => Math.min(parts - 1, Math.floor(share * parts));
  objective.forEach((value, elite) => {
    const cell = part(1 - up[elite], rows) * columns + part(across[elite], columns);
    if (cells[cell] === null || value > objective[cells[cell]]) cells[cell] = elite;
  });
  const others = all ? [...objective.keys()].filter((elite) => !cells.includes(elite)) : [];
  for (const elite of others.sort((a, b) => objective[b] - objective[a])) {
    const free = [...cells.keys()].filter((cell) => cells[cell] === null);
    const centres = [free.map((cell) => (cell % columns) + 0.5), free.map((cell) => Math.floor(cell / columns) + 0.5)];
    cells[free[nearestTo(centres, [across[elite] * columns, (1 - up[elite]) * rows], 1)[0]]] = elite;
  }
  return cells;
}

/** The `count` elites nearest to `point`, in order. */
export function nearestTo(axes, point, count) {
  const squares = new Float64Array(axes[0].length);
  axes.forEach((values, axis) => values.forEach((value, elite) => (squares[elite] += (value - point[axis]) ** 2)));
  const farthest = squares.slice().sort()[Math.min(count, squares.length) - 1];
  return [...squares.keys()].filter((elite) => !(squares[elite] > farthest)).sort((a, b) => squares[a] - squares[b]).slice(0, count);
}
