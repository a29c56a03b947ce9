// Throughput and lag, as lines over time.
import { element, quiet, withAttributes } from "./dom.js";
import { bytes, duration, number, secondsOf } from "./format.js";

const WIDTH = 1000;
const HEIGHT = 100;
const STEP_SECONDS = 5;
// A relay that has just started gets a shorter axis.
const WINDOWS = [120, 300, 900, 3600];

const CHARTS = [
  { title: "Transactions a second", format: number, series: { stored: "Transactions_Per_Second" } },
  {
    title: "Bytes a second",
    format: bytes,
    series: { stored: "Stored_Bytes_Per_Second", sent: "Sent_Bytes_Per_Second" },
  },
  {
    title: "Lag",
    format: duration,
    series: { relay: "Mirror_Seconds_Behind", "slowest replica": "Replica_Seconds_Behind" },
  },
];

// The line breaks where one is not known, or the relay was down.
function trace(steps, column, top, seconds) {
  const x = (ago) => (WIDTH * (1 - ago / seconds)).toFixed(1);
  const known = steps.filter((step) => step[column] !== null);
  return known.map(({ ago, [column]: value }, index) => {
    const y = (HEIGHT * (1 - value / top)).toFixed(1);
    const goesOn = known[index - 1]?.ago - ago < 2 * STEP_SECONDS;
    return goesOn ? `L${x(ago)} ${y}` : `M${x(ago + STEP_SECONDS)} ${y}H${x(ago)}`;
  }).join("");
}

function chart({ title, format, series }, steps, seconds) {
  const lines = Object.entries(series).map(([name, column], place) =>
    ({ name, column, style: place ? ".second" : "", latest: steps.at(-1)[column] }));
  const peak = Math.max(...lines.flatMap(({ column }) => steps.map((step) => step[column])));
  const paths = lines.map(({ column, style }) => withAttributes(element(`path.series${style}`),
    { d: trace(steps, column, peak || 1, seconds) }));
  const legend = lines.map(({ name, style, latest }) =>
    element("span", element(`span.swatch${style}`), `${name} `,
      element("strong", latest === null ? "unknown" : format(latest))));
  return element("figure",
    element("figcaption.title", element("h3", title), quiet(`peak ${format(peak)}`)),
    withAttributes(element("svg.plot", paths),
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true }),
    element("div.title", quiet(`${seconds / 60} min ago`), quiet("now")),
    element("div.row", legend));
}

export function charts({ activity: { rows } }) {
  if (!rows.length) return quiet("The relay has just started. The first figures come in seconds.");
  const end = secondsOf(rows.at(-1).Time);
  const fits = (seconds) => ({ ago }) => ago + STEP_SECONDS <= seconds;
  const steps = rows.map((row) => ({ ...row, ago: end - secondsOf(row.Time) }));
  const seconds = WINDOWS.find((length) => fits(length)(steps[0])) ?? WINDOWS.at(-1);
  return element("div.charts",
    CHARTS.map((each) => chart(each, steps.filter(fits(seconds)), seconds)));
}
