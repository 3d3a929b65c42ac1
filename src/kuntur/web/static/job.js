// One job: why it is as it is, its past, what it uses, and the end of its output.

import { ask } from "./api.js";
import { h } from "./dom.js";
import { actions, badge, bar, card, heading, moment, note, size, status } from "./parts.js";

const STREAMS = { Out: "Standard output", Err: "Standard error" };
const QUESTIONS = { idle: "Why it waits", held: "Why it is held", running: "How it is doing" };
const CAN = { idle: ["hold", "remove"], held: ["release", "remove"] };
CAN.running = CAN.suspended = CAN.idle;

let last = {}; // The output comes from the job's machine, and the page does not wait for it.

export async function job(id, draw) {
  const found = await ask("job", { job: id });
  draw(page(id, found), last.id === id ? last.output() : card("Output", note("Fetching it…")));
  const streams = await ask("output", { job: id }).catch((error) => error);
  last = { id, output: () => output(streams) };
  draw(page(id, found), last.output());
}

function page(id, { facts, why, timeline, use }) {
  const state = status(facts);
  const batch = facts.JobBatchName ?? `Cluster ${facts.ClusterId}`;
  const about = {
    Batch: h("a", { href: `#/batch/${facts.DAGManJobId ?? facts.ClusterId}` }, batch),
    Owner: facts.Owner,
    Command: h("code", `${facts.Cmd} ${facts.Arguments || facts.Args || ""}`),
    Directory: h("code", facts.Iwd),
    Runs: facts.NumJobStarts ?? 0,
  };
  return [
    heading([`Job ${id} `, badge(state)],
      actions(facts.Owner, CAN[state] ?? [], { ids: [id] }, `job ${id}`)),
    why.map(({ lines, fix }) =>
      card(QUESTIONS[state] ?? "What happened",
        lines.map((line) => h("p", line)),
        fix !== "nothing" && h("p.reason", h("b", "What to do: "), fix))),
    h("div.columns",
      card("Timeline", h("ol.timeline", timeline.map(([at, label, more]) =>
        h("li", h("b", label), note(moment(at), more && ` · ${more}`))))),
      card("Use against request", use.map(resource))),
    card("Details", h("dl", Object.entries(about).map(([name, value]) => [h("dt", name), h("dd", value)]))),
  ];
}

function resource([name, unit, used, requested]) {
  const [have, want] = [used, requested].map((n) => (n == null ? "?" : size(n, unit)));
  const share = (used ?? 0) / (requested || Infinity);
  return h("div.resource",
    h("div.top", h("b", name), note(used == null ? `${want} requested` : `${have} of ${want}`)),
    bar([[share > 1 ? "failed" : "running", Math.min(share, 1)]]));
}

function output(streams) {
  if (streams instanceof Error) return card("Output", note(streams.message));
  const shown = Object.entries(streams).map(([name, text]) =>
    card(STREAMS[name], text ? h("div.tail", h("pre", text)) : note("It is empty.")));
  return shown.length ? shown : card("Output", note("There is none yet, or it is not kept."));
}
