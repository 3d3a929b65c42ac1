// The list of batches, one batch, and held jobs by cause.

import { ask, session } from "./api.js";
import { h } from "./dom.js";
import { graph } from "./graph.js";
import {
  actions, badge, bar, card, count, duration, empty, heading, jobLink, legend, moment, note,
  plural, status, sum, whose,
} from "./parts.js";

const ENDED = ["succeeded", "failed", "removed"];
const STATES = [...ENDED, "held", "suspended", "running", "idle", "waiting"];

const among = (counts, states) => sum(states.map((state) => counts[state] ?? 0));

export async function batches(_, draw) {
  const { everyone, search } = session;
  const { batches, more } = await ask("batches", { everyone, search });
  const isJob = /^\d+\.\d+$/.test(search.trim());
  const box = { type: "search", placeholder: "Name or job id", "aria-label": "Search", value: search };
  draw(
    heading("Batches", h("input", { ...box, "data-keep": "" }), whose()),
    batches.map((one) =>
      h("section.card.batch",
        h("div.top",
          h("div", h("h2", h("a", { href: `#/batch/${one.cluster}` }, one.name)), origin(one)),
          buttons(one)),
        progress(one))),
    isJob && card(null, h("p", "Go to job ", jobLink(search.trim()))),
    !batches.length && !isJob && empty("No batches", search ? "None matches." : "What you submit shows here."),
    more > 0 && note(`${count(more)} older batches are not shown. Search to find one.`),
  );
}

export async function batch(id, draw) {
  const one = await ask("batch", { cluster: Number(id) });
  const picture = one.is_dag && (await graph(one.cluster));
  const done = among(one.counts, ENDED);
  const active = among(one.counts, STATES) - done - (one.counts.waiting ?? 0);
  const queued = jobs("In the queue", one.queued, active);
  draw(
    heading(one.name, buttons(one)),
    card(null, origin(one), progress(one)),
    picture,
    one.is_dag ? queued : h("div.columns", queued, jobs("Ended, newest first", one.ended, done)),
  );
}

const origin = ({ is_dag, cluster, owner, submitted }) =>
  note(`${is_dag ? "Workflow" : "Cluster"} ${cluster} · ${owner} · ${moment(submitted)}`);

function buttons({ owner, counts, ids, name }) {
  const active = among(counts, ["idle", "running", "suspended", "waiting"]);
  const names = [active && "hold", counts.held && "release", (active || counts.held) && "remove"];
  return actions(owner, names, { ids }, `all jobs of ${name}`);
}

function progress({ counts, seconds_left }) {
  const present = STATES.filter((state) => counts[state]).map((state) => [state, counts[state]]);
  const total = among(counts, STATES);
  const left = seconds_left == null ? "" : ` · about ${duration(seconds_left)} left`;
  return [
    bar(present.map(([state, n]) => [state, n / total])),
    h("div.top", legend(present), note(`${count(among(counts, ENDED))} of ${count(total)} ended${left}`)),
  ];
}

function jobs(title, rows, total) {
  const row = (job) =>
    h("tr",
      h("td", jobLink(`${job.ClusterId}.${job.ProcId}`)),
      h("td", badge(status(job))),
      h("td", job.DAGNodeName ?? String(job.Cmd).split("/").pop()),
      h("td.note", job.RemoteHost ?? job.LastRemoteHost));
  return card(title,
    rows.length ? h("table", h("tbody", rows.map(row))) : note("None."),
    total > rows.length && note(`And ${count(total - rows.length)} more.`));
}

export async function holds(_, draw) {
  const { groups, more } = await ask("holds", { everyone: session.everyone });
  draw(
    heading("Held jobs", whose()),
    groups.map(({ cause, count: n, owner, code, subcode, clusters, job, reason }) =>
      h("section.card.group",
        h("div.top",
          h("div", h("h2", cause), note(`${plural(n, "job")} · ${owner} · code ${code}.${subcode}`)),
          actions(owner, ["release", "remove"],
            { ids: clusters.map(String), held_for: [code, subcode] }, plural(n, "held job"))),
        h("p.reason", jobLink(job), " ", reason))),
    !groups.length && empty("Nothing is held", "Held jobs show here, grouped by cause."),
    more > 0 && note(`${count(more)} smaller groups are not shown.`),
  );
}
