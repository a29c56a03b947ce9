// Builds elements. Text only ever becomes a text node, so nothing from a server can be markup.
import { explain } from "./api.js";

const SIGNS = { good: "✓", warning: "▲", critical: "✕", neutral: "•" };

export const $ = (selector) => document.querySelector(selector);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

// `name` is a tag with its classes, as in "p.quiet". Children that are null or false are left out.
export function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) made.classList.add(...classes);
  made.append(...present(children));
  return made;
}

export function withAttributes(made, attributes) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

export const quiet = (...children) => element("p.quiet", children);
export const failure = (error) => element("p.failure", `${SIGNS.critical} ${explain(error)}`);

export function sign(tone) {
  return withAttributes(element("span", `${SIGNS[tone]} `), { "aria-hidden": true });
}

export const badge = (tone, word) => element(`span.badge.${tone}`, sign(tone), word);

// `key` tells it from the other buttons of its section, across a redraw.
export function button(name, text, key, action) {
  const made = withAttributes(element(name, text), { "data-key": key });
  made.addEventListener("click", action);
  return made;
}

// A column is [heading, a function that gives a row's cell, and perhaps the cell's classes].
export function table(label, columns, rows, name = "table") {
  const cell = (tag, classes, content) => element(classes ? `${tag}.${classes}` : tag, content);
  const head = columns.map(([heading, , classes]) =>
    cell("th", classes === "number" && classes, heading));
  const body = rows.map((row) =>
    element("tr", columns.map(([, get, classes]) => cell("td", classes, get(row)))));
  const made = element(name, element("thead", element("tr", head)), element("tbody", body));
  return withAttributes(element("div.scroll", made),
    { role: "group", "aria-label": label, tabindex: 0, "data-key": label });
}

// Replaces only what has changed, and keeps the focus and each table's scroll position.
export function show(container, ...children) {
  const fresh = present(children);
  const focused = container.contains(document.activeElement) && document.activeElement.dataset.key;
  const old = [...container.children];
  fresh.forEach((child, place) => {
    if (!old[place]) {
      container.append(child);
    } else if (!old[place].isEqualNode(child)) {
      const { scrollLeft } = old[place];
      old[place].replaceWith(child);
      child.scrollLeft = scrollLeft;
    }
  });
  old.slice(fresh.length).forEach((child) => child.remove());
  if (focused) {
    container.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  }
}

let dialogsOpened = 0;

// `load` gives a promise of the content.
export async function openDialog(title, load) {
  const number = ++dialogsOpened;
  const dialog = $("dialog");
  const opener = document.activeElement.dataset.key;
  $("#dialog-title").textContent = title;
  $("#dialog-close").onclick = () => dialog.close();
  // A redraw may have replaced the button that opened it.
  dialog.onclose = () => opener && $(`main [data-key="${CSS.escape(opener)}"]`)?.focus();
  show($("dialog .content"), quiet("Loading…"));
  dialog.showModal();
  const content = await load().catch(failure);
  if (number === dialogsOpened) show($("dialog .content"), content);
}

export const rowHeading = (text, key) =>
  element("h3", `${text} `, key && element("code", JSON.stringify(key)));

// Two images of a row, side by side. Either may be null.
export function comparison(headings, left, right) {
  const names = [...new Set([...Object.keys(left ?? {}), ...Object.keys(right ?? {})])];
  const has = (image, name) => image && Object.hasOwn(image, name);
  const differs = (name) => has(left, name) && has(right, name) &&
    JSON.stringify(left[name]) !== JSON.stringify(right[name]);
  const value = (image) => (name) => {
    if (!has(image, name)) return element("span.quiet", "—");
    const text = typeof image[name] === "string" ? image[name] : JSON.stringify(image[name]);
    return element(differs(name) ? "mark" : "span",
      image[name] === null ? element("em", "NULL") : text);
  };
  return table(headings.join(" and "), [
    ["Column", (name) => name, "prose"],
    [headings[0], value(left), "prose.code"],
    [headings[1], value(right), "prose.code"],
  ], names, "table.comparison");
}
