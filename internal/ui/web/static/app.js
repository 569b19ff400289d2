// The page's behaviour: addresses, keys, clocks and the log.

import { confirmFirst, toast } from "./dialog.js";
import * as graph from "./graph.js";
import { Live } from "./live.js";
import * as place from "./place.js";
import { takeToken } from "./session.js";

const $ = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];

const troubles = {};
const reporting = (source) => (text) => {
  troubles[source] = text;
  $("banner").textContent = troubles.view || troubles.panel || "";
  $("banner").hidden = !$("banner").textContent;
};

const view = new Live($("view"), { drawn, trouble: reporting("view") });
const panel = new Live($("panel"), { drawn, trouble: reporting("panel"), log: addToLog });

// Addresses

const runOf = (url) => url.pathname.match(/^\/runs\/([^/]+)/)?.[1];
const sectionOf = (url) => url.pathname.split("/")[1];
const chosenTask = () => runOf(location) && new URLSearchParams(location.search).get("task");

function route() {
  const rest = new URLSearchParams(location.search);
  const chosen = new URLSearchParams({ task: chosenTask(), attempt: rest.get("attempt") ?? "" });
  rest.delete("task");
  rest.delete("attempt");
  // Nothing is drawn for a hidden tab.
  view.show(document.hidden ? null : `/live${location.pathname}?${rest}`);
  panel.show(document.hidden || !chosenTask() ? null : `/live/task/${runOf(location)}?${chosen}`);
  $("side").hidden = !chosenTask();
  if (!chosenTask()) $("panel").replaceChildren();
  for (const link of all("#top a")) link.ariaCurrent = sectionOf(link) === sectionOf(location) ? "page" : null;
  document.querySelector("#top [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  markChosen();
  place.restore();
}

function go(url) {
  place.save();
  if (url.href !== location.href) history.pushState(null, "", url);
  place.expect();
  route();
}

// withTask is the address of this view, as it stands, with a task open or with none.
function withTask(task, attempt) {
  place.save();
  const url = new URL(location);
  for (const [name, value] of Object.entries({ task, attempt })) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  place.forgetPanel(url);
  return url;
}

const hrefOf = (link) => new URL(link.getAttribute("href"), location);

// destination adds to a link what the server does not know of: the place in the view, and the open task.
function destination(link) {
  const url = hrefOf(link);
  if (link.dataset.task) return withTask(link.dataset.task, url.searchParams.get("attempt"));
  // The task stays open beside another view of its run, where there is room for both.
  if (chosenTask() && runOf(url) === runOf(location) && $("view").offsetWidth) {
    for (const [name, value] of new URLSearchParams(location.search)) {
      if (name === "task" || name === "attempt") url.searchParams.set(name, value);
    }
  }
  return url;
}

function closePanel() {
  const task = chosenTask();
  go(withTask(null));
  const links = all("#view .tab [data-task]");
  (links.find((link) => link.dataset.task === task) ?? $("view")).focus({ preventScroll: !$("graph") });
}

function follow(link, byKey) {
  go(destination(link));
  if (!link.dataset.task) return;
  graph.reveal($(`node:${link.dataset.task}`));
  if (byKey || !$("view").offsetWidth) $("side").focus();
}

// A link to a task that is copied, or opened in a new tab, leads to the same place as a click.
for (const type of ["pointerdown", "contextmenu"]) {
  document.addEventListener(type, ({ target }) => {
    const link = target.closest("a[data-task]");
    link?.setAttribute("href", destination(link));
  });
}

// After each drawing

function drawn(whole) {
  document.title = `${document.querySelector("#view [data-title]")?.dataset.title ?? ""} · Heddle`;
  tick();
  if (whole) {
    markChosen();
    graph.settle();
  }
  showReport();
  hideOthersButtons();
  place.restore();
  place.keepFocus();
}

// One drawing serves everybody, so it has buttons that only an owner, an admin or an approver could use.
function hideOthersButtons() {
  const { kind, name } = document.body.dataset;
  for (const owned of all("[data-owner]")) owned.toggleAttribute("data-barred", kind !== "admin" && name !== owned.dataset.owner);
  for (const decision of all("[data-approvers]")) decision.toggleAttribute("data-barred", !decision.dataset.approvers.split(" ").includes(name));
}

function markChosen() {
  for (const marked of all("[data-picked]")) marked.removeAttribute("data-picked");
  if (!chosenTask()) return;
  for (const link of all("#panel [data-relatives] a")) $(`node:${link.dataset.task}`)?.setAttribute("data-picked", "related");
  ($(`node:${chosenTask()}`) ?? $(`row:${chosenTask()}`))?.setAttribute("data-picked", "chosen");
}

function elapsed(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const [h, m] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  return `${h ? `${h}h` : ""}${h || m ? `${m}m` : ""}${seconds % 60}s`;
}

const clock = new Intl.DateTimeFormat([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat([], { month: "short", day: "numeric" });

function moment(date) {
  const midnight = (day) => new Date(day).setHours(0, 0, 0, 0);
  const days = Math.round((midnight(Date.now()) - midnight(date)) / 864e5);
  const year = new Date(date).getFullYear();
  const day = calendar.format(date) + (Math.abs(days) > 180 ? ` ${year}` : "");
  return `${["tomorrow", "today", "yesterday"][days + 1] ?? day} ${clock.format(date)}`;
}

function tick() {
  for (const time of all("time")) {
    const text = time.dataset.since ? elapsed(Date.now() - time.dataset.since) : moment(Number(time.dataset.at));
    if (time.textContent !== text) time.textContent = text;
  }
}

// The report brings its own style sheet, which a shadow tree keeps to itself.
function showReport() {
  const host = $("report");
  if (!host || host.shown === host.dataset.document) return;
  const source = document.createElement("template");
  source.innerHTML = host.shown = host.dataset.document;
  const root = host.shadowRoot ?? host.attachShadow({ mode: "open" });
  const unfolded = [...root.querySelectorAll("details")].map((details) => details.open);
  root.replaceChildren(...source.content.querySelectorAll("style, header, main"));
  root.querySelectorAll("details").forEach((details, i) => (details.open = unfolded[i]));
  for (const link of root.querySelectorAll("nav a")) {
    link.onclick = (event) => {
      event.preventDefault();
      root.getElementById(link.hash.slice(1)).scrollIntoView();
    };
  }
}

function addToLog({ fresh, lines, open, cut, keep }) {
  const log = $("log");
  if (!log) return;
  const atEnd = fresh || log.scrollHeight - log.scrollTop - log.clientHeight < 8;
  if (fresh) log.replaceChildren();
  while (log.lastElementChild?.classList.contains("unended")) log.lastElementChild.remove();
  const row = ({ kind, text }, more = "") => Object.assign(document.createElement("div"), { className: kind + more, textContent: text });
  log.append(...(lines ?? []).map((line) => row(line)), ...(open ?? []).map((line) => row(line, " unended")));
  const surplus = log.childElementCount - keep;
  for (let n = 0; n < surplus; n++) log.firstChild.remove();
  if (fresh || cut || surplus > 0) $("log-cut").hidden = !cut && surplus <= 0;
  if (atEnd) log.scrollTop = log.scrollHeight;
  place.restore();
}

// Input

const buttons = {
  close: closePanel,
  widen: (button) => (button.ariaPressed = $("split").classList.toggle("widened")),
  no: () => $("confirm").close(),
  "show-keys": () => $("keys").showModal(),
  "hide-keys": () => $("keys").close(),
};

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  const inRow = !event.target.closest("a") && !String(getSelection()) && event.target.closest(".runs tr, .tab tr")?.querySelector("a");
  const link = inRow || event.target.closest("a");
  if (button?.dataset.do) confirmFirst({ ...button.dataset }, go);
  else if (button?.dataset.zoom) graph.zoom(button.dataset.zoom);
  else if (button?.dataset.copy) navigator.clipboard.writeText(button.dataset.copy).then(() => toast("Copied."), () => toast("The browser does not allow copying."));
  else if (button) buttons[button.id]?.(button);
  else if (link && hrefOf(link).origin === location.origin && !link.hasAttribute("target") && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    follow(link, event.detail === 0);
  }
});

let typingTimer;
document.addEventListener("input", ({ target }) => {
  if (target.id !== "filter") return;
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => {
    if (!target.isConnected) return;
    const url = new URL(location);
    url.searchParams.set("q", target.value);
    url.searchParams.delete("page");
    url.hash = "";
    history.replaceState(null, "", url);
    place.expect();
    route();
  }, 120);
});

