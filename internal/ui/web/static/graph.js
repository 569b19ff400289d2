// Moving about in the graph.

const picture = () => document.querySelector("#graph > svg");
const nodes = () => [...document.querySelectorAll("#graph .node")];

function bounds(node) {
  const { e: left, f: top } = node.transform.baseVal.getItem(0).matrix;
  const { width, height } = node.querySelector("rect");
  return { left, top, right: left + width.baseVal.value, bottom: top + height.baseVal.value };
}

// The task that most deserves a look.
function foremost() {
  for (const kind of ["[data-picked=chosen]", ".asks", ".failed", ".running", ""]) {
    const node = document.querySelector(`#graph .node${kind}`);
    if (node) return node;
  }
}

export function reveal(node) {
  node?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

const sides = {
  ArrowLeft: ["left", "right", -1, "top", "bottom"],
  ArrowRight: ["right", "left", 1, "top", "bottom"],
  ArrowUp: ["top", "bottom", -1, "left", "right"],
  ArrowDown: ["bottom", "top", 1, "left", "right"],
};

function neighbour(node, key) {
  const [front, back, sign, low, high] = sides[key];
  const from = bounds(node);
  let best = node;
  let least = Infinity;
  for (const other of nodes()) {
    const to = bounds(other);
    const ahead = sign * (to[back] - from[front]);
    const gap = Math.max(0, to[low] - from[high], from[low] - to[high]);
    const offset = Math.abs(to[low] + to[high] - from[low] - from[high]);
    // Up and down stay in the column, and left and right skip none.
    const distance = (low === "left" ? ahead + 1000 * gap : 100 * ahead + gap) + offset / 10;
    if (ahead >= 0 && distance < least) [best, least] = [other, distance];
  }
  return best;
}

// step moves the focus for a key, and reports whether the key was the graph's.
export function step(key) {
  if (!picture()) return false;
  const from = document.activeElement.closest(".node");
  const all = nodes();
  const inOrder = { j: all[all.indexOf(from) + 1], k: all[all.indexOf(from) - 1], Home: all[0], End: all.at(-1) };
  if (!(key in sides || key in inOrder || (key === "Enter" && document.activeElement.id === "graph"))) return false;
  const to = !from && key !== "Home" && key !== "End" ? foremost() : key in sides ? neighbour(from, key) : (inOrder[key] ?? from);
  to.focus({ preventScroll: true });
  reveal(to);
  return true;
}

function scaleTo(scale) {
  const svg = picture();
  svg.style.width = `${svg.viewBox.baseVal.width * Math.min(2, Math.max(0.1, scale))}px`;
  svg.style.height = "auto";
}

function fitting() {
  const { width, height } = picture().viewBox.baseVal;
  const { clientWidth, clientHeight } = picture().parentNode;
  return Math.min(1, (clientWidth - 2) / width, (clientHeight - 2) / height);
}

// A picture that the person has zoomed keeps its size.
const zoomed = new WeakSet();

export function zoom(how) {
  zoomed.add(picture());
  const now = picture().getBoundingClientRect().width / picture().viewBox.baseVal.width;
  scaleTo({ in: now * 1.25, out: now / 1.25, fit: fitting() }[how]);
}

// refit shrinks the picture if that makes all of it legible at once.
function refit() {
  if (picture() && !zoomed.has(picture())) scaleTo(fitting() >= 0.72 ? fitting() : 1);
}
new ResizeObserver(refit).observe(document.getElementById("view"));

// settle brings what matters in a new picture into view.
export function settle() {
  if (!picture() || picture().style.width) return;
  refit();
  foremost()?.scrollIntoView({ block: "center", inline: "center" });
}

// A cell has no room for its name, so the footer says it.
for (const type of ["focusin", "mouseover"]) {
  document.addEventListener(type, ({ target }) => {
    const title = target.closest(".node")?.querySelector("title");
    if (title) document.getElementById("pointed").textContent = title.textContent;
  });
}
