// Calls to `kuntur web`, and what all pages share.

export const session = { user: "", everyone: false, search: "" };

export class Failure extends Error {
  constructor(status, { cause, fix }) {
    super(`${cause[0].toUpperCase()}${cause.slice(1)}${fix ? `: ${fix}` : ""}.`);
    this.status = status;
  }
}

const NOTICE_MS = 4000;

// Tells the page with the event "slow" when an answer is late.
export async function ask(view, request = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("key")}` };
  const options = { method: "POST", headers, body: JSON.stringify(request) };
  const notice = setTimeout(() => dispatchEvent(new Event("slow")), NOTICE_MS);
  const response = await fetch(`api/${view}`, options).catch(() => {
    const doubt = view === "act" ? "it is not known whether the change was made: " : "";
    const cause = `${doubt}\`kuntur web\` does not answer`;
    throw new Failure(503, { cause, fix: "start it again" });
  }).finally(() => clearTimeout(notice));
  if (response.ok) return response.json();
  const bug = { cause: "a bug in Kuntur", fix: "please report what `kuntur web` printed" };
  throw new Failure(response.status, await response.json().catch(() => bug));
}
