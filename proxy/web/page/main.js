// Keeps each listing fresh at its own pace, and draws the sections from them.
import { Feed, list } from "./api.js";
import { charts } from "./charts.js";
import { $, failure, quiet, show } from "./dom.js";
import { historySeconds } from "./format.js";
import { history } from "./history.js";
import { diffTable, gapTable, readerTable, replicaTable, writeTable } from "./listings.js";
import { offerSearch } from "./search.js";
import { topology } from "./topology.js";
import { verdict } from "./verdict.js";

const OFTEN_MS = 5000;
const SELDOM_MS = 15000;
const SILENCE_MS = 5000;
// The relay may log in to each replica to answer, so a long list is asked for less often.
const MS_PER_REPLICA = 120;
const MS_PER_STREAM = 20;
// Summing the writes reads the log. It gets one part in this many of the time.
const WRITES_SHARE = 500;
const STEPS_IN_AN_HOUR = 720;
const TABLES_LISTED = 10;

const feed = (load, pause) => new Feed(load, pause, draw);
const plain = (name, pauseMs) => feed(() => list(name), () => pauseMs);

async function loadActivity(earlier) {
  const later = await list("activity", { after: earlier?.at(-1)?.Time });
  return [...earlier ?? [], ...later].slice(-STEPS_IN_AN_HOUR);
}

// A search refuses a time before the oldest file.
async function loadWrites() {
  const seconds = Number($("#writes-since").value);
  const [summary] = feeds.summary.rows ?? await list("summary");
  const since = historySeconds(summary) > seconds ? `${seconds}s` : summary.Oldest_Time;
  return list("writes", { since, limit: TABLES_LISTED });
}

const feeds = {
  summary: feed(() => list("summary", {}, SILENCE_MS), () => OFTEN_MS),
  alerts: plain("alerts", OFTEN_MS),
  rules: plain("rules", 20 * SELDOM_MS),
  replicas: feed(() => list("replicas"),
    (rows) => Math.max(OFTEN_MS, MS_PER_REPLICA * rows.length)),
  readers: feed(async () => (await list("streams")).filter(({ Kind }) => Kind !== "replica"),
    () => Math.max(SELDOM_MS, MS_PER_STREAM * (feeds.summary.rows?.[0].Streams ?? 0))),
  peers: plain("peers", SELDOM_MS),
  stored: plain("history", SELDOM_MS),
  archive: plain("archive", SELDOM_MS),
  activity: feed(loadActivity, () => OFTEN_MS),
  diffs: plain("diffs", OFTEN_MS),
  gaps: plain("gaps", SELDOM_MS),
  writes: feed(loadWrites, (rows, tookMs) => Math.max(SELDOM_MS, WRITES_SHARE * tookMs)),
};

// Each has its id, its view, and the feed without which that has nothing to show.
const SECTIONS = [
  ["topology", topology, feeds.summary],
  ["history", history, feeds.stored],
  ["activity", charts, feeds.activity],
  ["replicas", replicaTable, feeds.replicas],
  ["readers", readerTable, feeds.readers],
  ["diffs", diffTable, feeds.diffs],
  ["gaps", gapTable, feeds.gaps],
  ["writes", writeTable, feeds.writes],
];

function draw() {
  const summary = feeds.summary.rows?.[0];
  const isSilent = feeds.summary.error !== null;
  const name = summary?.Cluster ?? "binrelay";
  const { title, view } = verdict(feeds);
  show($("#verdict"), view);
  document.title = `${title} · ${name}`;
  document.body.classList.toggle("silent", isSilent);
  if (!summary) return;

  $("#name").textContent = name;
  $("#session").textContent = `${summary.User} (${summary.Role}) · ${summary.Time.slice(11)} UTC`;
  $("#readers").hidden = !feeds.readers.rows?.length;
  for (const [id, render, { rows, error }] of SECTIONS) {
    show($(`#${id} .content`), rows ? render(feeds, draw) : !error && quiet("Loading…"),
      error && !isSilent && failure(error));
  }
  offerSearch(summary);
}

$("#replica-filter").addEventListener("input", draw);
$("#writes-since").addEventListener("change", () => {
  feeds.writes.rows = null;
  feeds.writes.refresh();
  draw();
});
draw();
Object.values(feeds).forEach((each) => each.refresh());
