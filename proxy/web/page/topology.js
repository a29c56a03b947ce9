// The primary, the relays that mirror it, and what reads from this one.
import { badge, element, quiet, withAttributes } from "./dom.js";
import { count, duration, lag, number } from "./format.js";

const NODES_SHOWN = 6;
// The worst comes first.
const REPLICA_TONES = {
  missing: "critical", stopped: "critical", drifted: "critical",
  errant: "warning", lagging: "warning", ok: "good",
};
const STATES = Object.keys(REPLICA_TONES);

export const replicaBadge = ({ State }) => badge(REPLICA_TONES[State], State);

export function worstFirst(replicas) {
  return [...replicas].sort((a, b) =>
    STATES.indexOf(a.State) - STATES.indexOf(b.State) || b.Seconds_Behind - a.Seconds_Behind ||
    (a.Server_Id ?? 0) - (b.Server_Id ?? 0));
}

const linkBadge = (state) =>
  badge(["mirroring", "following the archive"].includes(state) ? "good" : "critical", state);

function node({ name, marks, notes = [], isCut = false, isSelf = false }) {
  const note = notes.filter(Boolean).join(" · ");
  return element(isCut ? "li.cut" : "li", element(isSelf ? "div.node.self" : "div.node",
    element("div.title", element("strong", name), marks), note && quiet(note)));
}

const tier = (title, ...nodes) => element("div.tier", element("h3", title), element("ul", nodes));

function source(summary) {
  if (!summary.Primary) return tier("Source", node({ name: "The archive" }));
  const isUp = summary.State === "mirroring";
  return tier("Primary", node({
    name: summary.Primary,
    marks: badge(isUp ? "good" : "critical", isUp ? "connected" : "no link"),
    notes: [summary.Primary_Version],
  }));
}

function relays(summary, peers) {
  const acknowledges = (relay) => relay.Acknowledging === "Yes" && "semi-sync";
  const self = node({
    name: summary.Address,
    marks: linkBadge(summary.State),
    notes: ["this relay", lag(summary.Seconds_Behind), acknowledges(summary)],
    isCut: summary.Primary && summary.State !== "mirroring",
    isSelf: true,
  });
  const others = peers.filter((peer) => peer.Server_Id !== summary.Server_Id).map((peer) => node({
    name: peer.Address,
    marks: linkBadge(peer.State),
    notes: ["peer", acknowledges(peer),
      peer.Primary && peer.Primary !== summary.Primary && `follows ${peer.Primary}`],
    isCut: peer.State !== "mirroring",
  }));
  return tier(others.length ? "Relays" : "Relay", self, others);
}

const lagMark = (row) =>
  element("span.quiet", row.Seconds_Behind !== null && duration(row.Seconds_Behind));

// Stands for the replicas that have no node of their own.
function remainder(replicas) {
  const counts = STATES
    .map((state) => [state, replicas.filter(({ State }) => State === state).length])
    .filter(([, total]) => total);
  return node({
    name: withAttributes(element("a", `${number(replicas.length)} more`),
      { href: "#replicas", "data-key": "more" }),
    marks: counts.map(([state, total]) => badge(REPLICA_TONES[state], `${number(total)} ${state}`)),
  });
}

function downstream(replicas, readers) {
  const sorted = worstFirst(replicas ?? []);
  const chained = readers.filter(({ Kind }) => Kind === "relay").slice(0, NODES_SHOWN);
  const otherCount = readers.length - chained.length;
  const nodes = [
    ...sorted.slice(0, NODES_SHOWN).map((replica) => node({
      name: replica.Address,
      marks: [lagMark(replica), replicaBadge(replica)],
      isCut: ["missing", "stopped"].includes(replica.State),
    })),
    sorted.length > NODES_SHOWN && remainder(sorted.slice(NODES_SHOWN)),
    ...chained.map((relay) => node({
      name: relay.Address, marks: [lagMark(relay), badge("neutral", "relay")],
    })),
    otherCount > 0 && node({ name: count(otherCount, "binlog client") }),
  ].filter(Boolean);
  const nothing = element("li.cut", element("div.node",
    quiet(replicas ? "No replica is connected." : "Asking the replicas…")));
  return tier("Downstream, with the lag", nodes.length ? nodes : nothing);
}

export function topology({ summary, peers, replicas, readers }) {
  const [relay] = summary.rows;
  return element("div.tiers",
    source(relay), relays(relay, peers.rows ?? []), downstream(replicas.rows, readers.rows ?? []));
}
