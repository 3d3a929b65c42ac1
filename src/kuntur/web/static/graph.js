// A DAG, in the rows that the server has put it in.

import { ask } from "./api.js";
import { h } from "./dom.js";
import { card, count, note } from "./parts.js";

const [WIDTH, HEIGHT, ACROSS, DOWN] = [124, 42, 134, 78];

export async function graph(cluster) {
  let found;
  try {
    found = await ask("graph", { cluster });
  } catch (error) {
    return card("Graph", note(error.message));
  }
  const { rows, edges, first, depth, failures } = found;
  const width = Math.max(...rows.map((row) => row.length)) * ACROSS;
  const height = (rows.length - 1) * DOWN + HEIGHT + 4;
  const middle = (y, x) => width / 2 + (x - (rows[y].length - 1) / 2) * ACROSS;
  const edge = ([y1, x1, y2, x2]) => {
    const [from, to, top, bottom] = [middle(y1, x1), middle(y2, x2), y1 * DOWN + HEIGHT, y2 * DOWN];
    const half = (top + bottom) / 2;
    return h("path", { d: `M${from} ${top}C${from} ${half} ${to} ${half} ${to} ${bottom}` });
  };
  const boxes = rows.map((row, y) => row.map((one, x) => box(one, middle(y, x) - WIDTH / 2, y * DOWN)));
  return card("Graph",
    rows.length < depth && note(`Levels ${first + 1} to ${first + rows.length} of ${count(depth)}.`),
    h("div.scroll",
      h("div.graph", { style: `width:${width}px` }, h("svg", { width, height }, edges.map(edge)), boxes)),
    failures.map(([name, cause, job]) =>
      h("p.reason", h("a", { href: job && `#/job/${job}` }, name), ` failed: ${cause}`)));
}

function box({ label, phase, words, cluster }, left, top) {
  const style = `left:${left}px;top:${top}px;width:${WIDTH}px;height:${HEIGHT}px`;
  const href = cluster ? `#/job/${cluster}.0` : null;
  return h(`a.node.${phase}`, { style, href, title: label }, h("b", label), h("span", words));
}
