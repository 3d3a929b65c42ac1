// Words and pieces that several pages use.

import { session } from "./api.js";
import { h } from "./dom.js";

export const count = (n) => n.toLocaleString("en", { maximumFractionDigits: 2 });
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

export function duration(seconds) {
  const units = [["day", 86400], ["hour", 3600], ["minute", 60]];
  const [unit, length] = units.find(([, length]) => seconds >= 1.5 * length) ?? ["second", 1];
  return plural(Math.max(Math.round(seconds / length), 0), unit);
}

export const moment = (seconds) =>
  new Date(seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

export function size(amount, unit) {
  const units = ["KiB", "MiB", "GiB", "TiB"];
  let index = units.indexOf(unit);
  if (index < 0) return count(amount);
  for (; amount >= 1024 && index < units.length - 1; index++) amount /= 1024;
  return `${count(Math.round(amount * 10) / 10)} ${units[index]}`;
}

export function status({ JobStatus, ExitCode }) {
  const names = ["", "idle", "running", "removed", "", "held", "running", "suspended"];
  return names[JobStatus] || (ExitCode === 0 ? "succeeded" : "failed");
}

export const badge = (state) => h(`span.badge.${state}`, state);
export const heading = (title, ...rest) => h("div.heading", h("h1", title), h("div.tools", rest));
export const card = (title, ...body) => h("section.card", title && h("h2", title), body);
export const note = (...words) => h("p.note", words);
export const empty = (title, words) => h("section.card.empty", h("h2", title), note(words));
export const stat = (value, label) => h("div.stat", h("b", value), h("span", label));
export const jobLink = (id) => h("a", { href: `#/job/${id}` }, id);

export const legend = (counts) =>
  h("ul.legend", counts.map(([state, n]) => h(`li.${state}`, h("b", count(n)), ` ${state}`)));

export const bar = (parts) =>
  h("div.bar", parts.map(([state, share]) => h(`i.${state}`, { style: `width:${100 * share}%` })));

export const whose = () =>
  h("div.switch", [["Mine", false], ["Everyone's", true]].map(([label, everyone]) =>
    h("button", { "data-everyone": everyone, "aria-pressed": everyone === session.everyone }, label)));

// The pool refuses these for another's jobs, whatever the page shows.
export function actions(owner, names, request, what) {
  if (owner !== session.user) return null;
  return h("div.actions", names.filter(Boolean).map((action) => {
    const order = JSON.stringify({ action, ...request });
    return h(`button.${action}`, { "data-order": order, "data-what": what }, action);
  }));
}
