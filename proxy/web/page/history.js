// The stored log as one bar of time, from its oldest file until now.
import { element, quiet, withAttributes } from "./dom.js";
import { bytes, duration, lag, number, secondsOf } from "./format.js";

const MARKS = { hole: "✕", pin: "▼" };
const LINES_PER_KIND = 4;

function describe({ Kind, Timeline, Start_Time, Bytes, Note }) {
  if (Kind === "hole") return `A hole before ${Start_Time}: ${Note}`;
  if (Kind === "pin") return `The pin “${Note}” keeps ${bytes(Bytes)}, from ${Start_Time}`;
  const place = Kind === "local" ? "on this disk" : "only in the archive";
  return `Timeline ${Timeline} of ${Note}: ${bytes(Bytes)} ${place}, from ${Start_Time}`;
}

function bar(rows, first, now) {
  const place = (time) =>
    Math.min(Math.max((secondsOf(time) - first) / Math.max(now - first, 1), 0), 1);
  const stretches = rows.filter(({ Kind }) => !MARKS[Kind]);
  const pieces = stretches.map((row, index) => {
    const isLast = index === stretches.length - 1;
    const piece = element(`div.stretch.${row.Kind}`, `${row.Kind}, timeline ${row.Timeline}`);
    const share = (isLast ? 1 : place(stretches[index + 1].Start_Time)) - place(row.Start_Time);
    piece.style.flex = `${Math.round(1000 * Math.max(share, 0))} 1 0`;
    return withAttributes(piece, { title: describe(row) });
  });
  const markers = rows.filter(({ Kind }) => MARKS[Kind]).map((row) => {
    const marker = element(`span.marker.${row.Kind}`, MARKS[row.Kind]);
    marker.style.left = `${(100 * place(row.Start_Time)).toFixed(1)}%`;
    return withAttributes(marker, { title: describe(row) });
  });
  // The legend says the same in words.
  return withAttributes(element("div.bar", pieces, markers), { "aria-hidden": true });
}

function legend(rows) {
  return element("ul", ["archived", "local", "hole", "pin"].map((kind) => {
    const all = rows.filter(({ Kind }) => Kind === kind);
    const line = (text) => element("li", element(`span.key.${kind}`, MARKS[kind]), text);
    return [
      all.length > LINES_PER_KIND && line(`${number(all.length - LINES_PER_KIND)} more, and:`),
      all.slice(-LINES_PER_KIND).map((row) => line(describe(row))),
    ];
  }));
}

function archiveNote(archive) {
  if (!archive) return "";
  if (archive.State === "off") return "There is no archive.";
  const reach = archive.Oldest_Time ? `, back to ${archive.Oldest_Time}` : "";
  return `Archive: ${archive.State}, ${lag(archive.Seconds_Behind)}${reach}.`;
}

export function history({ summary, stored, archive }) {
  const rows = stored.rows.filter((row) => row.Start_Time);
  if (!rows.length) return quiet("Nothing is stored yet. The primary has not been reached.");
  const oldest = rows[0].Start_Time;
  const first = secondsOf(oldest);
  const now = secondsOf(summary.rows[0].Time);
  const hasHole = rows.some(({ Kind }) => Kind === "hole");
  return [
    element("p", "You can recover back to ", element("strong", oldest),
      `, ${duration(Math.max(now - first, 0))} ago${hasHole ? ", but not across a hole" : ""}.`),
    element("div", bar(rows, first, now), element("div.title", quiet(oldest), quiet("now"))),
    legend(rows),
    quiet(archiveNote(archive.rows?.[0])),
  ];
}
