// The first thing on the page: is all well, and if not, what is there to do?
import { Refusal } from "./api.js";
import { badge, element, failure, sign } from "./dom.js";
import { clock, count, lag, number } from "./format.js";

const SUBJECTS_NAMED = 5;
const UNASKED = /^(cannot ask it|it is slow to answer)/;

// The relay has alerts only for expected and watched replicas, so here the rules are put to all.
function firing({ alerts, rules, replicas }) {
  const bySubject = (name) => new Map(
    alerts.rows.filter(({ Alert }) => Alert === name).map((alert) => [alert.Subject, alert]));
  return (rules.rows ?? []).map((rule) => {
    const found = bySubject(rule.Alert);
    for (const { Address, State, Error: error } of replicas.rows ?? []) {
      if (rule.Alert.toLowerCase() !== `binrelayreplica${State}`) continue;
      const Summary = rule.Summary.replace("{}", () => Address);
      found.set(Address, { ...rule, Subject: Address, Summary, Detail: error });
    }
    return [...found.values()];
  }).filter((group) => group.length);
}

// Advice names statements and keys in backticks.
const withCode = (text) =>
  text.split("`").map((part, place) => (place % 2 ? element("code", part) : part));

// One rule, however many replicas it is about.
function problem([first, ...others]) {
  const named = others.slice(0, SUBJECTS_NAMED).map(({ Subject }) => Subject).join(", ");
  const unnamed = others.length - SUBJECTS_NAMED;
  return element("li",
    badge(first.Severity, first.Severity),
    element("h3", first.Summary),
    first.Detail && element("p.code", first.Detail),
    others.length > 0 &&
      element("p", `Also ${named}${unnamed > 0 ? ` and ${number(unnamed)} more` : ""}.`),
    element("p", element("strong", "What to do: "), withCode(first.Advice)));
}

function box(tone, title, ...content) {
  return { title, view: element(`div.verdict.${tone}`, element("h2", sign(tone), title), content) };
}

function silence({ error, loadedAt }) {
  const age = loadedAt &&
    element("p", `What follows is from ${clock(loadedAt)} UTC. The page keeps trying.`);
  if (error instanceof Refusal) {
    return box("critical", "The relay refuses this page", element("p", error.message), age);
  }
  return box("critical", "The relay does not answer", age,
    element("p", element("strong", "What to do: "), withCode(
      "Read `journalctl -u binrelay`. Replicas get nothing while it is down.")));
}

function allWell(summary, replicas) {
  const link = summary.Primary
    ? `Mirroring ${summary.Primary}, ${lag(summary.Seconds_Behind)}.` : "Following the archive.";
  const served = replicas.length ? `${count(replicas.length, "replica")} ok.` : "No replicas.";
  const unasked = replicas.filter((replica) => UNASKED.test(replica.Error)).length;
  return box("good", "All is well", element("p", `${link} ${served}`), unasked > 0 &&
    element("p", `${count(unasked, "replica")} did not answer, so a stop there would not show.`));
}

// Gives the view, and its title for the browser's tab.
export function verdict(feeds) {
  const { summary, alerts, rules, replicas } = feeds;
  if (summary.error) return silence(summary);
  const needed = [summary, alerts, rules, replicas];
  const error = needed.find((feed) => feed.error)?.error;
  const groups = alerts.rows ? firing(feeds) : [];
  if (groups.length) {
    const total = groups.flat().length;
    return box(groups[0][0].Severity,
      `${count(total, "problem")} ${total === 1 ? "needs" : "need"} attention`,
      element("ul", groups.map(problem)));
  }
  if (error) return box("warning", "The state is not known", failure(error));
  if (needed.some((feed) => !feed.rows)) return box("neutral", "Asking the relay…");
  return allWell(summary.rows[0], replicas.rows);
}
