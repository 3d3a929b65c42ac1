// Shows the page that the address names, and keeps it current.

import { ask, session } from "./api.js";
import { batch, batches, holds } from "./batches.js";
import { h, patch } from "./dom.js";
import { job } from "./job.js";
import { empty, plural } from "./parts.js";
import { plots } from "./plots.js";
import { pool } from "./pool.js";

// A page is called with the rest of the address, and a function that draws it.
const PAGES = { pool, batches, batch, job, holds, plots };
const TABS = { batch: "batches", job: "batches" };
const DONE = { hold: "Held", release: "Released", remove: "Removed" };
const [PAUSE_MS, LONGEST_PAUSE_MS] = [2000, 30000];
const PAUSE_FACTOR = 5; // A slow page pauses this many times as long as it took, to limit the load.
const TOAST_MS = 6000;

const [main, trouble, toast, who] = ["main", "#trouble", "#toast", "#who"].map((name) =>
  document.querySelector(name));
let turn = 0;
let timer, toastTimer;

async function refresh() {
  clearTimeout(timer);
  const [mine, began] = [++turn, performance.now()];
  const [, named, ...more] = location.hash.split("/");
  const name = Object.hasOwn(PAGES, named) ? named : "pool";
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#/${TABS[name] ?? name}` ? "page" : null;
  }
  const draw = (...parts) => {
    if (mine !== turn) return false;
    patch(main, h("main", parts));
    document.title = `${main.querySelector("h1, h2").textContent} · Kuntur`;
    trouble.hidden = true;
    return true;
  };
  try {
    if (!session.user) {
      Object.assign(session, await ask("session"));
      who.textContent = `${session.user} on ${session.pool}`;
    }
    await PAGES[name](decodeURIComponent(more.join("/")), draw);
  } catch (error) {
    if (error.status >= 500 && mine === turn) {
      trouble.textContent = error.message;
      trouble.hidden = false;
    } else draw(empty(error.status === 401 ? "Log in" : "Nothing to show", error.message));
  }
  if (mine === turn && !document.hidden) {
    const rest = Math.min(PAUSE_FACTOR * (performance.now() - began), LONGEST_PAUSE_MS);
    timer = setTimeout(refresh, Math.max(PAUSE_MS, rest));
  }
}

function navigate() {
  if (location.hash.startsWith("#key=")) {
    localStorage.setItem("key", location.hash.slice("#key=".length));
    history.replaceState(null, "", "#/pool");
  }
  scrollTo(0, 0);
  refresh();
}

async function act({ order, what }) {
  const request = JSON.parse(order);
  if (request.action === "remove" && !confirm(`Remove ${what}? This cannot be undone.`)) return;
  try {
    const { done, refusal } = await ask("act", request);
    const why = !done && refusal ? ` The first ${refusal}.` : "";
    toast.textContent = `${DONE[request.action]} ${plural(done, "job")}.${why}`;
  } catch (error) {
    toast.textContent = error.message;
  }
  toast.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), TOAST_MS);
  refresh();
}

main.addEventListener("click", ({ target: { dataset } }) => {
  if (dataset.order) act({ ...dataset });
  if (dataset.everyone) {
    session.everyone = dataset.everyone === "true";
    refresh();
  }
});
main.addEventListener("input", ({ target }) => {
  session.search = target.value;
  clearTimeout(timer);
  timer = setTimeout(refresh, 200);
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("slow", () => {
  if (!trouble.hidden) return;
  trouble.textContent = "Waiting for the pool to answer…";
  trouble.hidden = false;
});
addEventListener("hashchange", navigate);
navigate();
