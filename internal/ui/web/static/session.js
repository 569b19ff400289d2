// Who is at the page: the token that this browser holds, and signing in and out.

const $ = (id) => document.getElementById(id);

// Local storage, unlike a cookie, is shared with no other port, goes with no
// request by itself, and lets a link open in a new tab.
export let token = null;

function storage() {
  try {
    return localStorage;
  } catch {
    return null; // It is turned off, so only this tab has the token.
  }
}

// takeToken looks at the address, and takes any secret out of it at once.
export function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (given.has("token") || given.has("link")) history.replaceState(history.state, "", location.pathname + location.search);
  token = given.get("token") ?? storage()?.getItem("token") ?? token;
  if (given.has("link")) offerToSignIn(given.get("link"));
}

export async function call(path, options) {
  const sent = token;
  const headers = sent ? { Authorization: `Bearer ${sent}` } : {};
  // Under "no-referrer", some browsers would leave the Origin of a POST blank too.
  const response = await fetch(path, { ...options, referrerPolicy: "same-origin", headers });
  // Only one that works is kept, so that a stray link cannot displace it.
  if (response.ok && path === "/admitted" && sent === token) storage()?.setItem("token", token);
  return response;
}

// admitted returns why the token does not get in, or nothing. It throws if there is no telling.
export async function admitted(signal) {
  const response = await call("/admitted", { signal });
  if (response.status >= 500) throw new Error(await response.text());
  const person = response.ok ? await response.json() : {};
  document.body.dataset.kind = person.kind ?? "";
  document.body.dataset.name = person.name ?? "";
  $("person").hidden = !person.signedIn;
  $("person-name").textContent = person.name ?? "";
  return response.ok ? "" : response.text();
}

function newSecret() {
  return [...crypto.getRandomValues(new Uint8Array(26))].map((n) => "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"[n % 32]).join("");
}

// A link is spent only by the button, since a chat's preview may run this script too.
async function offerToSignIn(link) {
  const ask = async (fields) => {
    try {
      const response = await call("/sign-in", { method: "POST", body: new URLSearchParams(fields) });
      if (!response.ok) throw new Error(await response.text());
      return await response.json();
    } catch (error) {
      $("sign-in-refused").textContent = error instanceof TypeError ? "The controller does not answer." : error.message.trim();
      $("sign-in-refused").hidden = false;
      return null;
    }
  };
  $("sign-in-refused").hidden = true;
  const holder = await ask({ link });
  $("sign-in-as").textContent = holder ? `Sign in as ${holder.name}` : "";
  $("sign-in-as").hidden = !holder;
  $("sign-in-rights").textContent = holder ? `This link works once, and gives this browser the rights of ${holder.name} (${holder.kind}).` : "";
  // With the same secret, pressing again after a lost answer finds the same session.
  const secret = newSecret();
  $("sign-in-as").onclick = async () => {
    const { session } = (await ask({ link, secret })) ?? {};
    if (!session) return;
    $("sign-in").close();
    changeToken(session);
  };
  $("sign-in-later").onclick = () => $("sign-in").close();
  $("sign-in").showModal();
}

function changeToken(next) {
  token = next;
  if (next) storage()?.setItem("token", next);
  else storage()?.removeItem("token");
  dispatchEvent(new Event("tokenchange"));
}

$("sign-out").onclick = async () => {
  const response = await call("/sign-out", { method: "POST" });
  if (response.ok || response.status === 401) changeToken(null);
};

// The tab that a chat message opened goes on once another has signed in.
addEventListener("storage", ({ key, newValue }) => key === "token" && newValue !== token && changeToken(newValue));
