// The pool as a map of machines.

import { ask } from "./api.js";
import { h } from "./dom.js";
import { badge, bar, card, count, heading, legend, note, plural, size, stat, sum } from "./parts.js";

const USUAL = ["busy", "free", "owner", "draining", "asleep"];
const MAX_NAMED = 48;
const byName = new Intl.Collator("en", { numeric: true }).compare;

export async function pool(chosen, draw) {
  const { jobs, cores, machines } = await ask("pool");
  machines.sort((a, b) => byName(a.name, b.name));
  const states = [...USUAL, "closed", "lost"]
    .map((state) => [state, machines.filter((one) => one.state === state).length])
    .filter(([state, n]) => n || USUAL.includes(state));
  const named = machines.length <= MAX_NAMED;
  const one = machines.find(({ name }) => name === chosen);
  draw(
    heading("Pool"),
    h("div.stats",
      stat(count(jobs.running), "jobs running"),
      stat(count(jobs.idle), "jobs waiting"),
      stat(count(jobs.held), "jobs held"),
      stat(`${count(cores.used)} / ${count(sum(Object.values(cores)))}`, "cores in use")),
    one && details(one),
    card(plural(machines.length, "machine"),
      legend(states),
      h(named ? "div.map.named" : "div.map", machines.map((machine) => tile(machine, named))),
      !machines.length && note("No machine is connected. Run kuntur up on one.")),
  );
}

function tile({ name, state, cores, cores_used }, named) {
  const use = `${state} · ${cores_used}/${cores} cores`;
  return h(`a.machine.${state}`,
    { href: `#/pool/${encodeURIComponent(name)}`, title: `${name}: ${use}` },
    named && [h("b", name), h("span", use), bar([[state, cores_used / (cores || 1)]])]);
}

function details(one) {
  const memory = `${size(one.memory_used, "MiB")} of ${size(one.memory, "MiB")}`;
  return card([one.name, " ", badge(one.state)],
    h("p", `${plural(one.jobs, "job")}, on ${one.cores_used} of ${one.cores} cores and ${memory}.`),
    one.note ? note(one.note) : null);
}
