// Where the reader is in a long view. That is kept in the address, so it outlasts a
// reload, Back and a copied link. It names a row or a file, since windows differ in size.

const $ = (id) => document.getElementById(id);
const placeOf = (url) => new URLSearchParams(url.hash.slice(1));
const visible = (element) => element?.offsetWidth > 0;

// On a phone the whole view scrolls, and elsewhere only what is under the tabs.
export function scroller() {
  const inner = document.querySelector("#graph, .tab:not(.graph-tab), .page");
  return inner && inner.scrollHeight > inner.clientHeight && getComputedStyle(inner).overflowY !== "visible" ? inner : $("view");
}

// edge is the height at which reading starts.
const edge = () => Math.max(scroller().getBoundingClientRect().top, scroller() === $("view") && $("tabs") ? $("view").getBoundingClientRect().top + $("tabs").offsetHeight : 0);

const logAtEnd = (log) => log.scrollHeight - log.scrollTop - log.clientHeight < 8;

// What has yet to be brought to the place in the address. Until then, that is not written over.
const pending = new Set();

function ofView() {
  if ($("graph") || !scroller().scrollTop) return { at: null, by: null };
  const top = edge();
  const marks = [...$("view").querySelectorAll(":is(tr, .item, .file, #report)[id]")];
  const mark = marks.find((element) => element.getBoundingClientRect().bottom > top + 1) ?? marks.at(-1);
  return { at: mark?.id, by: Math.round(mark ? top - mark.getBoundingClientRect().top : scroller().scrollTop) };
}

function ofLog(log) {
  const top = log.getBoundingClientRect().top;
  return { line: !logAtEnd(log) && 1 + [...log.children].findIndex((line) => line.getBoundingClientRect().bottom > top + 2) };
}

let timer;

export function save() {
  clearTimeout(timer);
  const place = placeOf(location);
  const now = {
    ...(!pending.has("view") && visible($("view")) && ofView()),
    ...(!pending.has("side") && { side: Math.round($("side").scrollTop) }),
    ...(!pending.has("log") && visible($("log")) && ofLog($("log"))),
  };
  for (const [name, value] of Object.entries(now)) {
    if (value) place.set(name, value);
    else place.delete(name);
  }
  const url = new URL(location);
  url.hash = place;
  if (url.href !== location.href) history.replaceState(null, "", url);
}

// forgetPanel takes a task's place out of an address.
export function forgetPanel(url) {
  const place = placeOf(url);
  place.delete("side");
  place.delete("line");
  url.hash = place;
}

// expect is for a new address, and restore follows each drawing.
export function expect() {
  clearTimeout(timer);
  for (const name of ["view", "side", "log"]) pending.add(name);
}

export function restore() {
  const place = placeOf(location);
  const number = (name) => Number(place.get(name)) || 0;
  const ready = (element) => visible(element) && !element.ariaBusy;
  if (ready($("view")) && pending.delete("view") && !$("graph")) scrollView($(place.get("at")), number("by"));
  if (!ready($("panel"))) return;
  const log = $("log");
  const line = log?.children[number("line") - 1];
  if (pending.has("log") && line) log.scrollTop += line.getBoundingClientRect().top - log.getBoundingClientRect().top - 1;
  if (line || !place.has("line")) pending.delete("log");
  // The panel is short until its log has come.
  if (pending.has("side")) $("side").scrollTop = number("side");
  if ($("side").scrollTop >= number("side") - 1) pending.delete("side");
}

function scrollView(mark, by) {
  if (!mark) return scroller().scrollTo(0, by);
  // A file that is off the screen has only a guessed height.
  mark.querySelector(".lines")?.style.setProperty("content-visibility", "visible");
  scroller().scrollTop += mark.getBoundingClientRect().top - edge() + by;
}

const later = () => {
  clearTimeout(timer);
  timer = setTimeout(save, 150);
};
document.addEventListener("scroll", later, true);
// Whoever scrolls has chosen a place, even if the one in the address never came.
for (const type of ["wheel", "touchmove", "keydown"]) {
  document.addEventListener(type, () => !$("panel").ariaBusy && pending.delete("log") | pending.delete("side"), { passive: true });
}

// Focus

// trail has the focused element and its ancestors, for when a drawing takes it away.
let trail = [];
document.addEventListener("focusin", ({ target }) => {
  if (target.closest("dialog")) return;
  trail = [];
  for (let element = target; element; element = element.parentElement) trail.push(element);
});

// keepFocus gives a focus that has lost its element to the nearest that is left.
export function keepFocus() {
  const gone = trail.length && (!trail[0].isConnected || !trail[0].checkVisibility?.());
  if (!gone || document.querySelector("dialog[open]")) return;
  if (document.activeElement !== document.body && !document.activeElement.closest("dialog")) return;
  for (const element of [$(trail[0].id), ...trail, $("view")]) {
    if (!element?.isConnected) continue;
    element.focus({ preventScroll: true });
    if (document.activeElement === element) return;
  }
}
