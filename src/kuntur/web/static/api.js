// Calls to `kuntur web`, and what all pages share.

export const session = { user: "", everyone: false, search: "" };

export class Failure extends Error {
  constructor(status, { cause, fix }) {
    super(`${cause[0].toUpperCase()}${cause.slice(1)}${fix ? `: ${fix}` : ""}.`);
    this.status = status;
  }
}

export async function ask(view, request = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("key")}` };
  const options = { method: "POST", headers, body: JSON.stringify(request) };
  const response = await fetch(`api/${view}`, options).catch(() => {
    throw new Failure(503, { cause: "`kuntur web` does not answer", fix: "start it again" });
  });
  if (response.ok) return response.json();
  const bug = { cause: "a bug in Kuntur", fix: "please report what `kuntur web` printed" };
  throw new Failure(response.status, await response.json().catch(() => bug));
}
