// How the page talks to its server, and how what it hears gets into the document.

import { admitted, token } from "./session.js";

const reconnectAfter = 1500;

// Live keeps an element showing the stream at one address.
export class Live {
  #address = null;
  #abort = null;

  constructor(root, { drawn, trouble, log }) {
    Object.assign(this, { root, drawn, trouble, log });
  }

  show(address) {
    if (address === this.#address) return;
    this.#abort?.abort();
    this.#address = address;
    this.trouble("");
    if (address === null) return;
    this.#abort = new AbortController();
    this.root.setAttribute("aria-busy", "true");
    this.#follow(address, this.#abort.signal);
  }

  async #follow(address, signal) {
    for (;;) {
      try {
        const refusal = await admitted(signal);
        if (refusal) return this.#shut(refusal);
        if (await this.#listen(address, signal)) return;
        // The socket closes when its session ends, too.
        const ended = await admitted(signal);
        if (ended) return this.#shut(ended);
      } catch (error) {
        if (!signal.aborted) console.warn(error);
      }
      if (signal.aborted) return;
      this.trouble("Heddle does not answer, so this may be out of date. If `heddle ui` has ended, start it again and open the new address.");
      await new Promise((resolve) => setTimeout(resolve, reconnectAfter));
    }
  }

  #shut(reason) {
    this.root.replaceChildren();
    this.root.removeAttribute("aria-busy");
    this.trouble(reason);
  }

  // #listen applies updates until the socket closes, and reports whether they had come to their end.
  #listen(address, signal) {
    signal.throwIfAborted();
    return new Promise((resolve) => {
      const socket = new WebSocket(location.origin.replace("http", "ws") + address, ["heddle", token]);
      const leave = (ended) => {
        socket.close();
        resolve(ended);
      };
      signal.onabort = () => leave(true);
      socket.onopen = () => this.trouble("");
      socket.onclose = () => resolve(false);
      socket.onmessage = ({ data }) => {
        const update = JSON.parse(data);
        if (update.end) return leave(true);
        try {
          this.#apply(update);
          socket.send(""); // Asks for the next.
        } catch (error) {
          leave(false);
          throw error;
        }
      };
    });
  }

  #apply({ whole, parts, lost, log }) {
    if (lost !== undefined) this.trouble(lost && `The controller is away, so this may be out of date. Trying again: ${lost}`);
    if (log) this.log(log);
    if (whole) mergeChildren(this.root, parse(whole));
    for (const html of parts ?? []) {
      const graphic = /^<[ag] /.test(html);
      const fresh = graphic ? parse(`<svg>${html}</svg>`).firstChild.firstChild : parse(html).firstChild;
      merge(document.getElementById(fresh.id), fresh);
    }
    if (whole || parts) {
      this.root.removeAttribute("aria-busy");
      this.drawn(Boolean(whole));
    }
  }
}

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

// What the person or this script has set, and the server knows nothing of.
const ownAttributes = new Set(["open", "style", "data-picked", "data-barred"]);

// merge makes a node like a fresh one in place, so that focus, scrolling and
// selected text survive.
function merge(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.hasAttribute("data-own")) return;
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !ownAttributes.has(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value && !ownAttributes.has(name)) node.setAttribute(name, value);
  }
  if (node.localName === "input" && node !== document.activeElement) node.value = node.defaultValue;
  if (node.localName !== "time") mergeChildren(node, fresh);
}

function mergeChildren(parent, source) {
  const fresh = [...source.childNodes];
  const wanted = new Set(fresh.map((node) => node.id));
  const keyed = new Map();
  for (const node of [...parent.children]) {
    if (node.id && wanted.has(node.id)) keyed.set(node.id, node);
    else if (node.id) node.remove();
  }
  const focused = document.activeElement;
  let at = parent.firstChild;
  const dropAt = () => {
    const next = at.nextSibling;
    at.remove();
    at = next;
  };
  for (const next of fresh) {
    const match = next.id ? keyed.get(next.id) : !at?.id && at?.nodeName === next.nodeName ? at : null;
    keyed.delete(next.id);
    // Moving a node would cost it its scroll position, so what stands in its way goes.
    while (match?.id && at && !at.id) dropAt();
    if (match && match === at) at = at.nextSibling;
    else parent.insertBefore(match ?? next, at);
    if (match) merge(match, next);
  }
  while (at) dropAt();
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}
