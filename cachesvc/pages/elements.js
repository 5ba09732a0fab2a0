// What the scripts of every page build on.

const byId = (id) => document.getElementById(id);

// The only way that content enters the page. A string always becomes a text node.
function element(tag, classes, ...content) {
  const made = document.createElement(tag);
  if (classes) made.className = classes;
  made.append(...content);
  return made;
}

// In a sentence, a name or a command stands between backticks. If they do not pair up, one is a name's own.
function sentence(text) {
  const pieces = text.split("`");
  return pieces.length % 2 ? pieces.map((piece, at) => (at % 2 ? element("code", "", piece) : piece)) : [text];
}

const action = (text, onclick) => Object.assign(element("button", "link", text), { onclick });
const capital = (word) => word[0].toUpperCase() + word.slice(1);
const counted = (number) => number.toLocaleString("en");

function formatSize(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let value = bytes, unit = 0;
  for (; Math.round(Math.abs(value)) >= 1024 && unit < units.length - 1; unit++) value /= 1024;
  return `${value.toFixed(unit === 0 || Math.abs(value) >= 99.95 ? 0 : 1)} ${units[unit]}`;
}

const formatChange = (bytes) => (bytes > 0 ? "+" : "") + formatSize(bytes);
const signOf = (bytes) => (bytes > 0 ? "grew" : bytes < 0 ? "shrank" : "");

const figure = (label, text, classes) =>
  element("div", "", element("dt", "", label), element("dd", classes, text));

function offerDark(button) {
  button.setAttribute("aria-pressed", matchMedia("(prefers-color-scheme: dark)").matches);
  button.onclick = () => {
    const dark = button.getAttribute("aria-pressed") !== "true";
    button.setAttribute("aria-pressed", dark);
    document.documentElement.style.colorScheme = dark ? "dark" : "light";
  };
}
