// Numbers, sizes and times, for people.

export const number = (value) => (value === null ? "—" : value.toLocaleString("en"));

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), units.length - 1);
  const scaled = value / 1024 ** power;
  return `${scaled.toFixed(power && scaled < 100 ? 1 : 0)} ${units[power]}`;
}

export function duration(seconds) {
  if (seconds === null) return "—";
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]]
    .find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const lag = (seconds) => (seconds === null ? "" : `${duration(seconds)} behind`);

// Since 1970, of a time as the relay writes it.
export const secondsOf = (time) => Date.parse(`${time.replace(" ", "T")}Z`) / 1000;

export const historySeconds = ({ Time, Oldest_Time }) =>
  secondsOf(Time) - secondsOf(Oldest_Time ?? Time);

export const shorten = (text, most) => (text?.length > most ? `${text.slice(0, most)}…` : text);

export const clock = (milliseconds) => new Date(milliseconds).toISOString().slice(11, 19);