function stepRows(by) {
  const rows = all("#view tbody td:first-child > a, .runs tbody a, .item .name, #view summary");
  rows[Math.max(0, rows.indexOf(document.activeElement) + by)]?.focus();
}

// scroll moves the view from wherever the focus is, and reports whether the key was for that.
function scroll(key, back) {
  const view = place.scroller();
  const page = 0.87 * view.clientHeight;
  const by = { PageDown: page, PageUp: -page, " ": back ? -page : page, ArrowDown: 40, ArrowUp: -40, End: 1e9, Home: -1e9 }[key];
  if (by) view.scrollBy(0, by);
  return Boolean(by);
}

// press reports whether the key meant something.
function press({ key, target, ctrlKey, metaKey, altKey, shiftKey }) {
  if (target.closest("dialog")) {
    const confirms = key === "Enter" && (ctrlKey || metaKey) && target.localName === "textarea";
    if (confirms) target.form.requestSubmit();
    return confirms;
  }
  if (ctrlKey || metaKey || altKey) return false;
  const inView = !target.closest("#side");
  const inRows = target.closest("#view tbody");
  if (target.id === "filter") {
    if (key !== "ArrowDown" && key !== "Enter") return false;
    stepRows(1);
  } else if (key === "Escape" && chosenTask()) closePanel();
  else if (key === "?") $("keys").showModal();
  else if (key === "/" && $("filter")) $("filter").focus();
  else if (/^[1-9]$/.test(key)) $("tabs")?.children[key - 1]?.click();
  else if (inView && graph.step(key)) return true;
  else if (inView && (key === "j" || (inRows && key === "ArrowDown"))) stepRows(1);
  else if (inView && (key === "k" || (inRows && key === "ArrowUp"))) stepRows(-1);
  else if (target.closest("#side, #files, .markdown") || (key === " " && target.closest("button, summary"))) return false;
  else return scroll(key, shiftKey);
  return true;
}

document.addEventListener("keydown", (event) => press(event) && event.preventDefault());
document.addEventListener("visibilitychange", route);
addEventListener("popstate", () => {
  // A new launch's address, pasted over the old one, differs only in its fragment.
  if (/^#(token|link)=/.test(location.hash)) view.show(null), panel.show(null), takeToken();
  place.expect();
  route();
});
addEventListener("tokenchange", () => {
  view.show(null);
  panel.show(null);
  route();
});
$("confirm").addEventListener("close", place.keepFocus);
setInterval(tick, 1000);
takeToken();
place.expect();
route();
