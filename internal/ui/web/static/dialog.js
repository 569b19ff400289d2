// Changes: each asks first, and says how it went.

import { call } from "./session.js";

const $ = (id) => document.getElementById(id);

let toastTimer;
export function toast(text) {
  $("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").textContent = ""), 5000);
}

// What was typed and not taken stays, through Esc, a refusal and a reload.
function draft(name, text) {
  try {
    if (text === undefined) return sessionStorage.getItem(name) ?? "";
    if (text) sessionStorage.setItem(name, text);
    else sessionStorage.removeItem(name);
  } catch {
    // Storage is turned off.
  }
  return "";
}

// say sets the commands that a message quotes as code.
function say(element, text) {
  const pieces = text.split("`");
  const code = (piece) => Object.assign(document.createElement("code"), { textContent: piece });
  element.replaceChildren(...(pieces.length % 2 ? pieces.map((piece, i) => (i % 2 ? code(piece) : piece)) : [text]));
}

async function send(action, fields) {
  const body = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
  const response = await call(`/do/${action}`, { method: "POST", body });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// The dialog keeps what the button said when it was pressed. No update reaches
// it, so a decision is for the round that the person saw.
export function confirmFirst({ do: action, run, of, round, answers, trigger, number, ask, detail, verb, label = round && "Comment" }, go) {
  const form = $("confirm").querySelector("form");
  const key = crypto.randomUUID();
  const draftName = `draft ${action} ${run} ${of}`;
  form.reset();
  form.comment.value = draft(draftName);
  form.comment.oninput = () => draft(draftName, form.comment.value);
  form.issue.required = Boolean(number);
  $("question").textContent = ask;
  say($("detail"), detail);
  $("yes").textContent = verb;
  $("yes").classList.toggle("grave", action === "reject" || action === "cancel");
  $("label").textContent = label;
  $("remark").hidden = !label;
  $("number-label").textContent = number;
  $("number").hidden = !number;
  $("refused").hidden = true;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    try {
      const outcome = await send(action, { run, key, task: of, round, answers, trigger, issue: form.issue.value, comment: form.comment.value });
      draft(draftName, "");
      $("confirm").close();
      toast(outcome.message);
      if (outcome.go) go(new URL(outcome.go, location));
    } catch (error) {
      say($("refused"), error instanceof TypeError ? "Heddle does not answer." : error.message.trim());
      $("refused").hidden = false;
      if (!$("confirm").open) toast($("refused").textContent);
    } finally {
      form.ariaBusy = null;
    }
  };
  $("confirm").showModal();
  (label ? form.comment : number ? form.issue : $("no")).focus();
}
