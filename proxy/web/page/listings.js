// The tables: replicas, other readers, diffs, gaps and writes.
import { list } from "./api.js";
import {
  $, badge, button, comparison, element, openDialog, quiet, rowHeading, table, withAttributes,
} from "./dom.js";
import { bytes, clock, count, duration, number, shorten } from "./format.js";
import { replicaBadge, worstFirst } from "./topology.js";

const ROWS_AT_FIRST = 20;
const SAMPLES_SHOWN = 20;
const GTIDS_SHOWN = 120;

const rowsWanted = new Map();

// A table that begins short, and grows on request.
function longTable(label, columns, rows, redraw) {
  const wanted = rowsWanted.get(label) ?? ROWS_AT_FIRST;
  const more = () => {
    rowsWanted.set(label, 5 * wanted);
    redraw();
  };
  return [
    table(label, columns, rows.slice(0, wanted)),
    rows.length > wanted && element("div.row", button("button", "Show more", "more", more),
      quiet(`${number(wanted)} of ${number(rows.length)}`)),
  ];
}

const numeric = (heading, column, format = number) =>
  [heading, (row) => format(row[column]), "number"];

export function replicaTable({ replicas, summary }, redraw) {
  if (!replicas.rows.length) {
    return quiet("No replica is connected or expected. Point one here with CHANGE MASTER.");
  }
  const wanted = $("#replica-filter").value.trim().toLowerCase();
  const rows = worstFirst(replicas.rows)
    .filter(({ Address, State }) => `${Address} ${State}`.toLowerCase().includes(wanted));
  if (!rows.length) return quiet("No replica matches the filter.");
  return [
    longTable("Replicas", [
      ["Address", (row) => row.Address],
      ["State", replicaBadge],
      numeric("Behind", "Seconds_Behind", duration),
      ["Server id", (row) => row.Server_Id, "number"],
      ["Applied", (row) => shorten(row.Applied_Gtid, GTIDS_SHOWN), "prose.code"],
      ["Note", (row) => [
        row.Drifted_Rows && count(row.Drifted_Rows, "drifted row"),
        row.Errant_Gtid && `errant ${shorten(row.Errant_Gtid, GTIDS_SHOWN)}`,
        row.Error,
      ].filter(Boolean).join("; "), "prose"],
    ], rows, redraw),
    quiet(`Checked at ${clock(replicas.loadedAt)}. `, summary.rows[0].Role !== "admin" &&
      "For your role, a replica that is neither expected nor watched may show what it was sent."),
  ];
}

export function readerTable({ readers }, redraw) {
  return longTable("Readers", [
    ["Address", (row) => row.Address],
    ["Kind", (row) => row.Kind],
    ["User", (row) => row.User],
    ["State", (row) => row.State],
    numeric("Behind", "Seconds_Behind", duration),
    numeric("Not sent", "Bytes_Behind", bytes),
  ], readers.rows, redraw);
}

// Diffs

function finding(diff) {
  if (diff.Has_Mismatch) return badge("critical", "rows differ");
  if (diff.Verified) return badge("good", "equal");
  if (diff.State === "started") return badge("neutral", "none so far");
  return badge("warning", "not verified");
}

function progress({ Progress }) {
  const attributes = { max: 100, value: Progress, "aria-hidden": true };
  return [withAttributes(element("progress"), attributes), `${Math.floor(Progress)}%`];
}

const differing = (row) =>
  row.Mismatched_Rows + row.Extra_Rows_Source + row.Extra_Rows_Target + row.Unverified_Rows;

const KINDS = {
  mismatched: "different",
  extra_source: "missing on the replica",
  extra_target: "extra on the replica",
};

function sample({ Table, Kind, Key, Source, Target }) {
  return [
    rowHeading(`${Table}, ${KINDS[Kind] ?? Kind}`, Key),
    comparison(["Primary", "Replica"], Source, Target),
  ];
}

async function diffDetails(id, isAdmin) {
  const tables = (await list(`diffs/${id}`)).sort((a, b) => differing(b) - differing(a));
  const samples = isAdmin ? await list(`diffs/${id}/rows`, { limit: SAMPLES_SHOWN }) : [];
  return [
    table("Tables", [
      ["Table", (row) => row.Table, "prose"],
      ["State", (row) => [row.State, row.Error && quiet(row.Error)]],
      numeric("Compared", "Rows_Compared"),
      numeric("Different", "Mismatched_Rows"),
      numeric("Missing", "Extra_Rows_Source"),
      numeric("Extra", "Extra_Rows_Target"),
      numeric("Unverified", "Unverified_Rows"),
      numeric("Repaired", "Repaired_Rows"),
    ], tables),
    samples.map(sample),
    samples.length === SAMPLES_SHOWN && quiet(`SHOW DIFF ${id} ROWS has any further rows.`),
    !isAdmin && quiet("Only an admin sees the rows themselves."),
  ];
}

export function diffTable({ diffs, summary }, redraw) {
  if (!diffs.rows.length) {
    return quiet("No diff has run. Compare a replica with ", element("code", "binrelay diff"), ".");
  }
  const open = ({ Id, Target }) => button("button.link", `Diff ${Id}`, `diff ${Id}`, () =>
    openDialog(`Diff ${Id} of ${Target}`, () => diffDetails(Id, summary.rows[0].Role === "admin")));
  return longTable("Diffs", [
    ["Id", open],
    ["Replica", (row) => row.Target],
    ["Findings", finding],
    ["State", (row) => row.State],
    ["Progress", progress],
    numeric("Rows", "Rows_Compared"),
    ["Started", (row) => row.Started_At],
    ["Note", (row) => [
      row.Error, row.Paused_While && `paused while ${row.Paused_While}`,
      row.ETA && `ends at ${row.ETA}`,
      row.Repaired_Rows && `${count(row.Repaired_Rows, "row")} repaired`, row.Omitted,
    ].filter(Boolean).join("; "), "prose"],
  ], [...diffs.rows].reverse(), redraw);
}

export function gapTable({ gaps }, redraw) {
  if (!gaps.rows.length) return quiet("No gaps: no number is missing from a GTID sequence.");
  return longTable("Gaps", [
    ["Id", (row) => row.Id],
    ["Source", (row) => row.Source, "code"],
    ["Missing", ({ First, Last }) => (First === Last ? `${First}` : `${First} to ${Last}`), "code"],
    ["State", (row) => badge(row.State === "open" ? "neutral" : "warning", row.State)],
    ["Found", (row) => row.Detected_At],
    ["Note", (row) => row.Note, "prose"],
  ], gaps.rows, redraw);
}

export function writeTable({ writes }) {
  if (!writes.rows.length) return quiet("Nothing was written in that time.");
  return table("Writes", [
    ["Table", (row) => row.Table, "prose"],
    numeric("Log", "Bytes", bytes),
    ...["Transactions", "Inserted", "Updated", "Deleted"].map((name) => numeric(name, name)),
  ], writes.rows);
}
