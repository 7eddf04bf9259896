export interface Spread {
  median: number;
  least: number;
  most: number;
}

/** NaN of nothing. */
export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

export function spreadOf(values: number[]): Spread {
  return { median: median(values), least: Math.min(...values), most: Math.max(...values) };
}

/**
 * Fits seconds = latency + bytes / bandwidth. It minimises relative error, since the sizes span orders of magnitude and
 * plain least squares would see only the largest.
 */
export function fitLink(points: { bytes: number; seconds: number }[]): { latency: number; bandwidth: number } {
  const total = (term: (bytes: number, seconds: number) => number): number =>
    points.reduce((sum, { bytes, seconds }) => sum + term(bytes, seconds) / seconds ** 2, 0);
  const [weight, x, y] = [total(() => 1), total((bytes) => bytes), total((_, seconds) => seconds)];
  const slope = (weight * total((bytes, seconds) => bytes * seconds) - x * y) / (weight * total((n) => n * n) - x * x);
  return { latency: (y - slope * x) / weight, bandwidth: 1 / slope };
}
