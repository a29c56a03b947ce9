// Finds transactions, and shows one with its rows and the command that undoes it.
import { list } from "./api.js";
import {
  $, button, comparison, element, failure, openDialog, quiet, rowHeading, show, table,
} from "./dom.js";
import { bytes, historySeconds, number, shorten } from "./format.js";

const PAGE_ROWS = 50;
const CHANGES_SHOWN = 50;
const STATEMENT_SHOWN = 120;

const shellWord = (word) =>
  (/^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

// Over plain HTTP to another machine a browser offers no clipboard, only the older command.
async function copy(source) {
  getSelection().selectAllChildren(source);
  try {
    await navigator.clipboard.writeText(source.textContent);
    return true;
  } catch {
    return document.execCommand("copy");
  }
}

function undoCommand(gtid, configFile) {
  const command = element("pre.code",
    `binrelay undo --config ${shellWord(configFile)} ${shellWord(gtid)}`);
  return element("div.command", command, button("button", "Copy", "copy", async ({ target }) => {
    target.textContent = (await copy(command)) ? "Copied" : "Press Ctrl+C";
  }));
}

function change({ Type, Table, Key, Before, After }) {
  const isRow = ["insert", "update", "delete"].includes(Type);
  return [
    rowHeading(`${Type} ${Table ?? ""}`, Key),
    isRow ? comparison(["Before", "After"], Before, After)
      : element("pre.code", Object.values(After ?? {}).join("\n")),
  ];
}

async function details({ Gtid, Time, Bytes, File, Position, Statement }, configFile) {
  const rows = await list("changes", { in: Gtid, limit: CHANGES_SHOWN + 1 }).then((changes) => [
    changes.slice(0, CHANGES_SHOWN).map(change),
    !changes.length && quiet("It changes no rows."),
    changes.length > CHANGES_SHOWN &&
      quiet(`These are its first ${CHANGES_SHOWN} rows. SHOW CHANGES IN '${Gtid}' gives all.`),
  ], failure);
  return [
    quiet(`${Time} · ${bytes(Bytes)} at ${File}:${Position}`),
    Statement && element("pre.code", Statement),
    element("h3", "To print the script that undoes it"),
    undoCommand(Gtid, configFile),
    rows,
  ];
}

// A MySQL uuid would take a third of the table's width.
const abridge = (gtid) => gtid.replace(/^(\w{8})[\w-]{28}:/, "$1…:");

function results(rows, configFile) {
  const open = (row) => button("button.link.code", abridge(row.Gtid), row.Gtid, () =>
    openDialog(`Transaction ${row.Gtid}`, () => details(row, configFile)));
  return table("Transactions", [
    ["GTID", open],
    ["Time", (row) => row.Time],
    ["Tables", (row) => shorten(row.Tables, STATEMENT_SHOWN), "prose"],
    ...["Inserted", "Updated", "Deleted"].map((name) =>
      [name, (row) => number(row[name]), "number"]),
    ["Statement", (row) => shorten(row.Statement, STATEMENT_SHOWN), "prose.code"],
  ], rows);
}

let searchesBegun = 0;

// `earlier` are the rows of the pages before.
async function search(query, configFile, earlier = []) {
  const turn = ++searchesBegun;
  const content = $("#search .content");
  if (!earlier.length) show(content, quiet("Searching…"));
  const range = { limit: PAGE_ROWS + 1, offset: earlier.length };
  const view = await list("transactions", { ...query, ...range })
    .then((found) => {
      const rows = [...earlier, ...found.slice(0, PAGE_ROWS)];
      if (!rows.length) return quiet("No transaction matches. Try a longer time, or other tables.");
      const more = () => search(query, configFile, rows);
      return [results(rows, configFile), found.length > PAGE_ROWS && element("div.row",
        button("button", "Show later ones", "more", more), quiet(`The oldest ${rows.length}.`))];
    }, failure);
  if (turn === searchesBegun) show(content, view);
}

// A reload of the relay's configuration can change the role.
export function offerSearch(summary) {
  const form = $("#search form");
  const maySearch = summary.Role !== "monitor";
  if (!maySearch) {
    show($("#search .content"), quiet("Searching needs the replica or admin role."));
  } else if (form.hidden) {
    show($("#search .content"));
    form.elements.since.value = historySeconds(summary) > 3600 ? "1h" : "";
  }
  form.hidden = !maySearch;
  form.onsubmit = (event) => {
    event.preventDefault();
    const field = (name) => form.elements[name].value.trim();
    const tables = field("tables").split(",").map((pattern) => pattern.trim());
    search({ tables, since: field("since"), until: field("until") }, summary.Config_File);
  };
}
