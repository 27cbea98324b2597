// Questions to the daemon. The token lives in this tab only, and never in the address.

const TOKEN = "resledger.token";

export class Failure extends Error {
  constructor(status, code, message) {
    super(message);
    Object.assign(this, { status, code });
  }
}

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

export async function ask(route, fields = {}, signal = undefined) {
  const given = Object.entries(fields).filter(([, value]) => value != null && value !== "");
  const headers = token.get() ? { authorization: `Bearer ${token.get()}` } : {};
  let response, body;
  try {
    response = await fetch(`${route}?${new URLSearchParams(given)}`, { headers, signal, cache: "no-store" });
    body = await response.json();
  } catch (error) {
    if (signal?.aborted) throw error;
    throw new Failure(response?.status ?? 0, "unavailable", "The daemon does not answer.");
  }
  if (!response.ok) throw new Failure(response.status, body.code, body.message);
  return body;
}
