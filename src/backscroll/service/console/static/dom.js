// Everything on the page is built here, from nodes. A string is always text, never markup.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

export const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const replace = (node, ...children) => node.replaceChildren(...present(children));

export const badge = (text, tone = "") => html("span", { class: `badge ${tone}` }, text);

export const notice = (text) => html("p", { class: "notice" }, text);

export function button(text, onClick) {
  const node = html("button", { type: "button" }, text);
  node.addEventListener("click", () => onClick(node));
  return node;
}

/** A link if the address is http(s), and otherwise nothing. */
export const webLink = (url, text) =>
  /^https?:\/\//i.test(url ?? "") &&
  html("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, text);

/** As the service gave it, in its time zone, so that it agrees with the times in the text. */
export const minute = (time) => time.slice(0, 16).replace("T", " ");
