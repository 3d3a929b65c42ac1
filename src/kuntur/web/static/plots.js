// Use over time, fair share and energy, drawn by Plotly, which only this page loads.

import { ask } from "./api.js";
import { h } from "./dom.js";
import { card, count, heading, note } from "./parts.js";

const COLOURS = ["#2f6fdd", "#e8883a", "#2b9e6b", "#9a62d6", "#d9548a", "#2aa9bf", "#b99a1c", "#8a6248", "#8b95a5"];

let loading;
const load = () =>
  (loading ??= new Promise((onload, fail) => {
    const onerror = () => {
      loading = null;
      fail(new Error("The plotting library did not load."));
    };
    document.head.append(Object.assign(h("script", { src: "plotly.min.js" }), { onload, onerror }));
  }));

// Plotly reads tags in labels.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const date = (seconds) => new Date(seconds * 1000);
const place = (id, traces, absent) =>
  traces.length ? h("div.plot", { id, "data-keep": "" }) : note(absent);

export async function plots(_, draw) {
  if (!window.Plotly) draw(heading("Usage"), card(null, note("Loading…")));
  const [{ use, shares, energy }] = await Promise.all([ask("plots"), load()]);
  const times = use.times.map(date);
  const cores = use.series.map(([name, y]) =>
    ({ name: plain(name), x: times, y, mode: "lines", stackgroup: "all", line: { shape: "hv", width: 1 } }));
  const fair = (shares.length ? [["has", "In use now"], ["due", "Due by priority"]] : []).map(([key, name]) =>
    ({ name, type: "bar", x: shares.map((one) => plain(one.name)), y: shares.map((one) => one[key]) }));
  const saved = (energy.kwh ? [energy.over_time] : []).map((points) => ({
    name: "Saved", x: points.map(([at]) => date(at)), y: points.map(([, kwh]) => kwh),
    mode: "lines", fill: "tozeroy", line: { color: COLOURS[2] },
  }));
  const totals = `${count(energy.kwh)} kWh and ${count(energy.co2_kg)} kg of CO₂, by estimate, in ${count(energy.hours_asleep)} hours asleep.`;
  const isCurrent = draw(
    heading("Usage"),
    card("Cores in use, by user", place("use", cores, "No job has run in the last week.")),
    h("div.columns",
      card("Fair share", place("share", fair, "Nobody has jobs in the queue.")),
      card("Energy saved", energy.kwh > 0 && note(totals),
        place("energy", saved, "No machine has saved any. HIBERNATE lets idle machines sleep."))),
  );
  if (!isCurrent) return;
  await plot("use", cores, {}, { hoverformat: ".2f" });
  await plot("share", fair, { type: "category" }, { tickformat: ".0%" });
  await plot("energy", saved, {}, { ticksuffix: " kWh" });
}

function plot(id, traces, xaxis, yaxis) {
  if (!traces.length) return null;
  const style = getComputedStyle(document.body);
  const [gridcolor, paper] = ["--line", "--card"].map((name) => style.getPropertyValue(name));
  const axis = { gridcolor, zerolinecolor: gridcolor, automargin: true, fixedrange: true };
  const layout = {
    xaxis: { ...axis, showgrid: false, ...xaxis },
    yaxis: { ...axis, rangemode: "tozero", ...yaxis },
    colorway: COLOURS,
    font: { family: style.fontFamily, color: style.color },
    paper_bgcolor: paper,
    plot_bgcolor: paper,
    margin: { l: 8, r: 8, t: 8, b: 8 },
    showlegend: id !== "energy",
    legend: { orientation: "h", y: 1, yanchor: "bottom", traceorder: "normal" },
    hovermode: "x unified",
    uirevision: id, // A user who was switched off in the legend stays so.
  };
  return Plotly.react(id, traces, layout, { displayModeBar: false, responsive: true });
}
